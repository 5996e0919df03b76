"""Inference over gRPC, through the unmodified tritonclient package."""

import collections
import queue
import resource
import subprocess
import time
import unittest
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import onnxruntime
import tritonclient.grpc as triton
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from google.protobuf.wrappers_pb2 import BytesValue
from test_fixture import MINILM, ROOT
from test_support import (
    FOREVER,
    PATIENCE,
    PRESET,
    SANITIZED,
    SERVE,
    counted,
    extremes,
)
from test_triton_support import TritonTest, code_of, counting, tensors
from tokenizers import Tokenizer, Truncation
from tritonclient.grpc import service_pb2
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

TYPED_FIELDS = {
    "?": "bool_contents",
    "i1": "int_contents",
    "i2": "int_contents",
    "i4": "int_contents",
    "i8": "int64_contents",
    "u1": "uint_contents",
    "u2": "uint_contents",
    "u4": "uint_contents",
    "u8": "uint64_contents",
    "f4": "fp32_contents",
    "f8": "fp64_contents",
    "O": "bytes_contents",
}


def embeddings(texts):
    tokenizer = Tokenizer.from_file(str(MINILM / "tokenizer.json")).compile()
    session = onnxruntime.InferenceSession(MINILM / "model.onnx")
    vectors = []
    for text in texts:
        encoded = tokenizer.encode(text, padding=None, truncation=Truncation(max_length=256))
        ids = np.array([list(encoded.ids)], "i8")
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        total = session.run(None, feed)[0][0].sum(0)
        vectors.append(total / np.linalg.norm(total))
    return np.array(vectors)


