"""The graphs and files that the tests use."""

import json
import os
import re
import struct
import subprocess
import sys
import textwrap
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import troupe

WORDS = ["[UNK]", "[CLS]", "[SEP]", "one", "two", "three", "four", "five", "##s", "end"]


def of_input(body: Callable[..., troupe.Value], *kind: Any) -> troupe.Graph:
    """From the input x to the output y, which is `body(builder, x)`."""
    b = troupe.Builder()
    b.output("y", body(b, b.input("x", *kind)))
    return b.finish()


def doubling() -> troupe.Graph:
    return of_input(lambda _, x: x * 2, "float32", ["n"])


def one_stage(function: Callable[[Any], Any]) -> troupe.Graph:
    return of_input(lambda b, x: b.stage(function, x))


def counting() -> troupe.Graph:
    """Counts up to x, which may be infinite, without a stage."""
    return of_input(lambda b, x: b.while_(lambda i: i < x, lambda i: i + 1, 0.0), "float32", [])


def eventually(condition: Callable[[], object]) -> bool:
    """False if it never held, after long enough that no slow machine is the cause."""
    end = time.monotonic() + 30
    while not (holds := bool(condition())) and time.monotonic() < end:
        time.sleep(0.001)
    return holds


def start_script(code: str, **environment: str) -> "subprocess.Popen[str]":
    """In a new interpreter that can import this module."""
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(code)],
        env={**os.environ, "PYTHONPATH": path, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def output_of(script: "subprocess.Popen[str]") -> str:
    """All that it prints on either stream, and its exit status unless that is 0."""
    try:
        output = script.communicate(timeout=60)[0].strip()
    finally:
        script.kill()
    return f"{output} [{script.returncode}]" if script.returncode else output


def code_of_page(name: str) -> str:
    """The Python blocks of a page of the manual, one after another."""
    page = (Path(__file__).parents[2] / "docs" / name).read_text()
    return "".join(re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL))


def write_tokenizer(folder: Path) -> None:
    special = [{"id": i, "content": word, "special": True} for i, word in enumerate(WORDS[:3])]
    description = {
        "added_tokens": special,
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {word: i for i, word in enumerate(WORDS)},
        },
    }
    (folder / "tokenizer.json").write_text(json.dumps(description))


def write_language_model(folder: Path) -> Path:
    """One whose likeliest token is the next of WORDS, and whose last word ends a text."""
    folder.mkdir(exist_ok=True)
    table = np.roll(np.eye(len(WORDS), dtype=np.float32), 1, axis=1)
    b = troupe.Builder()
    b.output("logits", b.op("Gather", table, b.input("input_ids", "int64", ["batch", "tokens"])))
    b.finish().save(folder / "model.onnx")  # The contents tell the format, not the name.
    write_tokenizer(folder)
    (folder / "config.json").write_text(json.dumps({"eos_token_id": len(WORDS) - 1}))
    return folder


def write_encoder(folder: Path) -> Path:
    """One with BERT's inputs, whose state for a token is that token's row of the unit matrix."""
    folder.mkdir(exist_ok=True)
    b = troupe.Builder()
    ids, *_ = (
        b.input(name, "int64", ["batch", "tokens"])
        for name in ("input_ids", "attention_mask", "token_type_ids")
    )
    b.output("last_hidden_state", b.op("Gather", np.eye(len(WORDS), dtype=np.float32), ids))
    b.finish().save(folder / "model.onnx")
    write_tokenizer(folder)
    return folder


def vector(*values: float) -> NDArray[np.float32]:
    return np.array(values, np.float32)


# ONNX files, by the field numbers of onnx.proto.

FLOAT, INT64, STRING = 1, 7, 8


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def message(*fields: tuple[int, int | float | str | bytes]) -> bytes:
    def encode(number: int, value: int | float | str | bytes) -> bytes:
        if isinstance(value, int):
            return _varint(number << 3) + _varint(value)
        if isinstance(value, float):
            return _varint(number << 3 | 5) + struct.pack("<f", value)
        data = value.encode() if isinstance(value, str) else value
        return _varint(number << 3 | 2) + _varint(len(data)) + data

    return b"".join(encode(*field) for field in fields)


def tensor_type(element: int, shape: Sequence[int | str]) -> bytes:
    dims = [(1, message((1 if isinstance(dim, int) else 2, dim))) for dim in shape]
    return message((1, message((1, element), (2, message(*dims)))))


def map_type(key: int, element: int) -> bytes:
    return message((5, message((1, key), (2, tensor_type(element, [])))))


def node(op: str, inputs: str, outputs: str, **lists: Sequence[int] | Sequence[str]) -> bytes:
    domain, _, name = op.rpartition(".")
    attributes = [
        (5, message((1, key), *((9 if isinstance(item, str) else 8, item) for item in items)))
        for key, items in lists.items()
    ]
    ends = [(1, each) for each in inputs.split()] + [(2, each) for each in outputs.split()]
    return message(*ends, (4, name), (7, domain), *attributes)


def onnx_model(
    nodes: Sequence[bytes], inputs: dict[str, bytes], outputs: str, **metadata: str
) -> bytes:
    graph = message(
        *((1, each) for each in nodes),
        (2, "the graph"),
        *((11, message((1, name), (2, type))) for name, type in inputs.items()),
        *((12, message((1, name))) for name in outputs.split()),
    )
    opsets = (8, message((2, 17))), (8, message((1, "ai.onnx.ml"), (2, 3)))
    entries = [(14, message((1, key), (2, value))) for key, value in metadata.items()]
    return message((1, 8), (2, "the tests"), (5, 3), (7, graph), *opsets, *entries)
