"""What Python costs: a call beside ONNX Runtime's, two threads, a large input, and generation."""

import argparse
import concurrent.futures
import functools
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

import troupe

RUNTIMES = {"ONNX Runtime": onnxruntime, "Troupe": troupe}
Measure = Callable[[], float]


def write_model(path: Path, shape: tuple[int, int], layers: int) -> Path:
    """Square dense layers, each with a ReLU. Without any, it is the greatest of each row."""
    random, width = np.random.default_rng(0), shape[1]
    nodes, weights, last = [], [], "x"
    for i in range(layers):
        matrix = random.normal(0, width**-0.5, (width, width)).astype(np.float32)
        weights.append(onnx.numpy_helper.from_array(matrix, f"w{i}"))
        nodes.append(onnx.helper.make_node("MatMul", [last, f"w{i}"], [f"product{i}"]))
        nodes.append(onnx.helper.make_node("Relu", [f"product{i}"], [last := f"y{i}"]))
    if not layers:
        nodes.append(onnx.helper.make_node("ReduceMax", ["x"], [last := "y"], axes=[1]))
    describe = onnx.helper.make_tensor_value_info
    ends = (
        [describe("x", onnx.TensorProto.FLOAT, shape)],
        [describe(last, onnx.TensorProto.FLOAT, None)],
    )
    graph = onnx.helper.make_graph(nodes, "bench", *ends, weights)
    opsets = [onnx.helper.make_opsetid("", 17)]
    onnx.save(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path


def caller(runtime: Any, model: Path, threads: int) -> Callable[[], object]:
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    session = runtime.InferenceSession(str(model), options)
    feed = {"x": np.ones(session.get_inputs()[0].shape, np.float32)}
    return functools.partial(session.run, None, feed)


def seconds_per_call(call: Callable[[], object], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count


def timer(call: Callable[[], object], count: int) -> Measure:
    return lambda: 1e6 * seconds_per_call(call, count)


def race(title: str, contenders: Mapping[str, Measure], rounds: int) -> None:
    """The contenders alternate, and each gets its median. The first round only warms up."""
    figures = [[measure() for measure in contenders.values()] for _ in range(rounds + 1)][1:]
    print(title)
    for name, own in zip(contenders, zip(*figures, strict=True), strict=True):
        print(f"  {statistics.median(own):10.2f}  {name}")


def command(program: Path, *arguments: object) -> Any:
    return json.loads(subprocess.check_output([program, *map(str, arguments), "--json"]))


def tiny_call(folder: Path, _: argparse.Namespace) -> None:
    model = write_model(folder / "tiny.onnx", (1, 8), layers=2)
    calls = {
        f"{name}, {label}": caller(runtime, model, threads)
        for name, runtime in RUNTIMES.items()
        for threads, label in ((0, "default threads"), (1, "one thread"))
    }
    executor, x = troupe.prepare(model), np.ones((1, 8), np.float32)
    calls["model(x)"] = functools.partial(executor, x)
    calls["model.submit([x]).result()"] = lambda: executor.submit([x]).result()
    b = troupe.Builder()
    b.output("y", b.stage(len, b.call(executor.graph, b.input("x", "float32", [1, 8]))))
    calls["with a Python stage"] = functools.partial(troupe.prepare(b.finish()), x)
    race("A tiny model (µs)", {name: timer(call, 2000) for name, call in calls.items()}, 15)


def two_threads(folder: Path, _: argparse.Namespace) -> None:
    model = write_model(folder / "dense.onnx", (128, 256), layers=16)
    pool = concurrent.futures.ThreadPoolExecutor(2)

    def gain(call: Callable[[], object]) -> float:
        alone = seconds_per_call(call, 50)
        start = time.perf_counter()
        list(pool.map(seconds_per_call, [call, call], [50, 50]))
        return 100 * alone / (time.perf_counter() - start)

    calls = {
        f"{name}, {label}": caller(runtime, model, threads)
        for name, runtime in RUNTIMES.items()
        for threads, label in ((1, "one thread for each call"), (0, "default threads"))
    }
    race("A dense model, one caller (µs)", {n: timer(call, 50) for n, call in calls.items()}, 5)
    gains: dict[str, Measure] = {n: functools.partial(gain, call) for n, call in calls.items()}
    race("Two callers' throughput over one's", gains, 11)


def large_input(folder: Path, arguments: argparse.Namespace) -> None:
    model = write_model(folder / "large.onnx", (4096, 4096), layers=0)
    contenders = {name: timer(caller(runtime, model, 1), 20) for name, runtime in RUNTIMES.items()}
    bench = "bench", model, "--threads", 1, "--seconds", 0.2
    contenders["Troupe from C++"] = lambda: command(arguments.troupe, *bench)["p50_us"]
    race("The maxima of 64 MiB (µs)", contenders, 5)


def generation(_: Path, arguments: argparse.Namespace) -> None:
    if arguments.language_model is None:
        return print("Generation is timed only with --language-model.")
    engine = troupe.Engine(threads=arguments.threads)
    generator = troupe.Generator(arguments.language_model, engine=engine, share_prefixes=False)
    prompt = troupe.Prompt(tokens=range(100, 116), max_tokens=65, stop_at_end_tokens=False)

    def streamed() -> float:
        times = [time.perf_counter() for _ in generator.stream(prompt)]
        return (len(times) - 1) / (times[-1] - times[0])

    bench = "bench", arguments.language_model, "--generate", "16,64", "--threads", engine.threads
    contenders: dict[str, Measure] = {
        "Streamed to Python": streamed,
        "C++": lambda: command(arguments.troupe, *bench, "--seconds", 0.3)["decode_tokens_per_s"],
    }
    race(f"Generation on {engine.threads} threads (tokens/s)", contenders, 7)


def main() -> None:
    parts = {part.__name__: part for part in (tiny_call, two_threads, large_input, generation)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--troupe", type=Path, required=True, help="the command")
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--language-model", type=Path)
    parser.add_argument("--threads", type=int, help="for generation")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.only or parts:
            parts[name](Path(folder), arguments)


if __name__ == "__main__":
    main()
