"""Published packages give their own results when only their imports of ONNX Runtime are swapped."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[3]


def copy_with_imports_swapped(package, folder):
    source = Path(importlib.util.find_spec(package).origin).parent
    for file in shutil.copytree(source, folder / package).rglob("*.py"):
        swapped = re.sub(r"(?m)^(\s*(import|from)) onnxruntime\b", r"\1 troupe", file.read_text())
        file.write_text(swapped)


class PublishedTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def results(self, package, code):
        """The `result` of the code on ONNX Runtime, and on Troupe with that out of reach."""

        def run(prelude):
            lines = "import json, sys", prelude, textwrap.dedent(code), "print(json.dumps(result))"
            script = "\n".join(lines)
            output = subprocess.check_output([sys.executable, "-c", script], cwd=self.folder)
            return json.loads(output)

        expected = run("")
        copy_with_imports_swapped(package, self.folder)
        return expected, run("sys.modules['onnxruntime'] = None")

    def test_magika(self):
        names = "dev", "README.md", "CMakePresets.json", "actor/pool.cc", "docs/models.png"
        paths = [str(ROOT / name) for name in names] + [__file__, sys.executable]
        code = f"""
            from magika import Magika
            result = [(each.output.label, each.score) for each in Magika().identify_paths({paths})]
        """
        expected, actual = self.results("magika", code)
        self.assertEqual([label for label, _ in actual], [label for label, _ in expected])
        self.assertGreater(len(dict(actual)), 5)
        np.testing.assert_allclose([s for _, s in actual], [s for _, s in expected], atol=1e-4)

    def test_rapidocr(self):
        code = f"""
            from rapidocr_onnxruntime import RapidOCR
            result, _ = RapidOCR()({str(ROOT / "docs/scheduling.png")!r})
        """
        expected, actual = self.results("rapidocr_onnxruntime", code)
        self.assertGreater(len(expected), 5)
        self.assertEqual([line[:2] for line in actual], [line[:2] for line in expected])
        np.testing.assert_allclose([x[2] for x in actual], [x[2] for x in expected], atol=1e-3)

    def test_fastembed(self):
        model = self.folder / "model"
        model.mkdir()
        for name in "model.onnx", "tokenizer.json":
            (model / name).symlink_to(Path(os.environ["TROUPE_CACHE"], "all-MiniLM-L6-v2", name))
        settings = {"model_max_length": 256, "pad_token": "[PAD]"}
        (model / "tokenizer_config.json").write_text(json.dumps(settings))
        code = f"""
            from fastembed import TextEmbedding
            name = "sentence-transformers/all-MiniLM-L6-v2"
            model = TextEmbedding(name, cache_dir="cache", specific_model_path="model")
            texts = open({str(ROOT / "examples/search/sample.txt")!r}).read().splitlines()
            result = [vector.tolist() for vector in model.embed(texts, batch_size=8)]
        """
        expected, actual = self.results("fastembed", code)
        self.assertEqual(np.shape(expected)[1], 384)
        np.testing.assert_allclose(actual, expected, atol=1e-5)
