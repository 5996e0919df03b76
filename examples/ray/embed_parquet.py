"""Copies a Parquet data set, and adds the column "vector": the embedding of its column "text".

It runs on the Ray cluster of RAY_ADDRESS, whose nodes must all see the three paths.
"""

import argparse
import functools
from pathlib import Path

import ray
from embedder import load_embedder

import troupe.ray


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a folder with model.onnx and tokenizer.json")
    parser.add_argument("source")
    parser.add_argument("target")
    parser.add_argument("--precision", type=int, choices=[32, 16, 8], default=32)
    arguments = parser.parse_args()

    ray.init(address="auto")
    model = functools.partial(load_embedder, arguments.model.resolve(), arguments.precision)
    # Ray sizes blocks by their bytes, and one block of texts would be hours of work for one actor.
    texts = ray.data.read_parquet(arguments.source).repartition(target_num_rows_per_block=256)
    troupe.ray.map_batches(texts, model).write_parquet(arguments.target)


if __name__ == "__main__":
    main()
