"""Troupe against ONNX Runtime, LiteRT and the tokenizers package. `./dev compare` runs this."""

import functools
import itertools
import json
import re
import shutil
import subprocess
import wave
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from onnxruntime import quantization
from PIL import Image
from test_fixture import CACHE, MINILM, ROOT, SHARED, Fixture
from tokenizers import Tokenizer, Truncation


def run(program, *arguments):
    command = [ROOT / "build" / "bin" / program, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def tokens(random, batch, length, vocabulary):
    mask = np.arange(length) < random.integers(1, length + 1, (batch, 1))
    ids = random.integers(0, vocabulary, (batch, length))
    return [ids, mask.astype("i8"), np.zeros_like(ids)]


class PeerTest(Fixture):
    def outputs_of_both(self, model, inputs):
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        session = onnxruntime.InferenceSession(model, options)
        feed = {port.name: array for port, array in zip(session.get_inputs(), inputs, strict=False)}
        arguments = []
        for i, array in enumerate(feed.values()):
            np.save(self.folder / f"input_{i}.npy", array)
            arguments += ["-i", self.folder / f"input_{i}.npy"]
        run("troupe", "run", model, *arguments, "-o", self.folder)
        expected = session.run(None, feed)
        return [(np.load(self.folder / f"output_{i}.npy"), e) for i, e in enumerate(expected)]

    def check_match(self, model, inputs, tolerance):
        for actual, expected in self.outputs_of_both(model, inputs):
            np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, strict=True)


class ModelTest(PeerTest):
    def test_yunet_at_other_sizes(self):
        for shape in [(1, 3, 32, 32), (1, 3, 160, 96), (2, 3, 64, 224)]:
            image = self.random.uniform(0, 255, shape).astype("f4")
            self.check_match(self.shared("yunet.onnx"), [image], 3e-4)

    def test_magika_at_other_sizes(self):
        for batch in [2, 3, 7]:
            data = self.random.integers(0, 257, (batch, 2048)).astype("i4")
            self.check_match(self.shared("magika.onnx"), [data], 1e-4)

    def test_torch_bert_at_other_sizes(self):
        for batch, length in [(1, 2), (3, 17), (2, 60)]:
            inputs = tokens(self.random, batch, length, 100)
            self.check_match(self.shared("torch_bert.onnx"), inputs, 3e-4)

    def test_minilm(self):
        for batch, length in [(1, 16), (3, 45)]:
            self.check_match(MINILM / "model.onnx", tokens(self.random, batch, length, 30000), 1e-4)

    def test_quantised_minilm(self):
        inputs = tokens(self.random, 2, 40, 30000)
        ((actual, expected),) = self.outputs_of_both(MINILM / "model_quantized.onnx", inputs)
        actual, expected = ((states * inputs[1][..., None]).sum(1) for states in (actual, expected))
        lengths = np.linalg.norm(actual, axis=1) * np.linalg.norm(expected, axis=1)
        self.assertGreaterEqual(((actual * expected).sum(1) / lengths).min(), 0.99)

    def test_piper(self):
        phonemes = self.random.integers(1, 100, (1, 31))
        silent_scales = np.array([0, 1, 0], "f4")
        inputs = [phonemes, np.array([31]), silent_scales]
        self.check_match(CACHE / "en_US-ljspeech-medium.onnx", inputs, 1e-3)


