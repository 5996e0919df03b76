"""The keyword arguments that calls take. Times are in seconds.

Each is the field of that name in the C++ headers, which say more and have the defaults.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, TypedDict

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from troupe._native import Trace
    from troupe.records import TensorType

Precision = Literal[32, 16, 8]


class Limits(TypedDict, total=False):
    max_rank: int
    max_nodes: int
    max_nesting: int
    max_tensor_bytes: int
    max_folded_bytes: int


class LoadOptions(TypedDict, total=False):
    signature: str
    """The key of a TFLite signature."""
    input_dims: Mapping[str, Sequence[int | str | None]]
    """Dimensions in place of those that the file states, by input name."""
    limits: Limits


class EngineOptions(TypedDict, total=False):
    threads: int | None
    """The most that compute at once. 0 is one for each CPU, and None follows OMP_NUM_THREADS."""
    max_requests: int
    max_input_bytes: int
    max_pooled_bytes: int
    max_request_bytes: int
    """Outputs count against it for as long as their arrays live."""
    pin_threads: bool


class PrepareOptions(TypedDict, total=False):
    precision: Precision
    """The fewest bits that the operands of a float32 product may be rounded to."""
    skip_padding: bool
    input_types: Mapping[str, TensorType | DTypeLike]
    output_types: Mapping[str, TensorType | DTypeLike]
    max_requests: int
    max_input_bytes: int


class RequestOptions(TypedDict, total=False):
    timeout: float | None
    """It covers waiting too."""
    priority: int
    when_full: Literal["wait", "refuse"]
    """By default a call waits for room, where in C++ it is refused."""
    single_threaded: bool
    seed: int | None
    trace: Trace | None
    max_partials: int


class StreamOptions(TypedDict, total=False):
    max_requests: int
    max_running: int
    drop_oldest: bool


class Batching(TypedDict, total=False):
    max_rows: int
    max_delay: float
    pad_axis: int
    buckets: Sequence[int]
    pad_values: Sequence[float]


class EncodeOptions(TypedDict, total=False):
    add_special_tokens: bool
    parse_special_tokens: bool
    """Lets a text spell special tokens. Set it only for text that you wrote."""
    max_tokens: int
    truncate: Literal["longer", "first", "second"]
    keep_end: bool


class GeneratorOptions(TypedDict, total=False):
    precision: Precision
    max_context: int
    max_sequences: int
    max_step_tokens: int
    max_requests: int
    max_cache_bytes: int
    cache_dtype: DTypeLike
    share_prefixes: bool
    trace: Trace
    limits: Limits
