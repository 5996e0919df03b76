import asyncio
import concurrent.futures
import dataclasses
import gc
import json
import math
import pickle
import tempfile
import threading
import unittest
import weakref
from pathlib import Path

import numpy as np
from support import counting, doubling, eventually, of_input, one_stage, vector

import troupe
from troupe.futures import Call, Future


def two_by_two():
    b = troupe.Builder()
    x, y = b.input("x", "float32", ["n"]), b.input("y", "float32", ["n"], default=[10])
    b.output("sum", x + y)
    b.output("difference", x - y)
    return b.finish()


def emitting():
    """Emits each item of x."""
    b = troupe.Builder()
    x = b.input("x")
    b.map(lambda item: b.emit("item", item), x, returns=[])
    b.output("count", b.stage(len, x))
    return b.finish()


class LoadTest(unittest.TestCase):
    def test_from_a_path_and_from_bytes(self):
        with tempfile.TemporaryDirectory() as folder:
            two_by_two().save(file := Path(folder, "model.troupe"))
            graphs = [troupe.load(s) for s in (file, str(file), bytearray(file.read_bytes()))]
            self.assertEqual(troupe.load(file, input_dims={"x": [1]}).inputs[0].type.shape, (1,))
        gc.collect()
        for graph in graphs:
            self.assertEqual(graph.inputs[1], ("y", ("float32", ("n",), None), True))
            self.assertEqual(graph.info.operators, {"Add": 1, "Sub": 1})
            self.assertEqual(troupe.prepare(graph)([1]), ([11], [-9]))

    def test_errors_name_their_cause(self):
        with self.assertRaisesRegex(FileNotFoundError, "absent.onnx"):
            troupe.load("absent.onnx")
        with self.assertRaisesRegex(troupe.InvalidArgumentError, "unknown format") as raised:
            troupe.load(b"not a model")
        copy = pickle.loads(pickle.dumps(raised.exception))
        self.assertEqual((copy.code, copy.args), ("INVALID_ARGUMENT", raised.exception.args))
        with self.assertRaisesRegex(TypeError, "there is no option 'precison'"):
            troupe.prepare(doubling(), precison=8)
        with self.assertRaisesRegex(TypeError, "precision: it must be 32, 16 or 8"):
            troupe.prepare(doubling(), precision=4)

    def test_precision_and_types_at_the_boundary(self):
        random = np.random.default_rng(1)
        weights, x = random.normal(size=(2, 256, 256)).astype(np.float32)
        graph = of_input(lambda _, x: x @ weights, "float32", ["n", 256])
        exact = troupe.prepare(graph)(x)
        error = np.abs(troupe.prepare(graph, precision=8)(x) - exact).max() / np.abs(exact).max()
        self.assertTrue(1e-5 < error < 0.05, error)

        halves = troupe.TensorType("uint8", quantization=troupe.Quantization([0.5], [1]))
        model = troupe.prepare(
            doubling(), input_types={"x": halves}, output_types={"y": np.float64}
        )
        self.assertEqual(model.inputs[0].type.quantization.scales, (0.5,))
        np.testing.assert_array_equal(model(np.array([4], np.uint8)), np.array([3.0]), strict=True)


