"""Prepared graphs, and the ways to run them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, Unpack

from troupe import _native
from troupe._process import per_process
from troupe.engine import Engine, default_engine
from troupe.futures import Call, Future, Partials
from troupe.graph import Graph, Source, load
from troupe.options import PrepareOptions, RequestOptions, StreamOptions
from troupe.records import Metrics, Partial, Port

Inputs = Mapping[str, Any] | Sequence[Any]
"""By name, or a list or tuple by position."""
Outputs = dict[str, Any]


class _Target:
    """What an executor and a stream have in common. Any number of threads may make requests."""

    _native: _native.Target | per_process[_native.Target]
    _output_names: tuple[str, ...]

    def __call__(self, /, *inputs: Any, **named_inputs: Any) -> Any:
        """`run` as a function: it returns the one output, or a tuple of them."""
        if named_inputs:
            names = [port.name for port in self._native.inputs()]
            if len(inputs) > len(names) or named_inputs.keys() & names[: len(inputs)]:
                raise TypeError(f"too many inputs by position; the graph takes {names}")
            named_inputs.update(zip(names, inputs, strict=False))
        outputs = self._native.run(named_inputs or inputs, (), {})
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def run(
        self, inputs: Inputs = (), outputs: Sequence[str] = (), **options: Unpack[RequestOptions]
    ) -> Outputs:
        """Works on this thread, and returns the `outputs` by name: by default all."""
        values = self._native.run(inputs, outputs, options)
        return dict(zip(outputs or self._output_names, values))  # noqa: B905

    def submit(
        self, inputs: Inputs = (), outputs: Sequence[str] = (), **options: Unpack[RequestOptions]
    ) -> Future[Outputs]:
        """Starts a request and returns. Do not write to its input arrays until it has ended."""
        return Future(Call(self, self._native, inputs, outputs, options), self._namer(outputs))

    def partials(
        self, inputs: Inputs = (), outputs: Sequence[str] = (), **options: Unpack[RequestOptions]
    ) -> Partials[Partial, Outputs]:
        """`submit`, for reading what the graph emits while it runs."""
        call = Call(self, self._native, inputs, outputs, options)
        return Partials(call, lambda partial: partial, self._namer(outputs))

    def _namer(self, outputs: Sequence[str]) -> Callable[[list[Any]], Outputs]:
        names = tuple(outputs or self._output_names)
        return lambda values: dict(zip(names, values, strict=True))


class Executor(_Target):
    """A graph that an engine has prepared. It pickles as its graph and options, and a child of fork
    prepares it again."""

    def __init__(self, graph: Graph, engine: Engine, options: PrepareOptions) -> None:
        self.graph = graph
        self.engine = engine
        self._options = options
        # Requests and streams may stay with an earlier graph.
        self._earlier_needs: set[object] = set()
        self._output_names = tuple(port.name for port in self.outputs)

    @per_process
    def _native(self) -> _native.Target:
        return self.engine._native.prepare(self.graph._native, self._options)

    @property
    def inputs(self) -> list[Port]:
        return self._native.inputs()

    @property
    def outputs(self) -> list[Port]:
        return self._native.outputs()

    def stream(self, **options: Unpack[StreamOptions]) -> Stream:
        """Opens a sequence of requests that carries the graph's state from each to the next."""
        return Stream(self, options)

    def replace(self, graph: Graph) -> None:
        """Prepares `graph`, whose ports must match, and switches to it. No request is lost."""
        self._native.replace(graph._native)
        self._earlier_needs.update(self.graph._needs)
        self.graph = graph

    def metrics(self) -> Metrics:
        return self._native.metrics()

    def trim(self) -> None:
        """Frees its cached plans, and the engine's pooled memory."""
        self._native.trim()

    def __reduce__(self) -> tuple[Any, ...]:
        return Executor, (self.graph, self.engine, self._options)


class Stream(_Target):
    """Requests pass its states and serial stages in order. It belongs to one process."""

    def __init__(self, executor: Executor, options: StreamOptions) -> None:
        self._executor = executor
        self._native = executor._native.open_stream(options)
        self._output_names = executor._output_names

    def reset(self) -> None:
        """Begins a new sequence, from fresh state."""
        self._native.reset()

    def close(self) -> None:
        """Cancels its requests, and refuses more until `reset`."""
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def prepare(
    model: Graph | Source, /, *, engine: Engine | None = None, **options: Unpack[PrepareOptions]
) -> Executor:
    """Optimises a graph, or the model at a path or in bytes, and packs its weights."""
    graph = model if isinstance(model, Graph) else load(model)
    return Executor(graph, engine or default_engine(), options)
