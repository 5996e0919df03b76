"""Generates text with SmolLM2-135M beside llama.cpp and onnxruntime-genai. See docs/performance.md.

It downloads the model, and makes each peer's files from it, once.
"""

import argparse
import contextlib
import functools
import json
import math
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import export_gguf
import numpy as np
import report
from compare import race
from contenders import Contender, Figures, Resident, environment
from generators import LlamaCpp, settings

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["Q8_0", "Q4_0", "Q4_K_M", "genai"]
NEW_TOKENS = 64
# The length of each user's prompt.
CASES = {"lone": [256], "eight": list(range(144, 369, 32)), "long": [2000]}
PHASES = ["prompt_tokens_per_s", "decode_tokens_per_s"]
# What perplexity is measured on. Every Debian system has it.
TEXT = Path("/usr/share/common-licenses/GPL-3")
PASSAGES, PASSAGE_TOKENS = 6, 512


@functools.cache
def downloaded() -> Path:
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"]))


def made(name: str, folder: Path) -> Path:
    path = folder / (name if name == "genai" else f"smollm_{name}.gguf")
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        draft = Path(temporary) / "draft"
        if name == "genai":
            command = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-m", MODEL]
            command += ["-o", str(draft), "-c", temporary, "-p", "int4", "-e", "cpu"]
            subprocess.run([*command, "--extra_options", "hf_token=false"], check=True)
        elif name == "F32":
            export_gguf.write_float32(downloaded(), draft)
        else:
            export_gguf.quantize(made("F32", folder), draft, name)
        return draft.rename(path)


class TroupeGenerator:
    def __init__(self, command: list[str], avx2: bool = False) -> None:
        self.command, self.environment = command, environment(avx2)

    def start(self, seconds: float) -> None:
        command = [*self.command, f"--seconds={seconds}", "--json"]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, env=self.environment)

    def finish(self) -> Figures:
        return dict(json.loads(self.process.communicate()[0]))


def step_bytes(path: Path, lengths: list[int]) -> int:
    """What a step of decoding must read: the weights, and each user's 16-bit keys and values."""
    config = json.loads((downloaded() / "config.json").read_text())
    depth = config["hidden_size"] // config["num_attention_heads"]
    token_bytes: int = config["num_hidden_layers"] * config["num_key_value_heads"] * depth * 4
    weights = path / "model.onnx.data" if path.is_dir() else path
    return weights.stat().st_size + token_bytes * sum(n + NEW_TOKENS // 2 for n in lengths)


class MemoryReader:
    """Reads so many bytes again and again, and does nothing else. That bounds a step."""

    REPEATS = 20

    def __init__(self, size: int, threads: int) -> None:
        self.parts = np.array_split(np.ones(size // 4, "u4"), threads)

    def start(self, seconds: float) -> None:
        pass

    def finish(self) -> Figures:
        with ThreadPoolExecutor(len(self.parts)) as pool:
            start = time.perf_counter()
            list(pool.map(lambda part: [part.max() for _ in range(self.REPEATS)], self.parts))
            return {"steps_per_s": self.REPEATS / (time.perf_counter() - start)}


def speeds(path: Path, lengths: list[int], options: argparse.Namespace) -> list[float]:
    """For each phase, Troupe's tokens a second, and its ratios to the peer's default setting and to
    its best. Last, decoding as a percentage of the memory's bound."""
    command = [str(options.troupe), "bench", str(path), f"--threads={options.threads}"]
    command += [
        f"--generate={lengths[0]}-{lengths[-1]},{NEW_TOKENS}",
        f"--in-flight={len(lengths)}",
    ]
    script = Path(__file__).with_name("generators.py")
    sizes = [str(size) for size in (options.threads, NEW_TOKENS, *lengths)]
    contenders: dict[str, Contender] = {
        "troupe": TroupeGenerator(command, options.avx2),
        "memory": MemoryReader(step_bytes(path, lengths), options.threads),
    }
    with contextlib.ExitStack() as stack:
        for setting in settings(path, len(lengths)):
            peer = Resident([sys.executable, script, path, setting, *sizes])
            contenders[setting] = stack.enter_context(contextlib.closing(peer))
        peers = race(contenders, time.monotonic() + options.seconds)
    print(path.name, lengths, peers, file=sys.stderr)
    own, memory = peers.pop("troupe"), peers.pop("memory")
    row = []
    for phase in PHASES:
        rates = {setting: figures[phase] for setting, figures in peers.items()}
        best = max(rates.values(), default=math.nan)
        row += [own[phase], own[phase] / rates.get("default", math.nan), own[phase] / best]
    return [*row, 100 * own[PHASES[1]] / len(lengths) / memory["steps_per_s"]]


def perplexity(logits: np.ndarray, ids: np.ndarray) -> float:
    shifted = logits[:-1] - logits[:-1].max(axis=1, keepdims=True)
    losses = np.log(np.exp(shifted).sum(axis=1)) - shifted[np.arange(len(shifted)), ids[1:]]
    return math.exp(losses.mean(dtype="f8"))


def perplexities(path: Path, options: argparse.Namespace) -> list[float]:
    """Troupe's, llama.cpp's, and the ratio."""
    from tokenizers import Tokenizer

    ids = Tokenizer.from_file(str(downloaded() / "tokenizer.json")).encode(TEXT.read_text()).ids
    peer = LlamaCpp(path, "default", options.threads, 1, PASSAGE_TOKENS)
    own, other = [], []
    with tempfile.TemporaryDirectory() as folder:
        for passage in np.reshape(ids[: PASSAGES * PASSAGE_TOKENS], (PASSAGES, -1)):
            np.save(f"{folder}/ids.npy", passage[None])
            command = [options.troupe, "run", path, "-i", f"{folder}/ids.npy", "-o", folder]
            subprocess.run([*command, f"--threads={options.threads}"], check=True)
            own.append(perplexity(np.load(f"{folder}/output_0.npy")[0], passage))
            peer.clear()
            logits = peer.logits([passage.tolist()], of_all=True)
            other.append(perplexity(np.stack(logits), passage))
    return [report.mean(own), report.mean(other), report.mean(own) / report.mean(other)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", default=FILES, help="genai, or llama.cpp's types")
    parser.add_argument("--troupe", type=Path, required=True)
    parser.add_argument("--folder", type=Path, required=True, help="where the files are kept")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument(
        "--seconds", type=float, default=10, help="for each row, of 3 rounds or more"
    )
    parser.add_argument(
        "--avx2", action="store_true", help="hold Troupe to AVX2; ./dev does so to llama.cpp"
    )
    parser.add_argument("--perplexity", action="store_true", help="measure that, and not speed")
    options = parser.parse_args()
    paths = {name: made(name, options.folder) for name in options.files}
    if options.perplexity:
        rows = {name: perplexities(path, options) for name, path in paths.items() if path.is_file()}
        report.table(
            ["File", "Troupe", "llama.cpp", "Ratio"],
            [[name, *(f"{figure:.3f}" for figure in row)] for name, row in rows.items()],
        )
        return
    ratios = ["Over default", "Over best"]
    for case in options.cases:
        rows = {name: speeds(path, CASES[case], options) for name, path in paths.items()}
        rows["Geometric mean"] = [report.mean(cells) for cells in zip(*rows.values(), strict=True)]
        report.table(
            [case.title(), "Prompt", *ratios, "Decode", *ratios, "% of bound"],
            [[name, *row] for name, row in rows.items()],
        )


if __name__ == "__main__":
    main()