class AnswerTest(TritonTest):
    def test_health_and_metadata(self):
        self.start(self.model("math"))
        self.assertTrue(self.client.is_server_live())
        self.assertTrue(self.client.is_server_ready())
        self.assertTrue(self.client.is_model_ready("math", "1"))
        self.assertFalse(self.client.is_model_ready("math", "2"))
        self.assertFalse(self.client.is_model_ready("other"))
        self.assertEqual(self.client.get_server_metadata().name, "troupe")
        model = self.client.get_model_metadata("math")
        self.assertEqual(
            [(port.name, port.datatype, port.shape) for port in [*model.inputs, *model.outputs]],
            [
                ("x", "FP32", [-1, 4]),
                ("rows", "INT64", [-1]),
                ("tanh", "FP32", [-1, 4]),
                ("picked", "FP32", [-1, 4]),
            ],
        )

    def test_an_onnx_model_with_all_outputs_or_some(self):
        path = self.model("math")
        self.start(path)
        # More than gRPC's default limit on a message.
        feed = {"x": self.random.normal(size=(300000, 4)).astype("f4"), "rows": np.array([7, 0])}
        for wanted in [[], ["picked"], ["picked", "tanh"]]:
            outputs = [triton.InferRequestedOutput(name) for name in wanted]
            with triton.InferenceServerClient(self.address) as client:
                result = client.infer("math", tensors(**feed), outputs=outputs, request_id="mine")
            names = [output.name for output in result.get_response().outputs]
            self.assertEqual(names, wanted or ["tanh", "picked"])
            self.assertEqual(result.get_response().id, "mine")
            expected = onnxruntime.InferenceSession(path).run(names, feed)
            for name, array in zip(names, expected, strict=True):
                np.testing.assert_allclose(result.as_numpy(name), array, atol=1e-6, strict=True)

    @unittest.skipIf(PRESET == "tsan", "that build reads no packages")
    def test_a_tflite_model_and_a_package(self):
        path = self.shared("tiny_resnet_f32.tflite")
        package = self.shared("nnpackage/add")
        self.start(path, f"{package}/")
        for name, file in [(path.stem, path), ("add", package / "add.tflite")]:
            peer = Interpreter(str(file), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
            peer.allocate_tensors()
            feed = {}
            for port in peer.get_input_details():
                feed[port["name"]] = self.random.uniform(0, 255, port["shape"]).astype("f4")
                peer.set_tensor(port["index"], feed[port["name"]])
            peer.invoke()
            (port,) = peer.get_output_details()
            actual = self.client.infer(name, tensors(**feed)).as_numpy(port["name"])
            expected = peer.get_tensor(port["index"])
            np.testing.assert_allclose(actual, expected, atol=1e-4, strict=True)

    def test_the_text_pipeline(self):
        self.start(MINILM)
        texts = ["my wifi is broken", "", "Crème brûlée à São Paulo, 東京", "word " * 300]
        result = self.client.infer(MINILM.name, tensors(texts=np.array(texts, "O")))
        actual = result.as_numpy("vectors")
        np.testing.assert_allclose(actual, embeddings(texts), atol=1e-4, strict=True)

    def test_the_text_pipeline_bounds_its_work(self):
        self.start(MINILM)

        def embed(texts):
            result = self.client.infer(MINILM.name, tensors(texts=np.array(texts, "O")))
            return result.as_numpy("vectors")

        # The cut falls within a character.
        np.testing.assert_array_equal(embed(["東" * 20_000_000]), embed(["東" * 300]))
        with self.assertRaisesRegex(InferenceServerException, "past the limit of 256"):
            embed([""] * 257)

    def test_every_datatype_raw_and_typed(self):
        arrays = extremes()
        models = {dtype: self.identity(dtype) for dtype in arrays}
        self.start(*models.values())
        stub = self.stub()
        for dtype, array in arrays.items():
            name = models[dtype].stem
            for x in [array, array[:0]]:
                results = [self.client.infer(name, tensors(x=x))]
                if dtype in TYPED_FIELDS:
                    request = service_pb2.ModelInferRequest(model_name=name)
                    request.inputs.add(
                        name="x",
                        datatype=np_to_triton_dtype(x.dtype),
                        shape=x.shape,
                        contents={TYPED_FIELDS[dtype]: x.tolist()},
                    )
                    results.append(triton.InferResult(stub.ModelInfer(request)))
                for result in results:
                    np.testing.assert_array_equal(result.as_numpy("y"), x, name, strict=True)

    def test_parameters_that_change_nothing(self):
        self.start(self.model("count"))
        request = service_pb2.ModelInferRequest(
            model_name="count",
            parameters={
                "triton_enable_empty_final_response": {"bool_param": False},
                "sequence_id": {"int64_param": 0},
                "priority": {"uint64_param": 0},
                "timeout": {"int64_param": 0},
                "my_own": {"double_param": 0.5},
            },
            raw_input_contents=[np.int64(4).tobytes(), bytes(8)],
        )
        for name, shape in [("steps", []), ("x", [1])]:
            size = {"binary_data_size": {"int64_param": 8}}
            request.inputs.add(name=name, datatype="INT64", shape=shape, parameters=size)
        request.outputs.add(name="y", parameters={"binary_data": {"bool_param": True}})
        self.assertEqual(
            triton.InferResult(self.stub().ModelInfer(request)).as_numpy("y"), counted(4)
        )

    def test_classification(self):
        self.start(self.model("same", "(float[n, k] x) => (float[n, k] y) { y = Identity(x) }"))
        x = np.array([[1.1, 3.3, np.nan, 3.3], [-1, -np.inf, 0.5, 2]], "f4")

        def best(count):
            outputs = [triton.InferRequestedOutput("y", class_count=count)]
            return self.client.infer("same", tensors(x=x), outputs=outputs).as_numpy("y").tolist()

        self.assertEqual(best(2), [[b"3.3:1", b"3.3:3"], [b"2:3", b"0.5:2"]])
        self.assertEqual(best(9)[0], [b"3.3:1", b"3.3:3", b"1.1:0", b"nan:2"])

    def test_precision(self):
        weights = ", ".join(map(str, self.random.normal(size=64 * 64)))
        text = f"""(float[n, 64] x) => (float[n, 64] y) <float[64, 64] w = {{{weights}}}> {{
            y = MatMul(x, w)
        }}"""
        path = self.model("dense", text)
        x = self.random.normal(size=(8, 64)).astype("f4")
        (expected,) = onnxruntime.InferenceSession(path).run(None, {"x": x})
        self.start("--precision", "16", path)
        error = np.abs(self.client.infer("dense", tensors(x=x)).as_numpy("y") - expected).max()
        self.assertLess(error, 0.01)
        if not SANITIZED:  # Those builds may lack the kernels.
            self.assertGreater(error, 1e-4)


class RefusalTest(TritonTest):
    def test_bad_requests(self):
        self.start(self.model("math"), self.model("spread"), MINILM)
        stub = self.stub()
        x = {"name": "x", "datatype": "FP32", "shape": [1, 4]}
        rows = {"name": "rows", "datatype": "INT64", "shape": [1]}
        good = {
            "model_name": "math",
            "inputs": [x, rows],
            "raw_input_contents": [bytes(16), bytes(8)],
        }

        def only(tensor, *raw, **changes):
            return {"inputs": [tensor | changes], "raw_input_contents": raw}

        def text(raw):
            texts = {"name": "texts", "datatype": "BYTES", "shape": [1]}
            return only(texts, raw) | {"model_name": MINILM.name}

        too_much = {
            "model_name": "spread",
            "inputs": [x | {"datatype": "UINT8", "shape": [1]}, rows | {"name": "size"}],
            "raw_input_contents": [b"a", np.int64(257 << 20).tobytes()],
        }
        option = {"parameters": {"shared_memory_region": {"string_param": "mine"}}}
        cases = {
            "NOT_FOUND": [
                ({"model_name": "other"}, "no model 'other'"),
                ({"model_name": "é" * 100000}, "no model 'éé"),
                ({"model_version": "2"}, "no version '2'"),
            ],
            "INVALID_ARGUMENT": [
                (only(x, bytes(16)), "'rows' is missing"),
                (only(x, bytes(16), name="z"), "no input 'z'"),
                (only(x, bytes(16), datatype="FLOAT"), "input 'x': there is no datatype 'FLOAT'"),
                (only(x, bytes(16), datatype="INT32"), "input 'x': expected float32"),
                (only(x, bytes(16), shape=[2, 2]), "input 'x': expected"),
                (only(x, bytes(16), shape=[-1, 4]), "negative"),
                (only(x, bytes(16), shape=[1 << 20, 4]), "4 elements do not fill"),
                (only(x, bytes(16), shape=[1 << 62, 4]), "past the limit"),
                (only(x, bytes(15)), "15 bytes"),
                (only(x), "0 elements do not fill"),
                (only(x, b"\0\1\2\0", datatype="BOOL"), "0 or 1"),
                (only(x, datatype="FP16"), "needs raw"),
                (only(x, datatype="INT8", contents={"int_contents": [128]}), "128 is out"),
                (only(x, bytes(16), contents={"fp32_contents": [0] * 4}), "both"),
                (only(x, bytes(16), bytes(16)), "2 raw contents"),
                ({"inputs": [x, x], "raw_input_contents": [bytes(16)] * 2}, "given twice"),
                ({"raw_input_contents": [bytes(16), np.int64(5).tobytes()]}, "index 5"),
                ({"outputs": [{"name": "z"}]}, "no output 'z'"),
                ({"outputs": [{"name": "tanh"}] * 2}, "twice"),
                ({"parameters": {"priority": {"int64_param": -1}}}, "'priority' must be"),
                ({"parameters": {"timeout": {"string_param": "1"}}}, "'timeout' must be"),
                ({"parameters": {"sequence_id": {"double_param": 1}}}, "'sequence_id' must be"),
                ({"parameters": {"sequence_end": {"bool_param": True}}}, "need a sequence_id"),
                (text(b"\1\0"), "element 0 is cut short"),
                (text(b"\xff\xff\xff\xffabc"), "element 0 is cut short"),
                (text(b"\1\0\0\0\xff"), "UTF-8"),
            ],
            "UNIMPLEMENTED": [
                ({"inputs": [x | option, rows]}, "'shared_memory_region'"),
                ({"outputs": [{"name": "tanh"} | option]}, "'shared_memory_region'"),
            ],
            "RESOURCE_EXHAUSTED": [(too_much, "output 'y'")],
        }
        for code, requests in cases.items():
            for changes, message in requests:
                with self.subTest(message):
                    with self.assertRaises(grpc.RpcError) as refusal:
                        stub.ModelInfer(service_pb2.ModelInferRequest(**good | changes), PATIENCE)
                    self.assertEqual(refusal.exception.code().name, code)
                    self.assertIn(message, refusal.exception.details())
        with (
            grpc.insecure_channel(self.address) as channel,
            self.assertRaisesRegex(grpc.RpcError, "not a valid"),
        ):
            channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")(b"\xff" * 9)
        self.assertEqual(len(stub.ModelInfer(service_pb2.ModelInferRequest(**good)).outputs), 2)

    def test_many_small_fields_are_refused_before_they_are_parsed(self):
        self.start(self.identity("O"))
        channel = self.enterContext(grpc.insecure_channel(self.address))
        infer = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")

        def field(number, contents=b""):
            size_and_contents = BytesValue(value=contents).SerializeToString()[1:] or b"\0"
            return bytes([number << 3 | 2]) + size_and_contents

        many, too_many = 5 << 20, "more than 65536 fields"
        peak = self.status("VmHWM")
        for request, message in [
            *((field(number) * many, too_many) for number in [4, 5, 6, 7, 15]),
            (field(5, field(4) * many), too_many),
            (field(5, field(3, bytes(many))), too_many),
            (field(5, field(5, field(8) * many)), "send raw contents"),
            (b"\x7b" + field(1) * many + b"\x7c", "not a valid"),  # A group.
            (field(5, field(5, field(8) * many)[:9]) + field(8) * many, "not a valid"),
        ]:
            with self.assertRaisesRegex(grpc.RpcError, message):
                infer(request, PATIENCE)
        if not SANITIZED:
            self.assertLess(self.status("VmHWM") - peak, 100 << 10)
        request = service_pb2.ModelInferRequest(model_name="same_string")
        contents = {"bytes_contents": [b"a"] * 70000}
        request.inputs.add(name="x", datatype="BYTES", shape=[70000], contents=contents)
        self.assertEqual(self.stub().ModelInfer(request).outputs[0].shape, [70000])

    def test_an_error_that_is_not_utf8_fits_in_a_header(self):
        name = "n" * 3000
        path = self.model("odd", f"(float[1] {name}) => (float[1] y) {{ y = Neg({name}) }}")
        path.write_bytes(path.read_bytes().replace(name.encode(), b"\xff" * len(name)))
        self.start(path)
        with self.assertRaises(InferenceServerException) as refusal:
            self.client.infer("odd", [])
        self.assertEqual(code_of(refusal.exception), "INVALID_ARGUMENT")

    @unittest.skipIf(SANITIZED, "a sanitizer has its own allocator")
    def test_running_out_of_memory_for_a_response(self):
        self.start("--threads", "1", self.model("spread"))

        def spread(size):
            inputs = tensors(x=np.ones(1, "u1"), size=np.array([size]))
            return self.client.infer("spread", inputs, client_timeout=PATIENCE).as_numpy("y")

        spread(1)
        size = 200 << 20
        room = (self.status("VmData") << 10) + size * 7 // 4  # For the result, and not its copy.
        resource.prlimit(self.server.pid, resource.RLIMIT_DATA, (room, room))
        with self.assertRaises(InferenceServerException) as refusal:
            spread(size)
        self.assertEqual(code_of(refusal.exception), "RESOURCE_EXHAUSTED")
        self.assertEqual(spread(3).tolist(), [1, 1, 1])
        self.assertEqual(self.stop()["succeeded"], 3)

    def test_bad_command_lines(self):
        model = self.model("math")
        self.start(model)
        for arguments, status, message in [
            ([], 2, "usage"),
            (["--max_requests", "0", model], 2, "at least 1"),
            (["--http_port", "65536", model], 2, "--http_port"),
            (["--http_timeout", "0s", model], 2, "--http_timeout"),
            (["--sequence_timeout", "0s", model], 2, "--sequence_timeout"),
            (["--precision", "4", model], 2, "--precision"),
            (
                ["--http_port", self.http_address.split(":")[1], model],
                1,
                f"cannot listen on {self.http_address}",
            ),
            ([self.folder / "absent.onnx"], 1, "absent.onnx"),
            ([self.folder], 1, "no tokenizer.json"),
            ([model, model], 1, "two models are named 'math'"),
            (["--port", self.address.split(":")[1], model], 1, f"cannot listen on {self.address}"),
        ]:
            command = [SERVE, "--port", "0", *arguments]
            ended = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
            self.assertEqual(ended.returncode, status)
            self.assertIn(message, ended.stderr)


class LifeTest(TritonTest):
    """The server has room for one request."""

    def occupy(self, client, steps, **options):
        """Makes two calls. When one is refused, the other is surely running."""
        ends = queue.Queue()
        calls = [
            client.async_infer(
                "count", counting(steps), lambda result, error: ends.put(error or result), **options
            )
            for _ in range(2)
        ]
        self.assertEqual(code_of(ends.get(timeout=PATIENCE)), "RESOURCE_EXHAUSTED")
        return calls, ends

    def wait_for_room(self):
        limit = time.monotonic() + PATIENCE
        while True:
            try:
                return self.client.infer("count", counting(1))
            except InferenceServerException as error:
                self.assertEqual(code_of(error), "RESOURCE_EXHAUSTED")
                self.assertLess(time.monotonic(), limit)

    def test_a_run_ends_with_its_call(self):
        self.start("--max_requests", "1", self.model("count"))
        calls, _ = self.occupy(self.client, FOREVER)
        for call in calls:
            call.cancel()
        self.wait_for_room()

        with self.connect() as leaving:
            self.occupy(leaving, FOREVER)
        self.wait_for_room()

        _, ends = self.occupy(self.client, FOREVER, client_timeout=1)
        self.assertEqual(code_of(ends.get(timeout=PATIENCE)), "DEADLINE_EXCEEDED")
        self.wait_for_room()
        runs = self.stop()
        self.assertEqual((runs["succeeded"], runs["cancelled"] + runs["expired"]), (3, 3))

    def test_sigterm_lets_calls_finish_and_takes_no_more(self):
        self.start("--max_requests", "1", self.model("count"))
        began = time.monotonic()
        self.client.infer("count", counting(50000))
        steps = int(50000 * 2 / (time.monotonic() - began))  # For about two seconds.
        _, ends = self.occupy(self.client, steps)
        self.server.terminate()
        with self.assertRaises(InferenceServerException) as refusal:
            while self.client.is_server_ready(client_timeout=PATIENCE):
                self.assertTrue(ends.empty())
        self.assertIn(code_of(refusal.exception), ["UNAVAILABLE", "CANCELLED"])
        np.testing.assert_array_equal(ends.get(timeout=PATIENCE).as_numpy("y"), counted(steps))
        self.assertEqual(self.stop()["succeeded"], 2)

    def test_sigterm_cancels_calls_that_outlast_the_grace(self):
        self.start("--max_requests", "1", "--grace", "100ms", self.model("count"))
        _, ends = self.occupy(self.client, FOREVER)
        self.assertEqual(self.stop()["cancelled"], 1)
        self.assertIn(code_of(ends.get(timeout=PATIENCE)), ["UNAVAILABLE", "CANCELLED"])


class LoadTest(TritonTest):
    CLIENTS = 64

    def visit(self, seed):
        """One client's calls, of which no two have the same answer, and how they ended."""
        random = np.random.default_rng(seed)
        ends = collections.Counter()
        with self.connect() as client:
            for timeout in [PATIENCE, *random.choice([0.002, 0.02, 0.1, PATIENCE], 7)]:
                if random.random() < (0.02 if SANITIZED else 0.25):
                    rows = random.integers(len(self.texts), size=random.integers(1, 3))
                    model, inputs = MINILM.name, tensors(texts=self.texts[rows])
                    output, expected = "vectors", self.vectors[rows]
                else:
                    steps, x = random.integers(50), random.integers(1 << 40, size=4096)
                    model, inputs = "count", counting(steps, x)
                    output, expected = "y", counted(steps, x)
                try:
                    result = client.infer(model, inputs, client_timeout=timeout)
                    np.testing.assert_allclose(result.as_numpy(output), expected, 0, 1e-4)
                    ends["answered"] += 1
                except InferenceServerException as error:
                    self.assertEqual(code_of(error), "DEADLINE_EXCEEDED")
                    self.assertLess(timeout, PATIENCE, "an answer was lost")
                    ends["late"] += 1
            # It hangs up on a run that only this can end, and that reads the request's memory.
            client.async_infer("count", counting(FOREVER, np.arange(4096)), lambda **_: None)
            time.sleep(0.01)
        return ends

    def test_many_impatient_clients(self):
        lines = (ROOT / "examples" / "search" / "sample.txt").read_text().splitlines()
        self.texts = np.array([" ".join(line.split()[:6]) for line in lines if line][:12], "O")
        self.vectors = embeddings(self.texts)
        self.start("--threads", "2", self.model("count"), MINILM)
        ends, kilobytes, threads = collections.Counter(), [], []
        with ThreadPoolExecutor(self.CLIENTS) as pool:
            for wave in range(2 if SANITIZED else 12):
                seeds = range(wave * self.CLIENTS, (wave + 1) * self.CLIENTS)
                for visit in pool.map(self.visit, seeds):
                    ends += visit
                    threads.append(self.status("Threads"))
                kilobytes.append(self.status("VmRSS"))
        runs = self.stop()
        self.assertGreater(ends["late"], 0)
        self.assertGreater(runs["cancelled"], 0)
        self.assertGreater(runs["expired"], 0)
        self.assertGreaterEqual(runs["succeeded"], ends["answered"])
        self.assertEqual(runs["failed"], 0)
        self.assertLess(max(threads), self.CLIENTS)
        if SANITIZED:  # Freed memory is held back, and leaks are reported at the exit.
            return
        # Caches and the allocator settle by a few MiB. Between these waves, the requests that were
        # hung up on hold 12 MiB, and the others six times that.
        growth = np.median(kilobytes[-3:]) - np.median(kilobytes[3:6])
        self.assertLess(growth, 10 << 10, kilobytes)
