"""The job of examples/ray on two local nodes, beside the same on ONNX Runtime and `tokenizers`."""

import argparse
import functools
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet
import ray

import troupe.ray

ROOT = Path(__file__).resolve().parents[2]
sys.path += [str(ROOT / "examples/ray"), str(ROOT / "test/ray")]

import local_cluster  # noqa: E402
from embedder import MAX_TOKENS, load_embedder  # noqa: E402

BATCH_SIZE = 32
Batch = dict[str, Any]


class OnOnnxRuntime:
    """Runs `rows_per_run` texts at a time, in order of length and padded to the longest of them."""

    def __init__(self, folder: Path, rows_per_run: int) -> None:
        import onnxruntime
        import tokenizers

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(str(folder / "model.onnx"), options)
        tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
        cut = tokenizers.Truncation(MAX_TOKENS)
        self._encode = functools.partial(tokenizer.encode, padding=None, truncation=cut)
        self._rows_per_run = rows_per_run

    def __call__(self, batch: Batch) -> Batch:
        rows = [self._encode(text).ids for text in batch["text"]]
        order = np.argsort([len(row) for row in rows])
        groups = np.split(order, range(self._rows_per_run, len(rows), self._rows_per_run))
        vectors = np.concatenate([self._embed([rows[i] for i in group]) for group in groups])
        return {**batch, "vector": vectors[np.argsort(order)]}

    def _embed(self, rows: list[list[int]]) -> Any:
        ids = np.array([row + [0] * (len(rows[-1]) - len(row)) for row in rows])
        mask = (ids != 0).astype(np.int64)
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        total = (mask[:, None].astype(np.float32) @ self._session.run(None, feed)[0])[:, 0]
        return total / np.linalg.norm(total, axis=1, keepdims=True)


class Timed:
    """Adds columns that tell when a worker began and ended each batch."""

    def __init__(self, make: Callable[[], Callable[[Batch], Batch]]) -> None:
        self._embed = make()

    def __call__(self, batch: Batch) -> Batch:
        start, result, rows = time.time(), self._embed(batch), len(batch["text"])
        return {**result, "start": np.full(rows, start), "end": np.full(rows, time.time())}


def contenders(model: Path) -> dict[str, Callable[[], Callable[[Batch], Batch]]]:
    def on_troupe(precision: Any) -> Callable[[], Callable[[Batch], Batch]]:
        return lambda: troupe.ray.Mapper(load_embedder(model, precision))

    return {
        "Troupe": on_troupe(32),
        "ONNX Runtime, a batch at a time": functools.partial(OnOnnxRuntime, model, BATCH_SIZE),
        "ONNX Runtime, a text at a time": functools.partial(OnOnnxRuntime, model, 1),
        "Troupe at precision 16": on_troupe(16),
    }


def run_job(make: Callable[[], object], source: Path, target: Path) -> tuple[float, float]:
    """The seconds of the whole job, and from its first batch's start to its last one's end."""
    start = time.perf_counter()
    local_cluster.read_texts(source, BATCH_SIZE).map_batches(
        Timed,
        fn_constructor_args=[make],
        batch_size=BATCH_SIZE,
        num_cpus=1,
        compute=ray.data.ActorPoolStrategy(size=2),
    ).write_parquet(str(target))
    whole = time.perf_counter() - start
    times = pyarrow.parquet.read_table(target, columns=["start", "end"]).to_pydict()
    return whole, max(times["end"]) - min(times["start"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--texts", type=int, default=1024)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    entrants = contenders(arguments.model)
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in entrants}
    with tempfile.TemporaryDirectory() as temporary, local_cluster.two_nodes():
        folder = Path(temporary)
        local_cluster.write_texts(folder / "texts", arguments.texts, most_words=240)
        for round in range(arguments.rounds + 1):  # The first only warms the cluster up.
            for name, make in entrants.items():
                times[name].append(run_job(make, folder / "texts", folder / f"{name} {round}"))
        vectors = {
            name: np.array(local_cluster.read_vectors(folder / f"{name} 0")) for name in times
        }

    print(
        "| Embedding on | Whole job (s) | / Troupe | Without start-up (s) | / Troupe | Difference |"
    )
    print("|---|---|---|---|---|---|")
    medians = {
        name: [*map(statistics.median, zip(*own[1:], strict=True))] for name, own in times.items()
    }
    for name, own in medians.items():
        pairs = zip(own, medians["Troupe"], strict=True)
        cells = " | ".join(f"{seconds:.1f} | {seconds / ours:.2f}" for seconds, ours in pairs)
        print(f"| {name} | {cells} | {np.abs(vectors[name] - vectors['Troupe']).max():.0e} |")


if __name__ == "__main__":
    main()
