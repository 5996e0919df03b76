"""What the tests of examples/serve share. `./dev test serve` and `./dev compare` run them."""

import contextlib
import http.client
import json
import os
import re
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
from prometheus_client.parser import text_string_to_metric_families
from test_fixture import ROOT, Fixture

os.environ["no_grpc_proxy"] = os.environ["no_proxy"] = "127.0.0.1"  # noqa: SIM112 (their spelling)

PRESET = os.environ.get("TROUPE_PRESET", "release")
SANITIZED = PRESET != "release"
SERVE = ROOT / (f"build-{PRESET}" if SANITIZED else "build") / "bin" / "serve"
PATIENCE = 60  # Seconds, after which something counts as lost.
FOREVER = 1 << 60  # Steps of the model `count`.

MODELS = {
    "math": """(float[n, 4] x, int64[k] rows) => (float[n, 4] tanh, float[k, 4] picked) {
        tanh = Tanh(x)
        picked = Gather(x, rows)
    }""",
    "count": """(int64 steps, int64[n] x) => (int64[n] y) {
        y = Loop(steps, , x) <body = step (int64 i, bool go, int64[n] a) => (bool on, int64[n] b) {
            on = Identity(go)
            b = Add(a, i)
        }>
    }""",
    "negate": "(float[n, 4] x) => (float[n, 4] y) { y = Neg(x) }",
    "spread": "(uint8[1] x, int64[1] size) => (uint8[n] y) { y = Expand(x, size) }",
}


def extremes():
    """A vector of each datatype but BF16, which NumPy lacks, by NumPy's code for the type."""
    arrays = {"?": np.array([True, False]), "O": np.array([b"", b"\0\xff" * 40], "O")}
    for dtype in ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]:
        limits = np.finfo(dtype) if dtype[0] == "f" else np.iinfo(dtype)
        arrays[dtype] = np.array([limits.min, limits.max], dtype)
    return arrays


def json_counting(steps, **parameters):
    inputs = [
        {"name": "steps", "datatype": "INT64", "shape": [], "data": [steps]},
        {"name": "x", "datatype": "INT64", "shape": [1], "data": [0]},
    ]
    return {"inputs": inputs, "parameters": parameters}


def counted(steps, x=(0,)):
    return np.array(x) + steps * (steps - 1) // 2


class ServerTest(Fixture):
    def model(self, name, text=None):
        header = '<ir_version: 8, opset_import: ["" : 17]> main '
        path = self.folder / f"{name}.onnx"
        path.write_bytes(
            onnx.parser.parse_model(header + (text or MODELS[name])).SerializeToString()
        )
        return path

    def identity(self, dtype):
        number = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        t = onnx.TensorProto.DataType.Name(number).lower()
        return self.model(f"same_{t}", f"({t}[n] x) => ({t}[n] y) {{y = Identity(x)}}")

    def start(self, *arguments):
        command = [SERVE, "--port", "0", "--http_port", "0", *arguments]
        self.server = self.enterContext(
            subprocess.Popen(command, stdout=subprocess.PIPE, text=True, errors="replace")
        )
        self.addCleanup(self.server.kill)
        self.addCleanup(self.stop)  # A sanitizer's finding shows in the exit status.
        self.http_address = self.printed("HTTP on ")
        self.address = self.printed("listening on ")
        for address in [self.address, self.http_address]:
            self.assertRegex(address, r"^127\.0\.0\.1:[1-9]")

    def printed(self, start):
        """The rest of the server's next line that starts so."""
        return next(line for line in self.server.stdout if line.startswith(start))[len(start) : -1]

    def http_connection(self):
        return contextlib.closing(http.client.HTTPConnection(self.http_address, timeout=PATIENCE))

    def http_socket(self):
        host, port = self.http_address.split(":")
        return self.enterContext(socket.create_connection((host, int(port)), PATIENCE))

    def send(self, path, body):
        """Posts JSON, and gives the socket without reading from it."""
        text = json.dumps(body)
        link = self.http_socket()
        link.sendall(f"POST {path} HTTP/1.1\r\nContent-Length: {len(text)}\r\n\r\n{text}".encode())
        return link

    def answer(self, link):
        """The code and the JSON of the next response on a socket."""
        with contextlib.closing(http.client.HTTPResponse(link)) as response:
            response.begin()
            return response.status, json.loads(response.read())

    def fetch(self, path, body=None, headers=None):
        """The code and the body of the response to a GET, or to a POST of bytes or JSON."""
        if isinstance(body, dict):
            body = json.dumps(body).encode()
        with self.http_connection() as connection:
            connection.request("GET" if body is None else "POST", path, body, headers or {})
            response = connection.getresponse()
            is_json = response.headers["Content-Type"] == "application/json"
            return response.status, (json.loads if is_json else bytes)(response.read())

    def metric(self, name, **labels):
        """The sum of the samples of that name that have those labels."""
        families = text_string_to_metric_families(self.fetch("/metrics")[1].decode())
        samples = [s for f in families for s in f.samples if s.name == f"troupe_{name}"]
        values = [s.value for s in samples if labels.items() <= s.labels.items()]
        self.assertTrue(values, f"there is no {name} with {labels}")
        return sum(values)

    def await_metric(self, value, name, **labels):
        limit = time.monotonic() + PATIENCE
        while self.metric(name, **labels) != value:
            self.assertLess(time.monotonic(), limit, f"{name} did not reach {value}")
            time.sleep(0.01)

    def status(self, field):
        lines = Path(f"/proc/{self.server.pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+)", lines)[1])

    def stop(self):
        """How the server's runs ended."""
        self.server.terminate()
        self.assertEqual(self.server.wait(PATIENCE), 0)
        return {how: int(n) for n, how in re.findall(r"(\d+) (\w+)", self.server.stdout.read())}
