import concurrent.futures
import contextlib
import json
import math
import pickle
import queue
import tempfile
import unittest
from pathlib import Path

from support import (
    FLOAT,
    STRING,
    counting,
    eventually,
    map_type,
    node,
    onnx_model,
    output_of,
    start_script,
    tensor_type,
)

import troupe as onnxruntime
from troupe.capi.onnxruntime_pybind11_state import InvalidArgument, NoSuchFile

ROWS = tensor_type(FLOAT, ["batch", 2])
MODEL = onnx_model(
    [node("Neg", "x", "negated"), node("Shape", "x", "shape")],
    {"x": ROWS},
    "negated shape",
    alphabet="äbc",
)


def lists(arrays):
    return [array.tolist() for array in arrays]


def described(ports):
    return [(port.name, port.type, port.shape) for port in ports]


class SessionTest(unittest.TestCase):
    def setUp(self):
        self.enterContext(contextlib.chdir(self.enterContext(tempfile.TemporaryDirectory())))

    def test_what_programs_usually_call(self):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.execution_mode = onnxruntime.ExecutionMode.ORT_SEQUENTIAL
        options.intra_op_num_threads = 3
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        Path("model.onnx").write_bytes(MODEL)
        providers = [(onnxruntime.get_available_providers()[0], {"arena_extend_strategy": 1})]
        first = onnxruntime.InferenceSession("model.onnx", options, providers=providers)
        Path("model.onnx").unlink()

        for session in (first, pickle.loads(pickle.dumps(first))):
            self.assertEqual(session.executor.engine.threads, 3)
            session.get_inputs()[0].shape[0] = 1  # As programs do, to make an input.
            self.assertEqual(
                described(session.get_inputs()), [("x", "tensor(float)", ["batch", 2])]
            )
            self.assertEqual(described(session.get_outputs())[1], ("shape", "tensor(int64)", [2]))
            about = session.get_modelmeta()
            self.assertEqual(about.custom_metadata_map, {"alphabet": "äbc"})
            self.assertEqual((about.producer_name, about.version), ("the tests", 3))
            self.assertEqual(about.graph_name, "the graph")
            feed = {"x": [[1, 2]]}
            self.assertEqual(lists(session.run(None, feed)), [[[-1, -2]], [1, 2]])
            twice = session.run(["shape", "shape"], feed, onnxruntime.RunOptions())
            self.assertEqual(lists(twice), [[1, 2], [1, 2]])

    def test_dimensions_have_the_names_that_the_file_gives_them(self):
        inputs = {"x": ROWS, "y": tensor_type(FLOAT, ["batch", "y.width"])}
        model = onnx_model([node("Neg", "x", "a"), node("Neg", "y", "b")], inputs, "a b")
        session = onnxruntime.InferenceSession(model)
        for ports in session.get_inputs(), session.get_outputs():
            self.assertEqual([port.shape for port in ports], [["batch", 2], ["batch", "y.width"]])

    def test_options_and_ports_can_be_keys_and_be_printed(self):
        (port,) = onnxruntime.InferenceSession(MODEL).get_inputs()
        self.assertEqual(len({port, onnxruntime.SessionOptions(), onnxruntime.RunOptions()}), 3)
        self.assertEqual(str(port), "NodeArg(name='x', type='tensor(float)', shape=['batch', 2])")

    def test_the_exceptions_need_no_import_of_their_own(self):
        code = "import troupe; print(troupe.capi.onnxruntime_pybind11_state.Fail is troupe.Error)"
        self.assertEqual(output_of(start_script(code)), "True")

    def test_mistakes(self):
        self.assertRaises(NoSuchFile, onnxruntime.InferenceSession, "absent.onnx")
        for providers in ["CUDAExecutionProvider"], "CUDAExecutionProvider":
            with self.assertWarnsRegex(UserWarning, "CUDAExecutionProvider is not") as warned:
                session = onnxruntime.InferenceSession(MODEL, providers=providers)
            self.assertEqual(warned.filename, __file__)
        self.assertEqual(session.get_providers(), ["CPUExecutionProvider"])
        self.assertRaisesRegex(InvalidArgument, "input 'x'", session.run, None, {"x": [1]})

    def test_maps_and_sequences(self):
        model = onnx_model(
            [
                node("ai.onnx.ml.DictVectorizer", "counts", "row", string_vocabulary=["a", "b"]),
                node("ai.onnx.ml.ZipMap", "row", "zipped", classlabels_int64s=[7, 9]),
                node("Identity", "zipped", "scores"),
                node("SequenceConstruct", "x row", "both"),
            ],
            {"counts": map_type(STRING, FLOAT), "x": ROWS},
            "both scores",
        )
        session = pickle.loads(pickle.dumps(onnxruntime.InferenceSession(model)))
        self.assertEqual(
            [(each.name, each.type) for each in session.get_inputs() + session.get_outputs()],
            [
                ("counts", "map(string,tensor(float))"),
                ("x", "tensor(float)"),
                ("both", "seq(tensor(float))"),
                ("scores", "seq(map(int64,tensor(float)))"),
            ],
        )
        feed = {"counts": {"b": 0.5}, "x": [[1, 2]]}
        both, scores = session.run(None, feed)
        self.assertEqual((lists(both), scores), ([[[1, 2]], [[0, 0.5]]], [{7: 0, 9: 0.5}]))
        self.assertEqual(session.run(["scores"], feed), [scores])
        two_rows = {**feed, "counts": [{}, {}]}
        self.assertRaisesRegex(TypeError, "'counts': expected a dict", session.run, None, two_rows)

    def test_callers_run_at_once_with_one_thread_each_and_can_be_terminated(self):
        counting().save("model.troupe")
        session = onnxruntime.InferenceSession(
            "model.troupe", onnxruntime.SessionOptions(intra_op_num_threads=1)
        )
        self.assertEqual(session.executor.engine.threads, onnxruntime.Engine(threads=0).threads)
        options = onnxruntime.RunOptions()
        with concurrent.futures.ThreadPoolExecutor() as pool:
            endless = pool.submit(session.run, None, {"x": math.inf}, options)
            eventually(lambda: session.executor.metrics().running)
            options.terminate = True
            self.assertIsInstance(endless.exception(30), onnxruntime.CancelledError)

    def test_terminate_cancels_run_async(self):
        counting().save("model.troupe")
        session = onnxruntime.InferenceSession("model.troupe")
        options, calls = onnxruntime.RunOptions(), queue.SimpleQueue()

        def start(count):
            session.run_async(None, {"x": count}, lambda *call: calls.put(call), None, options)

        start(math.inf)
        options.terminate = True
        self.assertRegex(calls.get(timeout=30)[2], "cancel")
        start(1)
        self.assertEqual(calls.get(timeout=30), ([], None, "RunOptions.terminate is set"))
        options.terminate = False
        start(1)
        self.assertEqual(calls.get(timeout=30), ([1], None, ""))
        self.assertEqual(repr(pickle.loads(pickle.dumps(options))), repr(onnxruntime.RunOptions()))

    def test_run_async_and_profiling(self):
        session = onnxruntime.InferenceSession(
            MODEL, onnxruntime.SessionOptions(enable_profiling=True)
        )
        calls = queue.SimpleQueue()
        session.run_async(["negated"], {"x": [[1, 2]]}, lambda *call: calls.put(call), "mine")
        outputs, user_data, error = calls.get(timeout=30)
        self.assertEqual((lists(outputs), user_data, error), ([[[-1, -2]]], "mine", ""))
        session.run_async(None, {}, lambda *call: calls.put(call), None)
        self.assertEqual(calls.get(timeout=30), ([], None, "input 'x' is missing"))
        events = json.loads(Path(session.end_profiling()).read_text())["traceEvents"]
        self.assertIn("negated", [event["name"] for event in events])
