from __future__ import annotations

import atexit
import functools
import os
from typing import Any, Self, Unpack

from troupe import _native
from troupe._process import per_process, values_of_type
from troupe.options import EngineOptions
from troupe.records import Metrics


class Engine:
    """One pool of threads and memory for any number of graphs. A process usually wants only the
    default one. Threads start when they are first needed."""

    def __init__(self, **options: Unpack[EngineOptions]) -> None:
        self._options = options
        _ = self._native  # Wrong options fail here.

    @per_process
    def _native(self) -> _native.Engine:
        threads = self._options.get("threads")
        return _native.Engine(
            {**self._options, "threads": _omp_num_threads() if threads is None else threads}
        )

    @property
    def threads(self) -> int:
        """The most that compute at once, callers of `run` included."""
        return self._native.threads()

    def metrics(self) -> Metrics:
        """Over all its executors and generators."""
        return self._native.metrics()

    def trim(self) -> None:
        """Returns cached plans and pooled memory to the system."""
        self._native.trim()

    def close(self) -> None:
        """Cancels the requests in flight, and refuses more. It waits for stages, callbacks and
        other threads' calls of `prepare`, unless it is called from within one of those."""
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Engine, **self._options), ()


class _SharedEngine(Engine):
    def __exit__(self, *_: object) -> None:
        """Others may be using it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return shared_engine, (self._options["threads"],)


@functools.cache
def shared_engine(threads: int | None) -> Engine:
    """The process's one engine for all that ask for so many threads."""
    return _SharedEngine(threads=threads)


def default_engine() -> Engine:
    """The engine of whatever is given none. It has OMP_NUM_THREADS threads, or one for each CPU."""
    return shared_engine(None)


def _omp_num_threads() -> int:
    # It may list a number for each level of nesting.
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(outermost) if outermost.isdecimal() else 0


@atexit.register
def _close_all() -> None:
    _native.close_at_exit(values_of_type(_native.Engine))
