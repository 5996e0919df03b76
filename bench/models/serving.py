"""Times whole requests to examples/serve, one at a time, beside the same call in process.

usage: serving.py TROUPE SERVE

The model negates a vector, so nearly all the time is the transport's. Requests are encoded once and
responses are not decoded, to keep the client's share small. Each cell has the median time of a
request, and the CPU time that the server spends on one.
"""

import contextlib
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import grpc
import numpy as np
import onnx
from tritonclient.grpc import service_pb2

os.environ["no_grpc_proxy"] = "127.0.0.1"  # noqa: SIM112 (gRPC's own spelling)

SIZES = [16, 224 * 224 * 3, 4 << 20]  # Elements of the input, and so of the output.
ROUNDS = 5
ROUND_SECONDS = 0.2
MODEL = """<ir_version: 8, opset_import: ["" : 17]>
    main (float[n] x) => (float[n] y) { y = Neg(x) }"""

Call = Callable[[], object]


def over_grpc(channel: grpc.Channel, x: np.ndarray) -> Call:
    request = service_pb2.ModelInferRequest(model_name="neg", raw_input_contents=[x.tobytes()])
    request.inputs.add(name="x", datatype="FP32", shape=x.shape)
    message = request.SerializeToString()
    method = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
    return lambda: method(message)


def over_http(link: socket.socket, x: np.ndarray, binary: bool) -> Call:
    data = {"parameters": {"binary_data_size": x.nbytes}} if binary else {"data": x.tolist()}
    inputs = [{"name": "x", "datatype": "FP32", "shape": x.shape} | data]
    text = json.dumps({"inputs": inputs, "parameters": {"binary_data_output": binary}}).encode()
    body = text + (x.tobytes() if binary else b"")
    headers = f"Content-Length: {len(body)}\r\nInference-Header-Content-Length: {len(text)}"
    message = f"POST /v2/models/neg/infer HTTP/1.1\r\n{headers}\r\n\r\n".encode() + body
    space = memoryview(bytearray(2 * len(message)))

    def call() -> None:
        link.sendall(message)
        head, _, start = link.recv(1024).partition(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 200"), start
        left = int(head.partition(b"\nContent-Length:")[2].split()[0]) - len(start)
        if left:
            link.recv_into(space, left, socket.MSG_WAITALL)

    return call


def cpu_seconds(pid: int) -> float:
    """Linux derives the id of a process's CPU clock from its own."""
    return time.clock_gettime(~pid << 3 | 2)


def time_round(call: Call, pid: int) -> tuple[float, float]:
    call()
    cpu, ends = cpu_seconds(pid), [time.perf_counter()]
    while ends[-1] < ends[0] + ROUND_SECONDS:
        call()
        ends.append(time.perf_counter())
    return float(np.median(np.diff(ends))), (cpu_seconds(pid) - cpu) / (len(ends) - 1)


def main(troupe: str, serve: str) -> None:
    with contextlib.ExitStack() as stack:
        model = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "neg.onnx"
        onnx.save(onnx.parser.parse_model(MODEL), model)
        command = [serve, "--port", "0", "--http_port", "0", str(model)]
        server = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        stack.callback(server.kill)
        assert server.stdout
        _, http, address = (server.stdout.readline().split()[-1] for _ in range(3))
        unlimited = [("grpc.max_receive_message_length", -1)]
        channel = stack.enter_context(grpc.insecure_channel(address, unlimited))
        link = stack.enter_context(socket.create_connection(("127.0.0.1", int(http.split(":")[1]))))

        print(
            "| Bytes each way | In process | gRPC | HTTP, binary | HTTP, JSON |\n"
            + "|---" * 5
            + "|"
        )
        for size in SIZES:
            bench = [
                troupe,
                "bench",
                str(model),
                "--shape",
                f"n={size}",
                "--seconds",
                "0.5",
                "--json",
            ]
            cells = [
                f"{4 * size:,}",
                f"{json.loads(subprocess.check_output(bench))['p50_us']:,.1f}",
            ]
            x = np.random.default_rng(1).random(size, "f4")
            calls = [over_grpc(channel, x), over_http(link, x, binary=True)]
            if size < 1 << 20:  # The largest is past the limit on JSON.
                calls.append(over_http(link, x, binary=False))
            rounds = [[time_round(call, server.pid) for call in calls] for _ in range(ROUNDS)]
            for results in zip(*rounds, strict=True):
                wall, cpu = (statistics.median(column) for column in zip(*results, strict=True))
                cells.append(f"{wall * 1e6:,.0f} ({cpu * 1e6:,.0f})")
            print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
