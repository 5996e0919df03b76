"""Triton's extensions for order and time: sequences, gRPC streams, priority and timeout."""

import queue
from functools import partial

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from test_support import FOREVER, PATIENCE, counted, json_counting
from test_triton_support import TritonTest, code_of, counting, http_tensors, tensors
from tritonclient.utils import InferenceServerException


def running_sum(path):
    """Writes a TFLite model whose output `y` is the sum of its inputs `x` so far."""
    model = schema.ModelT(version=3)
    model.buffers = [
        schema.BufferT(),
        *(schema.BufferT(data=np.array([v], "f4").view("u1")) for v in (1, 0)),
    ]
    rnn = schema.BuiltinOperator.RNN
    model.operatorCodes = [schema.OperatorCodeT(deprecatedBuiltinCode=rnn, builtinCode=rnn)]
    graph = schema.SubGraphT(inputs=[0], outputs=[4])
    graph.tensors = [
        schema.TensorT(name="x", shape=[1, 1]),
        schema.TensorT(name="one", shape=[1, 1], buffer=1),
        schema.TensorT(name="zero", shape=[1], buffer=2),
        schema.TensorT(name="sum", shape=[1, 1], isVariable=True),
        schema.TensorT(name="y", shape=[1, 1]),
    ]
    options = {
        "builtinOptionsType": schema.BuiltinOptions.RNNOptions,
        "builtinOptions": schema.RNNOptionsT(),
    }
    graph.operators = [schema.OperatorT(inputs=[0, 1, 1, 2, 3], outputs=[4], **options)]
    model.subgraphs = [graph]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())
    return path


class SequenceTest(TritonTest):
    def start(self, *options):
        super().start(*options, running_sum(self.folder / "sum.tflite"))

    def add(self, value, sequence=0, start=False, end=False, over_http=False, dtype="f4"):
        client, inputs = (self.http, http_tensors) if over_http else (self.client, tensors)
        marks = {"sequence_id": sequence, "sequence_start": start, "sequence_end": end}
        return (
            client.infer("sum", inputs(x=np.array([[value]], dtype)), **marks).as_numpy("y").item()
        )

    def test_each_sequence_has_its_own_state_over_both_transports(self):
        self.start()
        sums = dict.fromkeys([7, "7", (1 << 63) - 1, 'a "long"\nname'], 0)
        for step in range(6):
            for i, sequence in enumerate(sums):
                sums[sequence] += step + i
                actual = self.add(step + i, sequence, step == 0, step == 5, over_http=step % 2)
                self.assertEqual(actual, sums[sequence])
            self.assertEqual(self.add(3), 3)
        with self.assertRaisesRegex(InferenceServerException, "sequence 7 has ended"):
            self.add(1, 7)
        self.assertEqual(self.metric("sequences"), 0)

    def test_starting_again_and_refused_requests(self):
        self.start()
        self.add(5, 1, start=True)
        self.assertEqual(self.add(2, 1, start=True), 2)
        for end in [False, True]:
            with self.assertRaisesRegex(InferenceServerException, "expected float32"):
                self.add(1, 1, end=end, dtype="i4")
        self.assertEqual(self.add(1, 1, end=True), 3)
        self.assertEqual(self.add(4, 1, start=True, end=True), 4)
        self.assertEqual(self.metric("sequences"), 0)

    def test_a_refused_start_takes_no_place(self):
        self.start("--max_sequences", "1")
        with self.assertRaisesRegex(InferenceServerException, "expected float32"):
            self.add(1, 1, start=True, dtype="i4")
        with self.assertRaisesRegex(InferenceServerException, "not begun"):
            self.add(1, 1)
        self.assertEqual(self.add(2, 2, start=True), 2)

    def test_sequences_are_bounded_in_number_and_in_idle_time(self):
        self.start("--max_sequences", "2", "--sequence_timeout", "2s")
        self.add(1, "idle", start=True)
        total = self.add(1, "busy", start=True)
        with self.assertRaises(InferenceServerException) as refusal:
            self.add(1, "third", start=True)
        self.assertEqual(code_of(refusal.exception), "RESOURCE_EXHAUSTED")
        while self.metric("sequences") == 2:
            total += 1
            self.assertEqual(self.add(1, "busy"), total)
        self.assertEqual(self.add(1, "busy"), total + 1)
        self.assertEqual(self.add(1, "third", start=True), 1)
        with self.assertRaisesRegex(InferenceServerException, "idle for too long"):
            self.add(1, "idle")

    def test_many_requests_at_once_on_one_stream(self):
        self.start()
        ends = queue.Queue()
        self.client.start_stream(lambda result, error: ends.put(error or result))
        count = 1500
        for i in range(count):
            marks = {
                "sequence_id": 1 + i % 3,
                "sequence_start": i < 3,
                "sequence_end": i >= count - 3,
            }
            self.client.async_stream_infer("sum", tensors(x=np.array([[i]], "f4")), **marks)
        self.client.stop_stream()
        sums = [ends.get(timeout=PATIENCE).as_numpy("y").item() for _ in range(count)]
        self.assertEqual(sums, np.arange(count).reshape(-1, 3).cumsum(0).ravel().tolist())


