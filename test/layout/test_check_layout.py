"""Runs check_layout.py on small repositories, to show that it refuses what it should."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

CHECK = Path(__file__).resolve().with_name("check_layout.py")


def check(files: dict[str, str]) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory() as root:
        for name, text in files.items():
            path = Path(root, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        subprocess.run(["git", "init", "-q"], cwd=root, check=True)
        subprocess.run(["git", "add", "."], cwd=root, check=True)
        return subprocess.run([sys.executable, CHECK], cwd=root, capture_output=True, text=True)


class CheckLayoutTest(unittest.TestCase):
    def assert_refused(self, files: dict[str, str], *phrases: str) -> None:
        result = check(files)
        self.assertEqual(result.returncode, 1)
        for phrase in phrases:
            self.assertIn(phrase, result.stderr)

    def test_layers_and_a_full_folder_pass(self) -> None:
        files = {f"high/{i}.cc": '#include "low/a.h"\n' for i in range(30)}
        result = check(files | {"low/a.h": "", "low/a.cc": '#include "low/a.h"\n'})
        self.assertEqual((result.returncode, result.stderr), (0, ""))

    def test_one_file_too_many_fails(self) -> None:
        self.assert_refused({f"a/{i}.cc": "" for i in range(31)}, "a/ holds 31 files")

    def test_a_cycle_of_three_folders_fails(self) -> None:
        uses = {"a": "b", "b": "c", "c": "a"}
        self.assert_refused(
            {f"{user}/x.h": f'#include "{used}/x.h"\n' for user, used in uses.items()},
            *(f"{user}/x.h includes {used}/x.h" for user, used in uses.items()),
        )

    def test_a_cycle_through_a_public_header_fails(self) -> None:
        files = {
            "graph/include/troupe/api.h": '#include "graph/ir/ir.h"\n',
            "graph/ir/ir.h": '#include "troupe/api.h"\n',
        }
        self.assert_refused(files, "graph/ir/ir.h includes troupe/api.h")
