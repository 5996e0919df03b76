from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Unpack

from troupe import _native
from troupe.options import Limits, LoadOptions
from troupe.records import ModelInfo, Port

PathLike = str | os.PathLike[str]
Source = PathLike | bytes | bytearray | memoryview


class Graph:
    """A validated, immutable graph, from `load` or a `Builder`. It pickles with its weights, unless
    it has stages."""

    def __init__(
        self,
        native: _native.Graph,
        info: ModelInfo | None = None,
        limits: Limits | None = None,
        needs: Iterable[object] = (),
    ) -> None:
        self._native = native
        self._limits = limits or {}
        # What its stages call. The native graph does not keep those alive.
        self._needs = tuple(needs)
        self.info = info
        """About its file, if it has one."""

    @property
    def inputs(self) -> list[Port]:
        return self._native.inputs()

    @property
    def outputs(self) -> list[Port]:
        return self._native.outputs()

    def save(self, path: PathLike) -> None:
        """Writes a .troupe file. A graph with stages is refused."""
        self._native.save(os.fsencode(path))

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(p.name for p in side) for side in (self.inputs, self.outputs))
        return f"<troupe.Graph ({inputs}) -> ({outputs})>"

    def __reduce__(self) -> tuple[Any, ...]:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "pickled.troupe")
            self.save(file)
            return _unpickle, (file.read_bytes(), self.info, self._limits)


def load(source: Source, /, **options: Unpack[LoadOptions]) -> Graph:
    """Reads a model of any format, from its path or its bytes."""
    if isinstance(source, bytes | bytearray | memoryview):
        native, info = _native.load_bytes(bytes(source), options)
    else:
        native, info = _native.load_path(os.fsencode(source), options)
    return Graph(native, info, options.get("limits"))


def _unpickle(saved: bytes, info: ModelInfo | None, limits: Limits) -> Graph:
    graph = load(saved, limits=limits)
    graph.info = info
    return graph
