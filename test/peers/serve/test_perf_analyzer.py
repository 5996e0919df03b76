"""Triton's perf_analyzer, and with it Triton's C++ client, where that is installed."""

import re
import shutil
import subprocess

from test_generate import write_gguf
from test_support import PATIENCE, ServerTest


class PerfAnalyzerTest(ServerTest):
    def test_it_measures_each_kind_of_model(self):
        # Its package needs glibc 2.38, which Debian 12 lacks.
        if not shutil.which("perf_analyzer"):
            print("\nUNTESTED: perf_analyzer is not installed")
            self.skipTest("no perf_analyzer")
        self.start(self.model("math"), self.model("negate"), write_gguf(self.folder / "words.gguf"))
        (self.folder / "prompts.json").write_text('{"data": [{"text_input": ["w"]}]}')
        grpc, http = ["-i", "grpc", "-u", self.address], ["-i", "http", "-u", self.http_address]
        math = ["-m", "math", "--shape", "x:3,4", "--shape", "rows:2", "--input-data=zero"]
        streaming = [*grpc, "--streaming", "--async"]
        for arguments in [
            [*grpc, *math],
            [*http, *math],
            [
                *http,
                "-m",
                "negate",
                "--input-tensor-format",
                "json",
                "--output-tensor-format",
                "json",
            ],
            [*grpc, "-m", "negate", "-b", "8"],
            [*streaming, *math],
            [*streaming, "-m", "words", "--input-data", self.folder / "prompts.json"],
        ]:
            before = self.metric("requests_ended_total", outcome="succeeded")
            command = ["perf_analyzer", *arguments, "--request-count", "50"]
            ended = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
            self.assertEqual(ended.returncode, 0, ended.stderr)
            self.assertGreater(float(re.search(r"Throughput: ([\d.]+)", ended.stdout)[1]), 0)
            self.assertEqual(self.metric("requests_ended_total", outcome="succeeded"), before + 50)