class PackageTest(PeerTest):
    def on_litert(self, name, x):
        """Takes and gives float32, whatever the model's own types."""
        resolver = OpResolverType.BUILTIN_REF
        model = Interpreter(str(self.shared(name)), experimental_op_resolver_type=resolver)
        model.allocate_tensors()
        (given,), (result,) = model.get_input_details(), model.get_output_details()
        if given["dtype"] == np.int8:
            scale, zero = given["quantization"]
            steps = x / np.float32(scale)
            x = (np.trunc(steps + np.copysign(0.5, steps)) + zero).clip(-128, 127).astype("i1")
        model.set_tensor(given["index"], x)
        model.invoke()
        y = model.get_tensor(result["index"])
        scale, zero = result["quantization"]
        return (y.astype("f4") - zero) * np.float32(scale) if y.dtype == np.int8 else y

    def package(self, name, chain, positions):
        """A folder that lists the chain's models at those positions."""
        root = self.folder / name
        (root / "metadata").mkdir(parents=True)
        for model in set(chain):
            shutil.copy(self.shared(model), root)
        ends = [f"{position}:0:0" for position in positions]
        manifest = {
            "major-version": "1",
            "minor-version": "3",
            "patch-version": "0",
            "models": [model for _, model in sorted(zip(positions, chain, strict=True))],
            "model-types": ["tflite"] * len(chain),
            "pkg-inputs": ends[:1],
            "pkg-outputs": ends[-1:],
            "model-connect": [{"from": a, "to": [b]} for a, b in itertools.pairwise(ends)],
        }
        (root / "metadata" / "MANIFEST").write_text(json.dumps(manifest))
        return root

    def test_a_chain_through_a_quantised_model(self):
        chain = ["tiny_ad_f32.tflite", "tiny_ad_i8.tflite", "tiny_ad_f32.tflite"]
        forward = self.package("forward", chain, [0, 1, 2])
        packages = [
            forward,
            self.package("reverse", chain, [2, 1, 0]),
            shutil.make_archive(str(self.folder / "flat"), "zip", forward),
            shutil.make_archive(str(self.folder / "nested"), "zip", self.folder, "forward"),
        ]
        x = SHARED.parent / "cases" / chain[0] / "input_0.npy"
        expected = np.load(x)
        for model in chain:
            expected = self.on_litert(model, expected)
        for package in packages:
            run("troupe", "run", package, "-i", x, "-o", self.folder)
            actual = np.load(self.folder / "output_0.npy")
            np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-3, strict=True)


class QuantisedNetworkTest(PeerTest):
    """A small residual network, as ONNX Runtime's own tools quantise it."""

    def setUp(self):
        super().setUp()
        self.images = self.random.uniform(-1, 1, (8, 1, 3, 32, 32)).astype("f4")
        model = onnx.parser.parse_model("""
            <ir_version: 8, opset_import: ["" : 17]>
            network (float[1, 3, 32, 32] x) => (float[1, 10] y) {
                a = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(x, first, bias)
                b = Relu(a)
                c = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(b)
                d = Conv<group = 24, pads = [1, 1, 1, 1]>(c, depthwise)
                e = Sigmoid(d)
                f = Mul(d, e)
                g = Conv(f, pointwise)
                h = Add(g, c)
                i = GlobalAveragePool(h)
                j = Flatten(i)
                y = Gemm<transB = 1>(j, dense)
            }""")
        for name, shape in {
            "first": (24, 3, 3, 3),
            "bias": (24,),
            "depthwise": (24, 1, 3, 3),
            "pointwise": (24, 24, 1, 1),
            "dense": (10, 24),
        }.items():
            weights = self.random.normal(0, 0.3, shape).astype("f4")
            model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
        self.floats = self.folder / "floats.onnx"
        self.model = self.folder / "quantised.onnx"
        onnx.save(model, self.floats)

    def operators(self):
        trace = self.folder / "trace.json"
        run("troupe", "run", self.model, "-i", self.folder / "input_0.npy", "--trace", trace)
        return [event.get("cat") for event in json.loads(trace.read_text())["traceEvents"]]

    def check_network(self, steps, convolutions):
        ((actual, expected),) = self.outputs_of_both(self.model, [self.images[0]])
        np.testing.assert_allclose(actual, expected, atol=steps * np.ptp(expected) / 255)
        operators = self.operators()
        self.assertEqual(operators.count("QuantizedFusedConv"), convolutions)
        self.assertEqual(operators.count("QuantizedFusedMatMul"), 1)
        return operators

    def test_static(self):
        kinds = quantization.QuantType
        for form, activations, per_channel in itertools.product(
            quantization.QuantFormat, (kinds.QInt8, kinds.QUInt8), (False, True)
        ):
            with self.subTest(form=form, activations=activations, per_channel=per_channel):
                feeds = iter({"x": image} for image in self.images)
                quantization.quantize_static(
                    self.floats,
                    self.model,
                    SimpleNamespace(get_next=functools.partial(next, feeds, None)),
                    quant_format=form,
                    activation_type=activations,
                    per_channel=per_channel,
                    reduce_range=True,  # Without VNNI, ONNX Runtime's own sums would saturate.
                )
                operators = self.check_network(steps=3, convolutions=3)
                # Nothing between the two ends is in float.
                self.assertEqual(operators.count("Quantize"), 1)
                self.assertEqual(operators.count("Dequantize"), 1)

    def test_dynamic(self):
        quantization.quantize_dynamic(
            self.floats, self.model, weight_type=quantization.QuantType.QUInt8
        )
        self.check_network(steps=1, convolutions=2)