class StreamTest(TritonTest):
    def start(self):
        super().start("--threads", "2", self.model("count"))
        self.ends = queue.Queue()
        self.client.start_stream(lambda result, error: self.ends.put(error or result))

    def test_responses_keep_their_order_and_errors_leave_it_open(self):
        self.start()
        self.client.async_stream_infer("count", counting(FOREVER), timeout=200_000)
        self.client.async_stream_infer("count", counting(4), request_id="quick")
        self.client.async_stream_infer("other", counting(1))
        self.client.async_stream_infer("count", counting(5), enable_empty_final_response=True)
        late, quick, absent, last = (self.ends.get(timeout=PATIENCE) for _ in range(4))
        self.assertIn("deadline", late.message())
        self.assertEqual((quick.get_response().id, quick.as_numpy("y")), ("quick", counted(4)))
        self.assertIn("no model 'other'", absent.message())
        self.assertEqual(last.as_numpy("y"), counted(5))
        self.assertTrue(last.get_response().parameters["triton_final_response"].bool_param)

    def test_it_holds_its_client_back_and_its_end_cancels_its_runs(self):
        self.start()
        for _ in range(100):
            self.client.async_stream_infer("count", counting(FOREVER, np.arange(1000)))
        self.await_metric(64, "requests")
        self.client.stop_stream(cancel_requests=True)
        self.await_metric(0, "requests")
        self.assertEqual(self.stop()["cancelled"], 64)


class PolicyTest(TritonTest):
    def test_lower_levels_of_priority_go_first(self):
        self.start("--threads", "1", self.model("count"))
        blocker = self.client.async_infer("count", counting(FOREVER), lambda **_: None, priority=1)
        self.await_metric(1, "requests", state="running")
        ends = queue.Queue()

        def note(level, result, error):
            ends.put(error or level)

        for level in [(1 << 64) - 1, 6, 0, 4, 2]:
            self.client.async_infer("count", counting(100000), partial(note, level), priority=level)
        self.await_metric(5, "requests", state="queued")
        blocker.cancel()
        self.assertEqual(
            [ends.get(timeout=PATIENCE) for _ in range(5)], [2, 4, 0, 6, (1 << 64) - 1]
        )

    def test_timeout_is_in_microseconds(self):
        self.start(self.model("count"))
        with self.assertRaises(InferenceServerException) as late:
            self.client.infer("count", counting(FOREVER), timeout=100_000)
        self.assertEqual(code_of(late.exception), "DEADLINE_EXCEEDED")
        self.assertGreaterEqual(self.metric("request_duration_seconds_sum"), 0.09)
        for steps, timeout, code in [(FOREVER, 1000, 504), (3, 0, 200), (3, (1 << 64) - 1, 200)]:
            self.assertEqual(
                self.fetch("/v2/models/count/infer", json_counting(steps, timeout=timeout))[0], code
            )
