"""The adapter, the examples and the manual's code, on two local nodes."""

import concurrent.futures
import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import unittest
import urllib.error
import urllib.request
from pathlib import Path

import local_cluster
import numpy as np
import ray
from ray import serve

import troupe
import troupe.ray

sys.path += [str(local_cluster.EXAMPLES), str(local_cluster.ROOT / "test/python")]

import serve_embeddings  # noqa: E402
from embedder import load_embedder  # noqa: E402
from support import code_of_page  # noqa: E402

MODEL = Path(os.environ["TROUPE_CACHE"], "all-MiniLM-L6-v2")


def embedder_that_dies_once(notes, fatal_text):
    """Each worker leaves a note of its node and threads. The first to see the text is killed."""
    node = ray.get_runtime_context().get_node_id()
    (notes / f"worker-{os.getpid()}").write_text(f"{node} {troupe.default_engine().threads}")

    def watch(texts):
        if fatal_text in texts and not (notes / "killed").exists():
            (notes / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)

    b = troupe.Builder()
    texts = b.input("text", "string", ["rows"])
    b.stage(watch, texts)
    b.output("vector", b.call(load_embedder(MODEL).graph, texts))
    return troupe.prepare(b.finish())


def post(body):
    try:
        with urllib.request.urlopen("http://127.0.0.1:8000", body.encode(), timeout=60) as reply:
            return reply.status, json.load(reply)
    except urllib.error.HTTPError as error:
        return error.code, json.load(error)


class RayTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.enterClassContext(local_cluster.two_nodes())
        cls.source = cls.folder / "texts"
        cls.texts = local_cluster.write_texts(cls.source, 256, most_words=40)
        embedder = load_embedder(MODEL)
        cls.expected = np.concatenate([embedder([text]) for text in cls.texts])

    def test_the_job_gives_the_rows_of_one_process(self):
        target = self.folder / "vectors"
        script = local_cluster.EXAMPLES / "embed_parquet.py"
        environment = {**os.environ, "RAY_ADDRESS": ray.get_runtime_context().gcs_address}
        command = [sys.executable, script, MODEL, self.source, target]
        job = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
        self.assertEqual(job.returncode, 0, job.stderr)
        np.testing.assert_array_equal(local_cluster.read_vectors(target), self.expected)

    def test_and_so_it_does_when_a_worker_is_killed_half_way(self):
        notes, fatal_text, target = self.folder, self.texts[128], self.folder / "survived"
        troupe.ray.map_batches(
            local_cluster.read_texts(self.source, rows_per_block=32),
            lambda: embedder_that_dies_once(notes, fatal_text),
            compute=ray.data.ActorPoolStrategy(size=2),
        ).write_parquet(str(target))
        np.testing.assert_array_equal(local_cluster.read_vectors(target), self.expected)
        self.assertTrue((notes / "killed").exists())
        workers = [note.read_text().split() for note in notes.glob("worker-*")]
        self.assertEqual(len({node for node, _ in workers}), 2)
        self.assertEqual({threads for _, threads in workers}, {"1"})

    def test_the_manuals_code_runs(self):
        b = troupe.Builder()
        b.output("score", b.op("ReduceSum", b.input("features", "float32", ["rows", 2]), [1]))
        with contextlib.chdir(self.folder):
            b.finish().save("ranker.onnx")
            features = np.arange(200, dtype=np.float32).reshape(100, 2)
            names = {"rows": ray.data.from_numpy(features).rename_columns({"data": "features"})}
            exec(code_of_page("ray.md"), names)
            scores = sorted(row["score"] for row in names["scored"].take_all())
        self.assertEqual(scores, features.sum(axis=1).tolist())

    def test_serve_answers_concurrent_requests_and_refuses_wrong_ones(self):
        self.addCleanup(serve.shutdown)
        serve.run(serve_embeddings.application({"model": str(MODEL)}))
        with concurrent.futures.ThreadPoolExecutor(16) as pool:
            replies = list(pool.map(post, [json.dumps([text]) for text in self.texts[:64]]))
        self.assertEqual({status for status, _ in replies}, {200})
        np.testing.assert_array_equal([vectors[0] for _, vectors in replies], self.expected[:64])
        for body in "{", "[]", "[1]", json.dumps(["a"] * 257), r'["\ud800"]', r'["\udc80"]':
            self.assertEqual(post(body)[0], 400, body)
