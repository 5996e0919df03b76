"""Inference over HTTP, through the unmodified tritonclient package and through plain sockets."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import tritonclient.http as triton
from test_support import FOREVER, SANITIZED, counted, extremes, json_counting
from test_triton_support import TritonTest, http_tensors
from tritonclient.utils import InferenceServerException

JSON_LENGTH = "Inference-Header-Content-Length"
COUNT = "/v2/models/count/infer"


def vector(values, datatype="FP32", **changes):
    return {
        "inputs": [
            {"name": "x", "datatype": datatype, "shape": [len(values)], "data": values} | changes
        ]
    }


class AnswerTest(TritonTest):
    def test_health_metadata_and_configuration_agree_with_grpc(self):
        self.start(self.model("math"), self.model("negate"), self.identity("O"))
        self.assertTrue(self.http.is_server_live())
        self.assertTrue(self.http.is_server_ready())
        self.assertTrue(self.http.is_model_ready("math", "1"))
        self.assertFalse(self.http.is_model_ready("math", "2"))
        self.assertEqual(
            self.http.get_server_metadata(), self.client.get_server_metadata(as_json=True)
        )
        self.assertEqual(
            self.http.get_model_metadata("math")["inputs"][0],
            {"name": "x", "datatype": "FP32", "shape": [-1, 4]},
        )
        # Only the second model has a batch dimension in all its ports, and another beside it.
        for name, batched, port in [
            ("math", False, ("x", "TYPE_FP32", [-1, 4])),
            ("negate", True, ("x", "TYPE_FP32", [4])),
            ("same_string", False, ("x", "TYPE_STRING", [-1])),
        ]:
            config, message = (
                self.http.get_model_config(name),
                self.client.get_model_config(name).config,
            )
            self.assertEqual((config["name"], config["max_batch_size"] > 0), (name, batched))
            self.assertEqual((message.name, message.max_batch_size > 0), (name, batched))
            first = config["input"][0]
            self.assertEqual((first["name"], first["data_type"], first["dims"]), port)
            for ports, kind in [
                (config["input"], message.input),
                (config["output"], message.output),
            ]:
                types = kind[0].DESCRIPTOR.fields_by_name["data_type"].enum_type.values_by_number
                self.assertEqual(
                    [(p["name"], p["data_type"], p["dims"]) for p in ports],
                    [(p.name, types[p.data_type].name, p.dims) for p in kind],
                )

    def test_any_mixture_of_json_and_binary(self):
        path = self.model("math")
        self.start(path)
        x, rows = self.random.normal(size=(30000, 4)).astype("f4"), np.array([7, 0])
        tanh, picked = onnxruntime.InferenceSession(path).run(None, {"x": x, "rows": rows})
        for choice in range(16):
            a, b, c, d = (bool(choice >> bit & 1) for bit in range(4))
            outputs = [
                triton.InferRequestedOutput("picked", c),
                triton.InferRequestedOutput("tanh", d),
            ]
            inputs = http_tensors(a, x=x) + http_tensors(b, rows=rows)
            result = self.http.infer("math", inputs, "1", outputs, request_id='my "own"')
            self.assertEqual(result.get_response()["id"], 'my "own"')
            self.assertEqual(["data" not in o for o in result.get_response()["outputs"]], [c, d])
            np.testing.assert_array_equal(result.as_numpy("picked"), picked, strict=True)
            np.testing.assert_allclose(result.as_numpy("tanh"), tanh, atol=1e-6, strict=True)

    def test_every_datatype(self):
        arrays = extremes()
        models = {dtype: self.identity(dtype) for dtype in arrays}
        self.start(*models.values())

        def echo(dtype, x, binary):
            outputs = [triton.InferRequestedOutput("y", binary)]
            return self.http.infer(
                models[dtype].stem, http_tensors(binary, x=x), outputs=outputs
            ).as_numpy("y")

        for dtype, array in arrays.items():
            for x in [array, array[:0]]:
                np.testing.assert_array_equal(echo(dtype, x, True), x, strict=True)
                if dtype not in ["f2", "O"]:
                    np.testing.assert_array_equal(echo(dtype, x, False), x, strict=True)
        texts = np.array(["", 'a"\\\n\0', "東京 😀"], "O")
        np.testing.assert_array_equal(echo("O", texts, False), texts)
        # Text gives each float back exactly.
        for dtype in ["f4", "f8"]:
            x = np.frombuffer(self.random.bytes(80000), dtype)
            x = np.append(x[~np.isnan(x)], np.array([np.nan, np.inf, -np.inf, -0.0], dtype))
            self.assertEqual(echo(dtype, x, False).tobytes(), x.tobytes())
        for dtype, message in [("f2", "binary data"), ("O", "not UTF-8")]:
            with self.assertRaisesRegex(InferenceServerException, f"output 'y'.*{message}"):
                outputs = [triton.InferRequestedOutput("y", False)]
                self.http.infer(models[dtype].stem, http_tensors(x=arrays[dtype]), outputs=outputs)

    def test_json_as_people_write_it(self):
        self.start(self.model("math"))
        body = b""" { "outputs": [{"name": "picked", "parameters": null}], "note": {"a": [1, null]},
            "inputs": [{"data": [[1, 2.5, -3e0, 4], [5, 6, 7, 8 ] ], "shape": [2, 4],
                        "datatype": "FP32", "n\\u0061me": "x"},
                       {"name": "rows", "shape": [1], "datatype": "INT64", "data": [0]}] }\n"""
        for sent in [body, iter([body[:50], body[50:]])]:  # The second goes in chunks.
            code, answer = self.fetch("/v2/models/math/versions/1/infer?unused=1", sent)
            self.assertEqual((code, answer["outputs"][0]["data"]), (200, [1, 2.5, -3, 4]))

    def test_many_clients(self):
        self.start("--threads", "2", self.model("count"))

        def visit(seed):
            with self.http_connection() as connection:
                for steps in range(seed, seed + 20):
                    connection.request("POST", COUNT, json.dumps(json_counting(steps)))
                    answer = json.load(connection.getresponse())
                    self.assertEqual(answer["outputs"][0]["data"], counted(steps))
                connection.request("POST", COUNT, json.dumps(json_counting(FOREVER)))

        with ThreadPoolExecutor(32) as pool:
            list(pool.map(visit, range(64)))
        self.await_metric(0, "requests")
        self.assertEqual(self.stop()["succeeded"], 64 * 20)


class RefusalTest(TritonTest):
    PATH = "/v2/models/same_float/infer"

    def test_bad_requests(self):
        self.start(self.identity("f4"))
        good = json.dumps(vector([1]))
        binary = json.dumps(vector([1], data=None, parameters={"binary_data_size": 4})).encode()
        split = {JSON_LENGTH: str(len(binary))}
        for body, headers, code, message in [
            (b"", {}, 400, "not valid JSON"),
            (b"[]", {}, 400, "a JSON object"),
            (good[:-1].encode(), {}, 400, "not valid JSON"),
            (good.encode() + b"{}", {}, 400, "not valid JSON"),
            (b'{"id": "\xff"}', {}, 400, "UTF-8"),
            (b'{"id": 1}', {}, 400, "id: expected a string, but found 1"),
            (b'{"inputs": {}}', {}, 400, "inputs: expected an array"),
            (
                b'{"a": ' + b"[" * 100000 + b"]" * 100000 + b"}",
                {},
                400,
                "deeper than the limit of 32",
            ),
            (
                good.replace('"data": [1]', '"data": ' + "[" * 999 + "]" * 999).encode(),
                {},
                400,
                "deeper",
            ),
            ({"outputs": [{}] * 5000}, {}, 400, "more than 4096"),
            ({}, {}, 400, "'x' is missing"),
            (vector([1], shape=None), {}, 400, "input 'x': it has no shape"),
            (vector([1], shape=[2]), {}, 400, "1 elements do not fill"),
            (vector([1], shape=[1 << 62, 4]), {}, 400, "past the limit"),
            (vector([1], shape=[1.5]), {}, 400, "shape: expected an integer"),
            (vector([1], data=None), {}, 400, "either data or"),
            (vector(["1"]), {}, 400, "input 'x': expected a number"),
            (vector([None]), {}, 400, "but found null"),
            (vector([1e39]), {}, 400, "range"),
            (vector([128], "INT8"), {}, 400, "128 is out"),
            (vector([-1], "UINT64"), {}, 400, "range"),
            (vector([1], "BOOL"), {}, 400, "true or false"),
            (vector([1], "FP16"), {}, 400, "needs binary"),
            (vector([1], "FLOAT"), {}, 400, "no datatype"),
            (vector([1]) | {"parameters": {"priority": "high"}}, {}, 400, "'priority' must be"),
            (vector([1], parameters={"shared_memory_region": "a"}), {}, 501, "shared_memory"),
            (binary + b"abc", split, 400, "3 bytes are left"),
            (binary + b"abcde", split, 400, "1 bytes of binary data belong to no input"),
            (binary, {JSON_LENGTH: "9999"}, 400, "shorter"),
            (iter([binary]), {JSON_LENGTH: "9999"}, 400, "shorter"),
            (binary, {JSON_LENGTH: "-1"}, 400, "positive integer"),
            (good.encode(), {"Content-Encoding": "gzip"}, 415, "'gzip'"),
            (None, {}, 405, "POST"),
        ]:
            with self.subTest(message):
                actual, answer = self.fetch(self.PATH, body, headers)
                self.assertEqual(actual, code, answer)
                self.assertIn(message, answer["error"])
        for path, code, message in [
            ("/", 404, "nothing at /"),
            ("/v2/models/same_float/infer/more", 404, "nothing at"),
            ("/v2/models/same_float%00/infer", 404, "no model 'same_float\0'"),
            ("/v2/models/%FF%22%0A%2F/infer", 404, "no model '\ufffd\"\n/'"),
            ("/v2/models/same_float/versions/2/infer", 404, "no version '2'"),
            ("/v2/health/live", 405, "GET"),
        ]:
            actual, answer = self.fetch(path, bytes(1 << 20))
            self.assertEqual(actual, code, answer)
            self.assertIn(message, answer["error"])
        self.assertEqual(self.fetch(self.PATH, binary + bytes(4), split)[0], 200)

    def test_damaged_json_is_refused_or_read_as_python_reads_it(self):
        self.start(self.identity("f8"))
        extra = {"id": "a\nb", "parameters": {"p": [True, None, "s", -1.5e3, {}]}, "other": False}
        good = json.dumps(vector([[1, -2.5e-3], [30, 4]], "FP64", shape=[4]) | extra).encode()
        signs = b'[]{},:"\\ 0-+.eEtn\xc3\0'
        accepted = 0
        with self.http_connection() as connection:
            for _ in range(1000 if SANITIZED else 5000):
                body = bytearray(good)
                for _ in range(self.random.integers(1, 3)):
                    at, sign = self.random.integers(len(body)), self.random.integers(len(signs))
                    cut, added = self.random.integers(4), self.random.integers(2)
                    body[at : at + cut] = signs[sign : sign + added]
                connection.request("POST", "/v2/models/same_double/infer", body)
                response = connection.getresponse()
                answer = json.load(response)
                self.assertIn(response.status, [200, 400], body)
                if response.status == 200:
                    accepted += 1
                    with self.subTest(bytes(body)):
                        rows = json.loads(body)["inputs"][0]["data"]
                        self.assertEqual(answer["outputs"][0]["data"], np.hstack(rows).tolist())
        self.assertGreater(accepted, 50)

    def test_a_large_request_is_refused_before_its_body_is_sent(self):
        self.start(self.identity("f4"))
        for headers, message in [
            (f"Content-Length: {1 << 40}", "the body is past the limit of 268435456"),
            (f"Content-Length: {(256 << 20) + 1}\r\n{JSON_LENGTH}: 2", "the body is past"),
            (f"Content-Length: {(64 << 20) + 1}", "the JSON is past the limit of 67108864"),
            (f"Transfer-Encoding: chunked\r\n{JSON_LENGTH}: {1 << 40}", "the JSON is past"),
        ]:
            link = self.http_socket()
            link.sendall(f"POST {self.PATH} HTTP/1.1\r\n{headers}\r\n\r\n".encode())
            code, answer = self.answer(link)
            self.assertEqual(code, 413)
            self.assertIn(message, answer["error"])
        self.assertEqual(self.fetch(self.PATH, iter([bytes(1 << 20)] * 65))[0], 413)

    def test_bodies_are_bounded_in_all(self):
        self.start(self.identity("f4"))
        headers = f"Content-Length: {220 << 20}\r\n{JSON_LENGTH}: 2"
        all_but_a_byte = f"POST {self.PATH} HTTP/1.1\r\n{headers}\r\n\r\n{{}}".encode() + bytes(
            (220 << 20) - 3
        )
        links = [self.http_socket() for _ in range(5)]
        for link in links:
            link.sendall(all_but_a_byte)
        # The last finds no room. The others are read, and prove to be wrong.
        for link, code in zip(reversed(links), [429, 400, 400, 400, 400], strict=True):
            link.sendall(b"\0")
            self.assertEqual(self.answer(link)[0], code)
        for _ in range(2):
            links[0].sendall(all_but_a_byte + b"\0")
            self.assertEqual(self.answer(links[0])[0], 400)

    def test_what_is_not_http(self):
        self.start(self.identity("f4"))
        for text, code in [
            (b"GET /v2 NONSENSE\r\n\r\n", b"400"),
            (b"POST /v2 HTTP/1.1\r\nContent-Length: x\r\n\r\n", b"400"),
            (b"GET /v2 HTTP/1.1\r\nLong: " + b"a" * 140000, b"431"),
        ]:
            link = self.http_socket()
            link.sendall(text)
            self.assertEqual(link.recv(12)[9:], code)
        self.assertTrue(self.http.is_server_ready())


class LifeTest(TritonTest):
    def test_a_client_that_hangs_up_cancels_its_run(self):
        self.start("--max_requests", "1", self.model("count"))
        link = self.send(COUNT, json_counting(FOREVER))
        self.await_metric(1, "requests", state="running")
        self.assertEqual(self.fetch(COUNT, json_counting(1))[0], 429)
        link.close()
        self.await_metric(1, "requests_ended_total", outcome="cancelled")
        self.assertEqual(self.fetch(COUNT, json_counting(1))[0], 200)

    def test_slow_and_idle_clients_delay_nobody_and_are_dropped(self):
        self.start("--http_timeout", "2s", self.model("count"), self.model("spread"))
        size = {"name": "size", "datatype": "INT64", "shape": [1], "data": [64 << 20]}
        large = {
            "inputs": [*vector([1], "UINT8")["inputs"], size],
            "parameters": {"binary_data_output": True},
        }
        deaf = self.send("/v2/models/spread/infer", large)
        self.assertEqual(deaf.recv(12), b"HTTP/1.1 200")
        running = self.send(COUNT, json_counting(FOREVER, timeout=5_000_000, priority=9))
        idle = [self.http_socket() for _ in range(200)]
        trickling = [self.http_socket(), self.http_socket()]
        trickling[0].sendall(b"GET /v2 HTTP/1.1\r\nSlow: ")
        trickling[1].sendall(f"POST {COUNT} HTTP/1.1\r\nContent-Length: 9999\r\n\r\n".encode())
        self.assertEqual(self.fetch(COUNT, json_counting(3))[0], 200)
        for link in trickling:
            with self.assertRaises(ConnectionError):
                for _ in range(200):
                    link.sendall(b" ")
                    time.sleep(0.05)
        for link in idle:
            self.assertEqual(link.recv(1), b"")
        # A client that only waits for its answer is not idle.
        self.assertEqual(self.answer(running)[0], 504)
        self.assertLess(sum(map(len, iter(lambda: deaf.recv(1 << 20), b""))), 64 << 20)

    def test_sigterm_lets_requests_finish_and_takes_no_more(self):
        self.start("--grace", "3s", self.model("count"))
        endless = self.send(COUNT, json_counting(FOREVER, priority=9))
        body = json.dumps(json_counting(5)).encode()
        uploading = self.http_socket()
        headers = f"Content-Length: {len(body)}\r\nExpect: 100-continue"
        uploading.sendall(f"POST {COUNT} HTTP/1.1\r\n{headers}\r\n\r\n".encode())
        self.assertIn(b"100 Continue", uploading.recv(100))
        self.await_metric(1, "requests", state="running")
        self.server.terminate()
        while self.http.is_server_ready():
            pass
        self.assertTrue(self.http.is_server_live())
        self.assertEqual(self.fetch(COUNT, body)[0], 503)
        uploading.sendall(body)
        self.assertEqual(self.answer(uploading)[1]["outputs"][0]["data"], counted(5))
        self.assertEqual(endless.recv(1), b"")
        runs = self.stop()
        self.assertEqual((runs["succeeded"], runs["cancelled"]), (1, 1))
