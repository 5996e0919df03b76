"""Plain values that go to the engine or come from it. Times are in seconds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, DTypeLike, NDArray

    from troupe._native import Histogram


class Quantization(NamedTuple):
    """An integer `q` stands for `scale * (q - zero_point)`: one pair, or one along `axis`."""

    scales: Sequence[float]
    zero_points: Sequence[int]
    axis: int = 0


class TensorType(NamedTuple):
    """What is known about a tensor before a run. None stands for what is not."""

    dtype: DTypeLike | None = None
    """The engine gives a name, such as "float32" or "string"."""
    shape: Sequence[int | str | None] | None = None
    """Within a run, all dimensions of one name have one size."""
    quantization: Quantization | None = None


class Port(NamedTuple):
    """An input or output of a graph."""

    name: str
    type: TensorType | None
    """None if it is not a tensor."""
    optional: bool = False


class ModelInfo(NamedTuple):
    """What a model's file holds, under the names that its format uses."""

    format: str
    signatures: list[str]
    operators: dict[str, int]
    """How often each occurs."""
    properties: dict[str, str]
    """The fields in which an ONNX model describes itself, such as "producer_name"."""
    metadata: dict[str, str]
    map_inputs: list[str]
    """The graph has `NAME.keys` and `NAME.values` for each."""
    sequence_outputs: dict[str, int]
    """The length of each. The graph has `NAME.0` and so on."""
    labelled_outputs: dict[str, list[int] | list[str]]
    """For each output of a ZipMap, the labels of its columns."""


class Partial(NamedTuple):
    """What a request sends while it runs."""

    name: str
    value: Any


class Encoding(NamedTuple):
    ids: list[int]
    type_ids: list[int]
    """For each token: which text of a pair."""
    truncated: bool


class PaddedEncodings(NamedTuple):
    """The three inputs of a BERT model, each of shape [texts, longest]."""

    input_ids: NDArray[np.int64]
    attention_mask: NDArray[np.int64]
    token_type_ids: NDArray[np.int64]


@dataclass(frozen=True)
class Prompt:
    """What to generate from, and how. It is `tokens`, or `text` if there are none."""

    text: str = ""
    _: KW_ONLY
    tokens: Sequence[int] = ()
    has_special_tokens: bool = False
    """Lets `text` spell special tokens, and adds none to it. Set it only for text you wrote."""
    features: ArrayLike | None = None
    """For an encoder that reads no tokens, such as one of speech."""
    max_tokens: int | None = None
    temperature: float = 0
    """0 always takes the likeliest token."""
    top_k: int = 0
    top_p: float = 1
    seed: int | None = None
    stop_tokens: Sequence[int] = ()
    stop_strings: Sequence[str] = ()
    stop_at_end_tokens: bool = True
    on_logits: Callable[[list[int], NDArray[np.float32]], object] | None = None
    """Gets the tokens so far, and may change the logits in place. All sequences wait for it."""


class Token(NamedTuple):
    id: int
    text: str
    """What has become certain of the text, which may be nothing."""


class Generation(NamedTuple):
    text: str
    tokens: list[int]
    end: Literal["stop_token", "stop_string", "max_tokens", "context_full"]
    prompt_tokens: int


@dataclass(frozen=True)
class Metrics:
    """The requests of an engine or an executor. Totals and histograms only grow."""

    queued: int
    running: int
    succeeded: int
    failed: int
    cancelled: int
    expired: int
    refused: int
    input_bytes: int
    bytes_held: int
    latency: Histogram
    queue_wait: Histogram
    batch_size: Histogram


@dataclass(frozen=True)
class GeneratorMetrics(Metrics):
    """Here `queue_wait` lasts until a sequence's first step, and a batch is a step."""

    time_to_first_token: Histogram
    time_between_tokens: Histogram
    used_pages: int
    kept_pages: int
    max_pages: int
    page_bytes: int
    steps: int
    prompt_tokens: int
    generated_tokens: int
    computed_tokens: int
    shared_tokens: int
    evictions: int


class NodeTotal(NamedTuple):
    """The sum of one node's firings in a trace."""

    name: str
    op: str
    kernel: str
    shapes: str
    firings: int
    running: float
    waiting: float
    operations: float
