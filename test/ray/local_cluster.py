"""Two Ray nodes on this machine, and texts for them. Run its users under ./isolated."""

import contextlib
import logging
import random
import re
import socket
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet
import ray
from ray.cluster_utils import Cluster

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples/ray"


@contextlib.contextmanager
def two_nodes() -> Iterator[None]:
    """Each has a CPU for an actor, and another for the tasks that read and write."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("Ray would listen on this machine's network. Run this under test/ray/isolated.")
    cluster = Cluster()
    try:
        for _ in range(2):
            cluster.add_node(num_cpus=2, include_dashboard=False, node_ip_address="127.0.0.1")
        path = ":".join(filter(None, [*sys.path, str(EXAMPLES)]))
        ray.init(
            address=cluster.address,
            logging_level=logging.ERROR,
            log_to_driver=False,
            runtime_env={"env_vars": {"PYTHONPATH": path}},
        )
        ray.data.DataContext.get_current().enable_progress_bars = False
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        yield
    finally:
        ray.shutdown()
        cluster.shutdown()


def read_texts(folder: Path, rows_per_block: int) -> "ray.data.Dataset":
    return ray.data.read_parquet(str(folder)).repartition(target_num_rows_per_block=rows_per_block)


def write_texts(folder: Path, count: int, most_words: int) -> list[str]:
    """A Parquet file with the columns id and text. Lengths are spread evenly, in no order."""
    words = re.findall(r"\b[a-z]+\b", (ROOT / "examples/search/sample.txt").read_text())
    choose = random.Random(1)
    texts = [" ".join(choose.choices(words, k=choose.randint(4, most_words))) for _ in range(count)]
    table = pyarrow.table({"id": range(count), "text": texts})
    folder.mkdir()
    pyarrow.parquet.write_table(table, folder / "texts.parquet")
    return texts


def read_vectors(folder: Path) -> list[Any]:
    """The column "vector", in the order of the ids."""
    rows = pyarrow.parquet.read_table(folder).sort_by("id")
    return list(rows["vector"].to_pylist())
