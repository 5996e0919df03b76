"""LiteRT with several models in a row, in a process of its own. Only inference is timed.

Usage: chain_peer.py THREADS MODEL INPUT.npy [MODEL INPUT.npy]...

A model that is named again runs again, on the same interpreter. The protocol is peer.py's.
"""

import sys

import numpy as np
from ai_edge_litert import interpreter
from peer import on_litert, take_turns


def main() -> None:
    threads, models, inputs = int(sys.argv[1]), sys.argv[2::2], sys.argv[3::2]
    sessions = {
        model: on_litert(interpreter, model, threads, [np.load(file)])
        for model, file in dict(zip(models, inputs, strict=True)).items()
    }
    chain = [sessions[model][0] for model in models]
    take_turns({}, lambda: [invoke() for invoke in chain])


if __name__ == "__main__":
    main()