class SearchTest(PeerTest):
    def test_token_ids(self):
        tokenizer = Tokenizer.from_file(str(MINILM / "tokenizer.json")).compile()
        limits = {"padding": None, "truncation": Truncation(max_length=256)}
        for text in [
            "Crème brûlée à São Paulo, naïve Ångström İstanbul ΟΔΥΣΣΕΥΣ Straße",
            "東京は日本の首都です。한국어 中文，标点！",
            "«Well—don't», he said… (a+b)*c=$4.50; e-mail@x.org ¿qué? ~`^|",
            "tab\tand\u00a0spaces\u2003 zero\u200bwidth soft\u00adhyphen \ufffd 🙂 ﬁne",
            "unaffable " + "x" * 101,
            "word " * 300,
            "",
        ]:
            ids = [int(token) for token in run("search", MINILM, "--tokens", text).split()]
            self.assertEqual(ids, list(tokenizer.encode(text, **limits).ids), text)

    def test_batched_lines_get_the_vectors_that_they_would_alone(self):
        words = (ROOT / "examples" / "search" / "sample.txt").read_text().split()
        texts = [" ".join(self.random.choice(words, n)) for n in self.random.integers(1, 30, 96)]

        def vectors(lines):
            (self.folder / "lines.txt").write_text("\n".join(lines))
            printed = run("search", MINILM, "--vectors", self.folder / "lines.txt")
            return np.loadtxt(printed.splitlines())

        batched = vectors(texts)
        for i in range(0, len(texts), 24):
            np.testing.assert_allclose(batched[i], vectors([texts[i]]), rtol=0, atol=5e-6)
        tokenizer = Tokenizer.from_file(str(MINILM / "tokenizer.json")).compile()
        session = onnxruntime.InferenceSession(MINILM / "model.onnx")
        for text, vector in zip(texts, batched, strict=True):
            ids = np.array([list(tokenizer.encode(text, padding=None).ids)], "i8")
            feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            total = session.run(None, feed)[0][0].sum(0)
            np.testing.assert_allclose(vector, total / np.linalg.norm(total), rtol=0, atol=1e-5)

    def test_line_endings_do_not_change_the_hits(self):
        def hits(contents):
            (self.folder / "lines.txt").write_bytes(contents.encode())
            printed = run("search", MINILM, self.folder / "lines.txt", "my wifi is broken")
            return [(line.split()[0], line.split(": ")[1]) for line in printed.splitlines()[1:]]

        text = (ROOT / "examples" / "search" / "sample.txt").read_text()
        plain = hits(text)
        self.assertIn("router", plain[0][1])
        self.assertEqual(hits("\ufeff" + text.replace("\n", "\r\n\r\n  \r\n").rstrip()), plain)


