"""The peers that generate text, each as a process that generation.py times.

    generators.py MODEL SETTING THREADS NEW PROMPT...

MODEL is a GGUF file for llama.cpp, or a folder for onnxruntime-genai. Each PROMPT is the length of
one user's. The protocol is peer.py's: a line of JSON after loading, and another for each line that
it reads.
"""

import json
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

Step = Callable[[], None]
Rows = Sequence[Sequence[int]]


def settings(path: Path, users: int) -> list[str]:
    """The peer's defaults, and each other setting that can be faster at the same precision."""
    if path.is_dir():
        return ["default", *(["chunked"] if users == 1 else [])]  # It cannot chunk a batch.
    return ["default", "no-flash", *(["unified"] if users > 1 else [])]


class LlamaCpp:
    """One batch for all users, with logits only where they are needed."""

    def __init__(self, path: Path, setting: str, threads: int, users: int, length: int) -> None:
        import llama_cpp

        self.api = llama_cpp
        llama_cpp.llama_backend_init()
        model = llama_cpp.llama_model_load_from_file(
            bytes(path), llama_cpp.llama_model_default_params()
        )
        options = llama_cpp.llama_context_default_params()
        options.n_threads = options.n_threads_batch = threads
        options.n_ctx = options.n_batch = users * length
        options.n_seq_max = users
        options.kv_unified = setting == "unified"
        if setting == "no-flash":
            options.flash_attn_type = llama_cpp.LLAMA_FLASH_ATTN_TYPE_DISABLED
        self.context = llama_cpp.llama_init_from_model(model, options)
        self.batch = llama_cpp.llama_batch_init(users * length, 0, 1)
        self.vocabulary = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))
        self.lengths = [0] * users

    def clear(self) -> None:
        self.api.llama_memory_clear(self.api.llama_get_memory(self.context), True)
        self.lengths = [0] * len(self.lengths)

    def logits(self, rows: Rows, of_all: bool = False) -> list[np.ndarray]:
        """Appends a row of tokens for each user. The results last until the next call."""
        batch, wanted, i = self.batch, [], 0
        for user, row in enumerate(rows):
            for k, token in enumerate(row):
                batch.token[i], batch.pos[i] = token, self.lengths[user] + k
                batch.n_seq_id[i], batch.seq_id[i][0] = 1, user
                batch.logits[i] = of_all or k == len(row) - 1
                if batch.logits[i]:
                    wanted.append(i)
                i += 1
            self.lengths[user] += len(row)
        batch.n_tokens = i
        if self.api.llama_decode(self.context, batch) != 0:
            raise RuntimeError("llama_decode failed")
        pointers = [self.api.llama_get_logits_ith(self.context, i) for i in wanted]
        return [np.ctypeslib.as_array(pointer, (self.vocabulary,)) for pointer in pointers]

    def start(self, prompts: Rows) -> Step:
        """Does all that can be done before the prompts. Each step gives every user one token."""
        self.clear()
        rows = list(prompts)

        def step() -> None:
            rows[:] = [[int(logits.argmax())] for logits in self.logits(rows)]

        return step


class GenAi:
    """It would pad unequal prompts. So it gets the same tokens in equal ones, which favours it."""

    def __init__(self, path: Path, setting: str, threads: int, users: int, length: int) -> None:
        import onnxruntime_genai

        self.api = onnxruntime_genai
        config = self.api.Config(str(path))
        session = {"session_options": {"intra_op_num_threads": threads}}
        config.overlay(json.dumps({"model": {"decoder": session}}))
        self.model = self.api.Model(config)
        self.options = self.api.GeneratorParams(self.model)
        self.options.set_search_options(
            batch_size=users, min_length=length, max_length=length, do_sample=False
        )
        if setting == "chunked":
            self.options.set_search_options(chunk_size=256)

    def start(self, prompts: Rows) -> Step:
        generator = self.api.Generator(self.model, self.options)
        waiting = [np.concatenate(prompts, dtype="i4").reshape(len(prompts), -1)]

        def step() -> None:
            if waiting:
                generator.append_tokens(waiting.pop())
            generator.generate_next_token()

        return step


def main() -> None:
    path, setting = Path(sys.argv[1]), sys.argv[2]
    threads, new, *lengths = map(int, sys.argv[3:])
    users = len(lengths)
    peer = (GenAi if path.is_dir() else LlamaCpp)(path, setting, threads, users, max(lengths) + new)
    random = np.random.default_rng(1)
    peer.start([[100]] * users)()  # It touches the weights.
    print(json.dumps({"is_loaded": 1}), flush=True)
    for _ in sys.stdin:
        step = peer.start([random.integers(100, 1000, length).tolist() for length in lengths])
        start = time.perf_counter()
        step()
        first = time.perf_counter()
        for _ in range(new - 1):
            step()
        figures = {
            "prompt_tokens_per_s": sum(lengths) / (first - start),
            "decode_tokens_per_s": users * (new - 1) / (time.perf_counter() - first),
        }
        print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
