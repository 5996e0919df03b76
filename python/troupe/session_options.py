"""ONNX Runtime's options and global functions. Most tune machinery that Troupe does not have, so
they are accepted and change nothing."""

import enum
from dataclasses import dataclass, field
from typing import Any

from troupe import _native
from troupe.futures import Future
from troupe.options import Precision

CPU_PROVIDER = "CPUExecutionProvider"


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True, eq=False)
class SessionOptions:
    intra_op_num_threads: int = 0
    """0 is the default engine, and 1 keeps each run on its caller's thread. Sessions that ask for
    another number share one engine with that many."""
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    precision: Precision = 32
    """Troupe's own: see docs/precision.md."""

    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    optimized_model_filepath: str = ""
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    _entries: dict[str, str] = field(default_factory=dict)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Troupe plans for each set of shapes that comes."""

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Troupe plans for each set of shapes that comes."""


@dataclass(slots=True, eq=False)
class RunOptions:
    # Those of `run_async` that are under way: no thread waits for them that could poll `terminate`.
    _requests: set[_native.Request] = field(default_factory=set, init=False, repr=False)

    terminate: bool = False
    """Setting it cancels the calls of `run` and `run_async` that were given these options."""

    only_execute_path_to_fetches: bool = False
    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    _entries: dict[str, str] = field(default_factory=dict)

    def __setattr__(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)
        if name == "terminate" and value:
            for request in self._requests.copy():
                request.cancel()

    def _watch(self, future: Future[Any]) -> None:
        """Lets `terminate` cancel its request, until that has ended."""
        request = future._request
        self._requests.add(request)
        future.add_done_callback(lambda _: self._requests.discard(request))
        if self.terminate:
            request.cancel()

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return self._entries[key]


def get_available_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_all_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(level: int) -> None:
    """Troupe logs nothing."""


def set_default_logger_verbosity(level: int) -> None:
    """Troupe logs nothing."""


def disable_telemetry_events() -> None:
    """Troupe sends none."""


def preload_dlls(*args: object, **kwargs: object) -> None:
    """Troupe needs no GPU's libraries."""