class ListenTest(PeerTest):
    def test_speech_is_found_in_any_layout_and_other_rates_are_refused(self):
        model = self.shared("silero_vad.onnx")
        with wave.open(str(SHARED.parent / "inputs" / "speech.wav")) as source:
            speech = np.frombuffer(source.readframes(source.getnframes()), "<i2")

        def saved(name, samples, rate):
            with wave.open(str(self.folder / name), "wb") as file:
                file.setparams((samples.shape[1], 2, rate, 0, "NONE", ""))
                file.writeframes(samples.astype("<i2").tobytes())
            return self.folder / name

        halved = speech[: len(speech) // 2 * 2].reshape(-1, 2).mean(1, keepdims=True)
        files = [
            saved("mono.wav", speech[:, None], 16000),
            saved("stereo.wav", np.stack([speech, speech], 1), 16000),
            saved("narrow.wav", halved, 8000),
            saved("silent.wav", np.zeros((8000, 1)), 16000),
        ]
        lines = run("listen", model, *files).splitlines()
        mono, stereo, narrow, silent = (re.findall(r"\d+\.\d+", x.split(".wav:")[1]) for x in lines)
        self.assertEqual(stereo, mono)
        self.assertEqual(silent, [])
        for end in (0, -1):
            self.assertAlmostEqual(float(narrow[end]), float(mono[end]), delta=0.2)
        with self.assertRaises(subprocess.CalledProcessError) as refusal:
            run("listen", model, saved("cd.wav", speech[:, None], 44100))
        self.assertIn("44100 Hz", refusal.exception.stderr)


class FacesTest(PeerTest):
    # The pupils, as read off the photos.
    PUPILS = (("astronaut.png", [203, 101, 247, 104]), ("grace_hopper.bmp", [223, 191, 305, 187]))

    def setUp(self):
        super().setUp()
        names = ["face_detect_short", "face_landmark", "iris_landmark"]
        self.models = [self.shared(f"{name}.tflite") for name in names]
        self.photos = SHARED.parent / "inputs"

    def check_faces(self, photo, pupils):
        printed = run("faces", *self.models, photo, self.folder / "out.png")
        irises = [re.findall(r"\d+\.\d", line) for line in printed.splitlines()[1:]]
        self.assertEqual(len(irises), len(pupils))
        drawn = np.array(Image.open(self.folder / "out.png"))
        for expected in pupils:
            self.assertLess(np.abs(np.array(irises, float) - expected).max(1).min(), 2.5)
            x, y = np.array(expected[:2], int)
            self.assertTrue((drawn[y - 3 : y + 3, x - 3 : x + 3] == (255, 40, 40)).all(2).any())
        return drawn

    def test_no_face(self):
        drawn = self.check_faces(self.photos / "cat.png", [])
        np.testing.assert_array_equal(drawn, Image.open(self.photos / "cat.png").convert("RGB"))

    def test_one_face(self):
        for photo, pupils in self.PUPILS:
            self.check_faces(self.photos / photo, [pupils])

    def test_a_tilted_face(self):
        photo, pupils = self.PUPILS[1]
        Image.open(self.photos / photo).rotate(30, center=(256, 256)).save(self.folder / "in.png")
        turned = (np.array(pupils, float).view(complex) - 256 - 256j) * np.exp(-1j * np.pi / 6)
        self.check_faces(self.folder / "in.png", [turned.view(float) + 256])

    def test_many_faces(self):
        photo, pupils = self.PUPILS[0]
        head = np.array(Image.open(self.photos / photo))[30:230, 130:330]
        Image.fromarray(np.tile(head, (3, 3, 1))).save(self.folder / "in.png")
        shifts = itertools.product([-130, 70, 270], [-30, 170, 370])
        self.check_faces(self.folder / "in.png", [np.add(pupils, shift * 2) for shift in shifts])

    def test_a_bad_file_does_not_stop_a_folder(self):
        album, drawn = self.folder / "album", self.folder / "drawn"
        album.mkdir()
        expected = {}
        for i in range(24):
            photo = ["cat.png", "astronaut.png"][i % 2]
            expected[str(shutil.copy(self.photos / photo, album / f"{i}.png"))] = str(i % 2)
        (album / "1_notes.txt").write_text("not a photo")
        with self.assertRaises(subprocess.CalledProcessError) as failure:
            run("faces", SHARED, album, drawn)
        self.assertIn("1_notes.txt: cannot read", failure.exception.stderr)
        self.assertEqual(dict(re.findall(r"(.*): (\d) face", failure.exception.stdout)), expected)
        self.assertEqual(len(list(drawn.iterdir())), len(expected))
