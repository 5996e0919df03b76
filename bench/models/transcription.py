"""Times whisper-tiny beside faster-whisper, at the same precision. See docs/performance.md.

Each takes the mel spectrogram of 30 seconds, and generates 64 greedy tokens.
"""

import argparse
import contextlib
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import report
from compare import race
from contenders import Contender, Resident
from generation import NEW_TOKENS, TroupeGenerator

MODEL = "openai/whisper-tiny"
COMPUTE_TYPES = {32: "float32", 8: "int8"}
# By default CTranslate2 uses MKL only on Intel's CPUs, and does not pack its weights.
SETTINGS = {"default": {}, "mkl": {"CT2_USE_MKL": "1", "CT2_USE_EXPERIMENTAL_PACKED_GEMM": "1"}}
PROMPT = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]


def converted(folder: Path) -> Path:
    from ctranslate2.converters import TransformersConverter

    path = folder / "whisper-tiny-ct2"
    if not path.exists():
        draft = path.with_suffix(".part")
        TransformersConverter(MODEL, copy_files=["tokenizer.json"]).convert(str(draft), force=True)
        draft.rename(path)
    return path


def serve_as_peer(
    model: str, features_file: str, compute_type: str, threads: str, setting: str
) -> None:
    """With peer.py's protocol."""
    os.environ.update(SETTINGS[setting])
    from faster_whisper import WhisperModel

    whisper = WhisperModel(model, "cpu", compute_type=compute_type, cpu_threads=int(threads))
    features = np.load(features_file)
    end = whisper.hf_tokenizer.token_to_id("<|endoftext|>")

    def transcribe() -> dict[str, float]:
        start = time.perf_counter()
        encoded = whisper.encode(features)
        # It generates at most half of max_length.
        (result,) = whisper.model.generate(
            encoded, [PROMPT], beam_size=1, max_length=2 * NEW_TOKENS, suppress_tokens=[-1, end]
        )
        assert len(result.sequences_ids[0]) == NEW_TOKENS
        return {"runs_per_s": 1 / (time.perf_counter() - start)}

    print(json.dumps(transcribe()), flush=True)
    for _ in sys.stdin:
        print(json.dumps(transcribe()), flush=True)


def times(bits: int, threads: int, features: Path, options: argparse.Namespace) -> list[float]:
    """Troupe's milliseconds, the peer's by default and at best, and Troupe's speed-up."""
    command = [str(options.troupe), "bench", str(options.model), f"--features={features}"]
    # The start token comes first, and the prompt itself gives the first new token.
    command += [f"--generate={len(PROMPT) - 1},{NEW_TOKENS - 1}"]
    command += [f"--threads={threads}", f"--precision={bits}"]
    contenders: dict[str, Contender] = {"troupe": TroupeGenerator(command)}
    arguments = [str(converted(options.folder)), str(features), COMPUTE_TYPES[bits], str(threads)]
    with contextlib.ExitStack() as stack:
        for setting in SETTINGS:
            peer = Resident([sys.executable, __file__, "peer", *arguments, setting])
            contenders[setting] = stack.enter_context(contextlib.closing(peer))
        results = race(contenders, time.monotonic() + options.seconds)
    peers = {name: 1000 / figures["runs_per_s"] for name, figures in results.items()}
    own, best = peers.pop("troupe"), min(peers.values())
    return [own, peers["default"], best, best / own]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--troupe", type=Path, required=True)
    parser.add_argument("--model", type=Path, required=True, help="Optimum's export")
    parser.add_argument("--folder", type=Path, required=True, help="where the peer's file is kept")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=5, help="for each row")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        features = Path(folder) / "features.npy"
        np.save(features, np.random.default_rng(1).uniform(-1, 1, (1, 80, 3000)).astype("f4"))
        rows: list[list[str | float]] = [
            [name, str(threads), *times(bits, threads, features, options)]
            for bits, name in COMPUTE_TYPES.items()
            for threads in options.threads
        ]
    report.table(["Precision", "Threads", "Troupe, ms", "Its default", "Its best", "Ratio"], rows)


if __name__ == "__main__":
    if sys.argv[1:2] == ["peer"]:
        serve_as_peer(*sys.argv[2:])
    else:
        main()
