"""Where the tests against peers and clients find their models, and a base class for them."""

import os
import tempfile
import unittest
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ["TROUPE_CACHE"])
MINILM = CACHE / "all-MiniLM-L6-v2"
SHARED = ROOT.parent / "shared" / "models"


class Fixture(unittest.TestCase):
    def setUp(self):
        self.random = np.random.default_rng(1)
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def shared(self, name):
        if not (SHARED / name).exists():
            print(f"\nSKIPPED: ../shared/models/{name} is absent")
            self.skipTest("no shared models")
        return SHARED / name
