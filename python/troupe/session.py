"""ONNX Runtime's `InferenceSession`, on an `Executor`."""

from __future__ import annotations

import copy
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from troupe import _native
from troupe._onnx_boundary import Boundary, NodeArg
from troupe.engine import shared_engine
from troupe.errors import CancelledError, _from_status
from troupe.executor import prepare
from troupe.futures import Call, Future
from troupe.graph import Source
from troupe.session_options import CPU_PROVIDER, RunOptions, SessionOptions

__all__ = ["InferenceSession", "ModelMetadata", "NodeArg"]

Providers = Sequence[str | tuple[str, Mapping[str, Any]]]


class ModelMetadata(NamedTuple):
    custom_metadata_map: dict[str, str]
    version: int = 0
    producer_name: str = ""
    domain: str = ""
    description: str = ""
    graph_name: str = ""
    graph_description: str = ""


class InferenceSession:
    """Takes the calls that most programs make of ONNX Runtime's, for a model of any format."""

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **kwargs: object,
    ) -> None:
        self._options = options = copy.deepcopy(sess_options) or SessionOptions()
        _warn_of_unavailable(providers)
        if options.optimized_model_filepath:
            warnings.warn("Troupe does not write optimized_model_filepath", stacklevel=2)
        # ONNX Runtime's count leaves callers out, so with 1 any number of them run at once.
        threads = options.intra_op_num_threads
        engine = shared_engine(None if threads <= 0 else 0 if threads == 1 else threads)
        self.executor = prepare(path_or_bytes, engine=engine, precision=options.precision)
        """For what ONNX Runtime has no call for."""
        self._set_up()

    def _set_up(self) -> None:
        info = self.executor.graph.info
        assert info is not None
        self._info = info
        self._boundary = Boundary(self.executor.inputs, self.executor.outputs, info)
        self._request_options: dict[str, object] = {}
        if self._options.intra_op_num_threads == 1:
            self._request_options["single_threaded"] = True
        if self._options.enable_profiling:
            self._request_options["trace"] = _native.Trace()

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """The outputs in the order of their names. None stands for all."""
        options, boundary = self._request_options, self._boundary
        if run_options is not None:
            options = self._options_with(run_options)
        if boundary.has_only_tensors:
            return self.executor._native.run(input_feed, output_names or (), options)
        inputs, outputs = boundary.split_inputs(input_feed), boundary.split_outputs(output_names)
        return boundary.join(output_names, self.executor._native.run(inputs, outputs, options))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """`callback` gets the outputs, `user_data`, and the error's message or ""."""

        def fail(error: BaseException) -> None:
            callback([], user_data, str(error) or repr(error))

        def report(future: Any) -> None:
            if error := future.exception():
                fail(error)
            else:
                callback(future.result(), user_data, "")

        options, boundary = self._request_options, self._boundary
        if run_options is not None:
            try:
                options = self._options_with(run_options)
            except CancelledError as error:
                return fail(error)
        inputs, outputs = boundary.split_inputs(input_feed), boundary.split_outputs(output_names)
        call = Call(self, self.executor._native, inputs, outputs, options)
        future = Future(call, lambda values: boundary.join(output_names, values))
        if run_options is not None:
            run_options._watch(future)
        future.add_done_callback(report)

    def _options_with(self, run_options: RunOptions) -> dict[str, object]:
        if run_options.terminate:
            raise _from_status("CANCELLED", "RunOptions.terminate is set", None)
        return {**self._request_options, "should_stop": lambda: bool(run_options.terminate)}

    def get_inputs(self) -> list[NodeArg]:
        return list(self._boundary.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._boundary.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return []

    def get_modelmeta(self) -> ModelMetadata:
        texts = dict(self._info.properties)
        return ModelMetadata(dict(self._info.metadata), int(texts.pop("version", 0)), **texts)

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU_PROVIDER: {}}

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        _warn_of_unavailable(providers)

    def disable_fallback(self) -> None:
        """There is no other provider to fall back to."""

    def enable_fallback(self) -> None:
        """There is no other provider to fall back to."""

    def end_profiling(self) -> str:
        """Writes the runs so far in Chrome's trace format, and returns that file's name."""
        options = dict(self._request_options)
        trace = options.pop("trace", None)
        self._request_options = options
        if not isinstance(trace, _native.Trace):
            return ""
        name = f"{self._options.profile_file_prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}.json"
        Path(name).write_text(trace.to_json(), encoding="utf-8")
        return name

    def __getstate__(self) -> dict[str, Any]:
        made_again = "_info", "_boundary", "_request_options"
        return {name: value for name, value in vars(self).items() if name not in made_again}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._set_up()


def _warn_of_unavailable(providers: Providers | None) -> None:
    """As in ONNX Runtime, the CPU is used in their place."""
    for provider in [providers] if isinstance(providers, str) else providers or ():
        name = provider if isinstance(provider, str) else provider[0]
        if name != CPU_PROVIDER:
            warnings.warn(f"{name} is not available; Troupe runs on the CPU", stacklevel=3)