class RunTest(unittest.TestCase):
    def test_ways_to_give_inputs_and_choose_outputs(self):
        model = troupe.prepare(two_by_two())
        both = {"sum": [5], "difference": [1]}
        self.assertEqual(model.run([[3], [2]]), both)
        self.assertEqual(model.run({"y": [2], "x": [3]}), both)
        self.assertEqual(model.run([[3], None], ["difference"]), {"difference": [-7]})
        self.assertEqual(model([3], y=[2]), ([5], [1]))
        mistakes = {
            "input 'x' is missing": lambda: model(),
            "there is no input 'z'; the graph takes 'x', 'y'": lambda: model(z=[1]),
            "too many inputs": lambda: model([1], [1], [1]),
            "too many inputs by position": lambda: model([1], x=[1]),
            "there is no output 'z'": lambda: model.run([[1]], ["z"]),
            "must be a list of names": lambda: model.run([[1]], iter(["sum"])),
            "a dict by name or a list by position": lambda: model.run(vector(1)),
        }
        for message, mistake in mistakes.items():
            self.assertRaisesRegex((ValueError, TypeError), message, mistake)

    def test_a_run_leaves_the_gil_to_other_threads_and_ends_at_its_timeout(self):
        with troupe.Engine(threads=2) as engine, concurrent.futures.ThreadPoolExecutor() as pool:
            model = troupe.prepare(counting(), engine=engine)
            endless = [pool.submit(model, math.inf) for _ in range(2)]
            self.assertTrue(eventually(lambda: model.metrics().running == 2))
            self.assertRaises(TimeoutError, model.run, [math.inf], timeout=0.01)
            engine.close()
            for each in endless:
                self.assertIsInstance(each.exception(), troupe.CancelledError)
        self.assertRaisesRegex(troupe.Error, "engine", model, 1)

    def test_a_single_threaded_run_stays_on_its_thread(self):
        def tag(_):
            threading.Event().wait(0.005)
            return threading.get_ident()

        graph = of_input(lambda b, x: b.map(lambda i: b.stage(tag, i), x, returns=object))
        model = troupe.prepare(graph, engine=troupe.Engine(threads=2))
        alone = model.run([range(8)], single_threaded=True)["y"]
        self.assertEqual(set(alone), {threading.get_ident()})
        self.assertTrue(eventually(lambda: len(set(model(range(8)))) > 1))

    def test_a_stream_carries_state(self):
        b = troupe.Builder()
        total, seen = b.state("total", [0.0]), b.state("seen", list)
        x = b.input("x", "float32", [1])
        b.update(total, new_total := total + x)
        b.update(seen, new_seen := b.stage(lambda seen, x: [*seen, x.item()], seen, x))
        b.output("total", new_total)
        b.output("seen", new_seen)
        with troupe.prepare(b.finish()).stream(max_requests=2) as stream:
            futures = [stream.submit([[i]]) for i in range(20)]
            self.assertEqual(futures[-1].result(), {"total": [190], "seen": list(range(20))})
            stream.reset()
            self.assertEqual(stream([7]), ([7], [7]))
        self.assertRaisesRegex(troupe.Error, "closed", stream, [1])

    def test_replacing_a_graph_leaves_streams_on_theirs(self):
        model = troupe.prepare(one_stage(lambda x: x + 1))
        stream = model.stream()
        model.replace(one_stage(lambda x: x + 2))
        gc.collect()
        self.assertEqual((model(0), stream(0)), (2, 1))

    def test_metrics_and_traces(self):
        model, trace = troupe.prepare(doubling(), engine=troupe.Engine()), troupe.Trace()
        before = model.metrics()
        for _ in range(3):
            model.run([[1]], trace=trace)
        self.assertRaises(ValueError, model)
        for metrics in (model.engine.metrics(), pickle.loads(pickle.dumps(model.metrics()))):
            self.assertEqual((metrics.succeeded, metrics.failed), (3, 1))
            latency = metrics.latency.since(before.latency)
            self.assertEqual((latency.count, sum(latency.counts)), (3, 3))
            self.assertTrue(0 < latency.quantile(0.5) <= latency.bounds[-1] and latency.sum > 0)
        self.assertEqual([(total.op, total.firings) for total in trace.totals()], [("Mul", 3)])
        self.assertIn("traceEvents", json.loads(trace.to_json()))
        self.assertGreaterEqual(trace.speedup_bound(2), 1)


