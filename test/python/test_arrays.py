import gc
import unittest
import weakref

import numpy as np
from numpy.testing import assert_array_equal
from support import doubling, eventually, of_input, vector

import troupe

NUMBERS = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64".split()  # noqa: SIM905


def transposing(dtype):
    return troupe.prepare(
        of_input(lambda b, x: b.op("Transpose", x, perm=[1, 0]), dtype, ["m", "n"])
    )


def passing(dtype):
    return troupe.prepare(of_input(lambda _, x: x, dtype))


class ArrayTest(unittest.TestCase):
    def test_every_dtype_in_every_layout(self):
        for dtype in NUMBERS:
            model = transposing(dtype)
            dense = (np.arange(24).reshape(4, 6) % 5).astype(dtype)
            layouts = {
                "dense": dense,
                "strided": dense[::2, ::-3],
                "by columns": np.asfortranarray(dense),
                "broadcast": np.broadcast_to(dense[1], (3, 6)),
                "read-only": np.frombuffer(dense.tobytes(), dtype).reshape(4, 6),
                "misaligned": np.frombuffer(b"." + dense.tobytes(), dtype, offset=1).reshape(4, 6),
                "swapped": dense.astype(dense.dtype.newbyteorder()),
                "empty": dense[:0],
                "a buffer": memoryview(dense),
            }
            for layout, array in layouts.items():
                with self.subTest(dtype=dtype, layout=layout):
                    assert_array_equal(model(array), np.asarray(array, dtype).T, strict=True)

    def test_scalars(self):
        for given in (np.array(3, np.float32), np.float32(3), 3.0, 3):
            assert_array_equal(passing("float32")(given), np.array(3, np.float32), strict=True)
        assert_array_equal(passing("bool")(True), np.array(True), strict=True)

    def test_strings(self):
        texts = [["a", "größer"], ["", "two words"]]
        expected = np.array(texts, object).T
        as_bytes = np.char.encode(np.array(texts), "utf-8")
        for given in (texts, np.array(texts), np.array(texts, object), as_bytes):
            assert_array_equal(transposing("string")(given), expected, strict=True)
        self.assertEqual(passing("string")("zero\0").item(), "zero\0")
        not_utf8 = passing("string")([b"\xff"])
        self.assertEqual(passing("string")(not_utf8)[0].encode(errors="surrogateescape"), b"\xff")

    def test_lists_take_the_inputs_dtype_but_arrays_keep_theirs(self):
        assert_array_equal(passing("uint8")([1, 2]), np.array([1, 2], np.uint8), strict=True)
        self.assertEqual(passing("int64")([]).dtype, np.int64)
        for dtype, wrong in (("int64", [1.5]), ("float32", np.ones(2)), ("bool", [2])):
            with self.assertRaisesRegex(ValueError, f"input 'x': expected {dtype}"):
                passing(dtype)(wrong)
        with self.assertRaisesRegex(TypeError, "input 'x': .* complex128"):
            passing("float32")(np.ones(1, complex))
        with self.assertRaisesRegex(TypeError, "input 'x': expected str or bytes but got int"):
            passing("string")(["a", 1])
        with self.assertRaisesRegex(TypeError, "'x': expected float32 but got an array of objects"):
            passing("float32")(np.ones(1, object))
        with self.assertRaises(OverflowError) as raised:
            passing("int8")([1000])
        self.assertEqual(raised.exception.__notes__, ["in input 'x'"])

    def test_integers_never_wrap_around(self):
        forms = (lambda n: [[n]], lambda n: [np.array([n])], lambda n: [[np.array(n)[()]]])
        for dtype in (name for name in NUMBERS if "int" in name):
            model, low, high = passing(dtype), np.iinfo(dtype).min, np.iinfo(dtype).max
            for form in forms:
                with self.subTest(dtype=dtype, form=form(0)):
                    self.assertEqual([model(form(n)).item() for n in (low, high)], [low, high])
                    for n in (low - 1, high + 1):
                        if -(2**63) <= n < 2**64:
                            self.assertRaisesRegex(OverflowError, f"{n} .* {dtype}", model, form(n))
                        else:
                            self.assertRaises(TypeError, model, form(n))

    def test_nothing_is_copied_on_the_way_in_or_out(self):
        seen = []
        spying = troupe.prepare(of_input(lambda b, x: b.stage(seen.append, x), "float32"))
        array = np.ones(1000, np.float32)
        spying(array)
        self.assertEqual(seen[0].ctypes.data, array.ctypes.data)
        self.assertFalse(seen[0].flags.writeable)

        model = troupe.prepare(doubling())
        for output in (model(array), model.submit([array]).result()["y"]):
            self.assertFalse(output.flags.owndata)
            self.assertTrue(output.flags.writeable)

    def test_an_output_shares_no_memory_with_an_input_or_another_output(self):
        b = troupe.Builder()
        x = b.input("x", "float32", [4])
        doubled = x * 2
        b.output("input", b.op("Reshape", x, [2, 2]))
        b.output("doubled", doubled)
        b.output("view", b.op("Reshape", doubled, [2, 2]))
        b.output("constant", b.constant([1.0, 2.0]))
        b.output("read-only", b.stage(lambda x: x[1:], x, returns="float32"))
        model = troupe.prepare(b.finish())
        array = vector(1, 2, 3, 4)
        for run in (model.run, lambda inputs: model.submit(inputs).result(), model.run):
            sums = []
            for output in run([array]).values():
                sums.append(output.sum())
                output.fill(0)
            self.assertEqual(sums, [10, 20, 20, 3, 9])

    def test_arrays_live_as_long_as_they_are_needed(self):
        with troupe.Engine() as engine:
            model = troupe.prepare(doubling(), engine=engine)
            array = np.ones(1 << 16, np.float32)
            watch, future = weakref.ref(array), model.submit([array])
            del array
            output = future.result()["y"]
            self.assertTrue(eventually(lambda: watch() is None))
        del model, engine, future
        gc.collect()
        self.assertEqual(output.sum(), 2 << 16)

    def test_an_array_that_the_engines_thread_drops_is_freed(self):
        watches = []

        def make(_):
            watches.append(weakref.ref(array := np.ones(4, np.float32)))
            return array

        model = troupe.prepare(of_input(lambda b, x: b.stage(make, x, returns="float32") * 2))
        model.submit([0]).result()
        self.assertTrue(eventually(lambda: watches[0]() is None))
