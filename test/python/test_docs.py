import contextlib
import io
import tempfile
import unittest
from pathlib import Path

from support import FLOAT, code_of_page, node, onnx_model, tensor_type, write_language_model


class ManualTest(unittest.TestCase):
    def test_the_code_of_the_page_on_python_runs(self):
        self.enterContext(contextlib.chdir(self.enterContext(tempfile.TemporaryDirectory())))
        image = {"image": tensor_type(FLOAT, [1, 1, 28, 28])}
        model = onnx_model([node("Flatten", "image", "scores")], image, "scores")
        Path("digits.onnx").write_bytes(model)
        Path("seven.raw").write_bytes(bytes(7) + b"\xff" + bytes(776))
        write_language_model(Path("smollm"))
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(code_of_page("python.md"), {})
        self.assertRegex(printed.getvalue(), r"\n7\nscores \(1, 784\)\none two three")
