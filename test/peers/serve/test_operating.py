"""What an operator uses: reloading, and the metrics page."""

import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from test_fixture import MINILM
from test_generate import write_gguf
from test_support import FOREVER, json_counting
from test_triton_support import TritonTest, counting, http_tensors, tensors
from tritonclient.utils import InferenceServerException

ZERO = np.zeros(1, "f4")


class ReloadTest(TritonTest):
    def adding(self, number, name="x"):
        return self.model(
            "add",
            f"(float[1] {name}) => (float[1] y) <float k = {{{number}}}> {{ y = Add({name}, k) }}",
        )

    def reload(self, outcome):
        self.server.send_signal(signal.SIGHUP)
        return self.printed(outcome)

    def added(self, **marks):
        return self.client.infer("add", tensors(x=ZERO), **marks).as_numpy("y").item()

    def test_no_request_is_lost(self):
        self.start(self.adding(0))
        is_over = threading.Event()
        body = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1], "data": [0]}]}

        def over_http():
            return self.fetch("/v2/models/add/infer", body)[1]["outputs"][0]["data"][0]

        def visit(call):
            seen = [call()]
            while not is_over.is_set():
                seen.append(call())
            return seen

        with ThreadPoolExecutor(4) as pool:
            visits = pool.map(visit, [self.added, over_http] * 2)
            try:
                for version in range(1, 21):
                    self.adding(version)
                    self.reload("reloaded add")
                    self.assertEqual(self.added(), version)
            finally:
                is_over.set()
            visits = list(visits)
        for seen in visits:
            self.assertEqual(seen, sorted(seen))
        self.assertEqual(self.metric("requests_ended_total"), 20 + sum(map(len, visits)))

    def test_a_bad_file_leaves_the_old_model_and_a_sequence_keeps_its_own(self):
        path = self.adding(1)
        self.start(path)
        self.added(sequence_id=1, sequence_start=True)
        for spoil in [
            lambda: path.write_bytes(b"half a file"),
            path.unlink,
            lambda: self.adding(2, "other"),
        ]:
            spoil()
            self.assertIn("add.onnx", self.reload("kept the old add: "))
            self.assertEqual(self.added(), 1)
        self.adding(3)
        self.reload("reloaded add")
        self.assertEqual((self.added(), self.added(sequence_id=1)), (3, 1))
        self.assertEqual(
            [self.metric("reloads_total", outcome=o) for o in ("succeeded", "failed")], [1, 3]
        )

    def test_each_outcome_is_one_line(self):
        path = self.model("two\nlines", "(float[1] x) => (float[1] y) { y = Neg(x) }")
        self.start(path)
        path.unlink()
        self.assertIn(r"two\nlines.onnx", self.reload(r"kept the old two\nlines: "))


class MetricsTest(TritonTest):
    def check_with_promtool(self):
        page = self.fetch("/metrics")[1]
        checked = subprocess.run(["promtool", "check", "metrics"], input=page, capture_output=True)
        self.assertEqual(checked.returncode, 0, checked.stderr + checked.stdout)

    def test_the_page_counts_what_happened(self):
        self.start(self.model("count"), MINILM, write_gguf(self.folder / "words.gguf"))
        self.check_with_promtool()
        for _ in range(3):
            self.client.infer("count", counting(1))
        self.fetch("/v2/models/count/infer", json_counting(FOREVER, timeout=300_000))
        with self.assertRaises(InferenceServerException):
            self.client.infer("count", [])
        self.client.infer(MINILM.name, tensors(texts=np.array(["a", "b"], "O")))
        self.fetch("/v2/models/words/generate", {"text_input": "ab", "max_tokens": 4})
        self.check_with_promtool()
        for outcome, count in [("succeeded", 3), ("expired", 1), ("failed", 1), ("cancelled", 0)]:
            self.assertEqual(
                self.metric("requests_ended_total", model="count", outcome=outcome), count
            )
        for name, labels, value in [
            ("request_duration_seconds_count", {"model": "count"}, 4),
            ("request_duration_seconds_bucket", {"model": "count", "le": "+Inf"}, 4),
            ("queue_wait_seconds_count", {"model": "count"}, 4),
            ("batch_size_sum", {"model": MINILM.name}, 2),
            ("prompt_tokens_total", {}, 2),
            ("generated_tokens_total", {}, 4),
            ("time_to_first_token_seconds_count", {}, 1),
            ("time_between_tokens_seconds_count", {}, 3),
        ]:
            self.assertEqual(self.metric(name, **labels), value, name)
        self.assertGreater(self.metric("request_duration_seconds_sum", model="count"), 0.29)
        self.assertGreater(self.metric("model_memory_bytes", model=MINILM.name), 20e6)
        self.assertGreater(self.metric("engine_memory_bytes"), 20e6)

    def test_names_stay_text(self):
        files = ['a"} 1\nb\\', "<b>é 100%+?#", os.fsdecode(b"bad\xff")]
        self.start(
            *(self.model(name, "(float[1] x) => (float[1] y) { y = Neg(x) }") for name in files)
        )
        for name in [*files[:2], "bad\ufffd"]:
            self.assertEqual(self.http.get_model_metadata(name)["name"], name)
            self.assertEqual(self.client.get_model_config(name).config.name, name)
            self.assertEqual(
                self.http.infer(name, http_tensors(x=ZERO)).get_response()["model_name"], name
            )
            self.assertEqual(
                self.client.infer(name, tensors(x=ZERO)).get_response().model_name, name
            )
            self.assertEqual(self.metric("requests_ended_total", model=name), 2)
        self.check_with_promtool()
