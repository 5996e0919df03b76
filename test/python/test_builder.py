import itertools
import operator
import pickle
import sys
import threading
import unittest

import numpy as np
from support import counting, doubling, eventually, of_input, one_stage, vector

import troupe


def run(body, x, *kind):
    return troupe.prepare(of_input(body, *kind))(x)


class BuilderTest(unittest.TestCase):
    def test_operators_constants_and_attributes(self):
        def body(b, x):
            self.assertEqual(x.type, troupe.TensorType("float64", ("n",)))
            y = b.op("Cast", 1 - np.ones(3) * x / 2, to=np.float32)
            values, _ = b.op("TopK", b.op("Clamp", y, min=-1, max=0.25), [2])
            return b.op("Transpose", b.op("Reshape", values, [1, 2]), perm=(1, 0))

        self.assertEqual(run(body, [6, 1, 3], np.float64, ["n"]).tolist(), [[0.25], [-0.5]])

    def test_comparisons_are_operators(self):
        def compared(compare):
            return run(lambda b, x: b.op("Select", compare(x, 2), 1, 0), x, "float32").tolist()

        x = vector(1, 2, 3)
        for name in "eq", "ne", "lt", "le", "gt", "ge":
            compare = getattr(operator, name)
            self.assertEqual(compared(compare), compare(x, 2).tolist(), name)
        self.assertEqual(len({troupe.Builder().input("x") for _ in range(2)}), 2)

    def test_an_input_with_a_shape_is_a_tensor(self):
        x = troupe.Builder().input("x", troupe.TensorType("int8"), [2])
        self.assertEqual(x.type, troupe.TensorType("int8", (2,)))
        self.assertRaisesRegex(ValueError, "no dtype", troupe.Builder().input, "x", np.ndarray, [2])
        for more in {"shape": [2]}, {"default": 3}:
            self.assertRaisesRegex(TypeError, "needs a dtype", troupe.Builder().input, "x", **more)

    def test_a_constant_is_a_copy(self):
        weights = vector(1)
        graph = of_input(lambda _, x: x + weights, "float32")
        weights[0] = 100
        self.assertEqual(troupe.prepare(graph)([1]), [2])

    def test_a_mistake_raises_at_its_call(self):
        mistakes = {
            "there is no such operator": lambda b, x: b.op("Nothing", x),
            "there is no attribute 'axes'": lambda b, x: b.op("Softmax", x, axes=1),
            "another builder": lambda b, x: x + troupe.Builder().constant(1.0),
            "use Builder.if_": lambda b, x: x if x > 0 else 0,
            "expected a TensorType": lambda b, x: b.stage(len, x, returns=3),
            "division by zero": lambda b, x: b.if_(x > 0, lambda: 1 / 0, lambda: x),
        }
        for message, body in mistakes.items():
            self.assertRaisesRegex(Exception, message, of_input, body, "float32", [])

    def test_stages_pass_objects_and_tensors_around_a_model(self):
        def parse(text, unit):
            return [float(word) for word in text.split()], {"unit": unit}

        b = troupe.Builder()
        text, unit = b.input("text"), b.input("unit", optional=True)
        numbers, notes = b.stage(parse, text, unit, returns=["float32", dict])
        doubled = b.call(doubling(), numbers, name="model")
        b.output("y", b.stage(lambda x, notes: (x.tolist(), notes["unit"]), doubled, notes))
        model = troupe.prepare(b.finish())
        self.assertEqual(model("1 2", "m"), ([2, 4], "m"))
        self.assertEqual(model("3"), ([6], None))
        with self.assertRaisesRegex(troupe.Error, "parse"):
            pickle.dumps(model)

    def test_a_stages_exception_fails_its_request_and_is_the_cause(self):
        def divide(x):
            return 1 / x

        model = troupe.prepare(one_stage(divide))
        with self.assertRaisesRegex(troupe.Error, "'divide'.*ZeroDivisionError") as raised:
            model(0)
        for error in (raised.exception, model.submit([0]).exception()):
            self.assertIsInstance(error.__cause__, ZeroDivisionError)
        self.assertEqual(model(2), 0.5)
        with self.assertRaisesRegex(troupe.Error, "it returned 3 values, not 2"):
            run(lambda b, x: b.stage(tuple, x, returns=[int, int])[0], "abc")
        with self.assertRaisesRegex(ValueError, "'ones'.*expected float32.* but got float64"):
            run(lambda b, x: b.stage(np.ones, x, returns="float32"), 2)

    def test_a_limited_stage_and_one_that_follows_it(self):
        inside, order, local = threading.Lock(), [], threading.local()

        def first(x):
            self.assertTrue(inside.acquire(blocking=False))
            threading.Event().wait(0.001)
            order.append(x)
            inside.release()
            local.calls = getattr(local, "calls", 0) + 1
            return local.calls

        b = troupe.Builder()
        x = b.input("x")
        b.output("calls", calls := b.stage(first, x, max_concurrency=1))
        b.output("seen", b.stage(order.__contains__, x, after=[calls]))
        model = troupe.prepare(b.finish(), engine=troupe.Engine(threads=2))
        results = [future.result() for future in [model.submit([i]) for i in range(20)]]
        self.assertTrue(all(result["seen"] for result in results))
        self.assertGreater(max(result["calls"] for result in results), 1)

    def test_concurrent_requests_share_a_batched_call(self):
        graph = of_input(lambda b, x: b.call(doubling(), x, batching={"max_delay": 0.1}), "float32")
        model = troupe.prepare(graph, engine=troupe.Engine(threads=1))

        def has_shared():
            futures = [model.submit([[i]]) for i in range(16)]
            self.assertEqual([f.result()["y"].item() for f in futures], list(range(0, 32, 2)))
            sizes = model.metrics().batch_size
            return sizes.sum > sizes.count

        self.assertTrue(eventually(has_shared))

    def test_control_flow(self):
        def sign(b, x):
            return b.if_(b.stage(bool, x, returns="bool"), lambda: x, lambda: b.stage(lambda: "no"))

        self.assertEqual([run(sign, x) for x in ("yes", "")], ["yes", "no"])
        self.assertEqual(troupe.prepare(counting())(4.5), 5)
        rows = run(lambda b, x: b.map(lambda row: row + 1, x), [[1], [2]], "int64", ["n", 1])
        self.assertEqual(rows.tolist(), [[2], [3]])
        words = run(lambda b, x: b.map(lambda w: b.stage(str.upper, w), x, returns=str), {"a": 1})
        self.assertEqual(words, ["A"])

    def test_try_catches_errors_but_not_an_exit(self):
        def trying(function):
            def fallback(b):
                return lambda error: b.stage(lambda e: type(e.__cause__), error)

            return lambda b, x: b.try_(lambda: b.stage(function, x), fallback(b), attempts=2)

        calls = itertools.count()
        self.assertEqual(run(trying(lambda x: x / next(calls)), 3), 3)
        self.assertIs(run(trying(len), 3), TypeError)
        self.assertRaises(SystemExit, run, trying(sys.exit), 3)
