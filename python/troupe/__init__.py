"""Troupe runs ONNX, TFLite and GGUF models, and graphs of them and your functions, on the CPU.

model = troupe.prepare("model.onnx")
scores = model(image)
"""

from troupe import capi
from troupe._native import Trace
from troupe._native import version as __version__
from troupe.builder import Builder, Value
from troupe.engine import Engine, default_engine
from troupe.errors import (
    CancelledError,
    DeadlineExceededError,
    Error,
    InvalidArgumentError,
    NotFoundError,
    ResourceExhaustedError,
    UnimplementedError,
)
from troupe.executor import Executor, Stream, prepare
from troupe.futures import Future, Partials
from troupe.generator import Generator
from troupe.graph import Graph, load
from troupe.records import Generation, Port, Prompt, Quantization, TensorType, Token
from troupe.session import InferenceSession, ModelMetadata, NodeArg
from troupe.session_options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from troupe.tokenizer import Tokenizer

__all__ = [
    "Builder",
    "CancelledError",
    "DeadlineExceededError",
    "Engine",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "Executor",
    "Future",
    "Generation",
    "Generator",
    "Graph",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InvalidArgumentError",
    "ModelMetadata",
    "NodeArg",
    "NotFoundError",
    "Partials",
    "Port",
    "Prompt",
    "Quantization",
    "ResourceExhaustedError",
    "RunOptions",
    "SessionOptions",
    "Stream",
    "TensorType",
    "Token",
    "Tokenizer",
    "Trace",
    "UnimplementedError",
    "Value",
    "__version__",
    "capi",
    "default_engine",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "load",
    "preload_dlls",
    "prepare",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]
