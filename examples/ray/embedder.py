"""Sentence embeddings as one graph: a tokeniser, a BERT encoder and pooling."""

from pathlib import Path

import numpy as np

import troupe
from troupe.options import Batching, Precision

MAX_TOKENS = 256  # Longer texts are cut.


def with_pooling(encoder: troupe.Graph) -> troupe.Graph:
    """In one graph with its mean pooling, Troupe sees that the encoder's padding reaches no output,
    and does not compute it."""
    b = troupe.Builder()
    ids, mask, segments = (
        b.input(port.name, "int64", ["rows", "tokens"]) for port in encoder.inputs
    )
    weights = b.op("Unsqueeze", b.op("Cast", mask, to=np.float32), [2])
    states = b.call(encoder, ids, mask, segments) * weights
    total = b.op("ReduceSum", states, [1])
    b.output("vector", total * b.op("Rsqrt", b.op("ReduceSum", total * total, [1], keep_dims=True)))
    return b.finish()


def load_embedder(
    folder: Path, precision: Precision = 32, batching: Batching | None = None
) -> troupe.Executor:
    """From "text", string[rows], to "vector", float32[rows, width], each of length 1. `folder` has
    model.onnx and tokenizer.json of huggingface.co/Xenova/all-MiniLM-L6-v2."""
    tokenizer = troupe.Tokenizer(folder)
    b = troupe.Builder()
    tokens = b.stage(
        lambda texts: tokenizer.encode_padded(texts, max_tokens=MAX_TOKENS),
        b.input("text", "string", ["rows"]),
        returns=["int64"] * 3,
        name="tokenize",
    )
    encoder = with_pooling(troupe.load(folder / "model.onnx"))
    b.output("vector", b.call(encoder, *tokens, name="encoder", batching=batching))
    return troupe.prepare(b.finish(), precision=precision)