class FutureTest(unittest.TestCase):
    def test_more_than_admission_holds_wait_unless_told_not_to(self):
        model = troupe.prepare(doubling(), max_requests=2)
        futures = [model.submit([[i]]) for i in range(100)]
        results = {f.result()["y"].item() for f in concurrent.futures.as_completed(futures)}
        self.assertEqual(results, set(range(0, 200, 2)))

        endless = troupe.prepare(counting(), max_requests=1)
        first = endless.submit([math.inf])
        refused = endless.submit([1], when_full="refuse")
        self.assertIsInstance(refused.exception(), troupe.ResourceExhaustedError)
        self.assertRaises(TimeoutError, first.result, 0.001)
        self.assertTrue(first.cancel())
        self.assertEqual(concurrent.futures.wait([first], 30).done, {first})
        self.assertTrue(eventually(lambda: endless.metrics().cancelled == 1))

    def test_a_result_that_cannot_be_made_fails_the_future(self):
        model = troupe.prepare(doubling())
        future = Future(Call(model, model._native, [[1]], (), {}), lambda outputs: outputs[1])
        self.assertIsInstance(future.exception(30), IndexError)

    def test_a_prompt_can_be_an_output_and_a_stages_argument(self):
        b = troupe.Builder()
        prompt = b.stage(lambda x: x, b.input("x"), returns=troupe.Prompt)
        b.output("output", prompt)
        b.output("argument", b.stage(lambda x: x, prompt))
        model = troupe.prepare(b.finish())
        plain = troupe.Prompt()
        values = "a", (1, 2), True, vector(3), 4, 0.5, 6, 0.25, 7, (8,), ("b",), False, print
        full = troupe.Prompt(**dict(zip(dataclasses.asdict(plain), values, strict=True)))
        for given in (plain, full):
            self.assertEqual(model.submit([given]).result(30), {"output": given, "argument": given})

    def test_a_request_keeps_its_engine_and_stages_alive(self):
        go = threading.Event()
        future = troupe.prepare(one_stage(go.wait), engine=troupe.Engine()).submit([30])
        gc.collect()
        go.set()
        self.assertEqual(future.result(), {"y": True})

    def test_a_stage_may_wait_for_a_request_on_one_thread(self):
        engine = troupe.Engine(threads=1)
        inner = troupe.prepare(doubling(), engine=engine)
        graph = one_stage(lambda x: inner(inner.submit([x]).result()["y"]))
        outer = troupe.prepare(graph, engine=engine)
        self.assertEqual((outer([1]), outer.submit([[2]]).result()), ([4], {"y": [8]}))

    def test_an_object_that_runs_its_own_methods_is_collected(self):
        class Service:
            def __init__(self):
                self.model = troupe.prepare(one_stage(self.step), engine=troupe.Engine())

            def step(self, x):
                return x

        service = Service()
        self.assertEqual(service.model.submit([1]).result(), {"y": 1})
        watch = weakref.ref(service)
        del service
        self.assertTrue(eventually(lambda: gc.collect() >= 0 and watch() is None))

    def test_partial_results(self):
        model = troupe.prepare(emitting())
        partials = model.partials(["abcde"], max_partials=1)
        self.assertEqual(list(partials), [("item", letter) for letter in "abcde"])
        self.assertEqual(partials.result(), {"count": 5})
        self.assertEqual(model.partials(["abcde"], max_partials=1).result(), {"count": 5})
        self.assertRaisesRegex(troupe.Error, "TypeError", list, model.partials([3]))

        next(model.partials([range(100)], max_partials=1))
        self.assertTrue(eventually(lambda: model.metrics().cancelled == 1))


class AsyncioTest(unittest.IsolatedAsyncioTestCase):
    async def test_await(self):
        model = troupe.prepare(counting(), max_requests=4)
        self.assertEqual(await model.submit([3]), {"y": 3})
        results = await asyncio.gather(*(model.submit([i]) for i in range(20)))
        self.assertEqual([result["y"] for result in results], list(range(20)))
        with self.assertRaisesRegex(ValueError, "missing"):
            await model.submit()

    async def test_cancelling_the_task_cancels_the_request(self):
        model = troupe.prepare(counting())
        for start in (model.submit, lambda x: anext(model.partials(x))):
            with self.assertRaises(TimeoutError):
                await asyncio.wait_for(start([math.inf]), 0.01)
        await asyncio.sleep(0)
        self.assertTrue(eventually(lambda: model.metrics().cancelled == 2))

    async def test_async_for(self):
        partials = troupe.prepare(emitting()).partials([range(50)], max_partials=2)
        self.assertEqual([partial.value async for partial in partials], list(range(50)))
