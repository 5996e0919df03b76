"""Generation, with models that recite the alphabet, so that each answer is known."""

import json
import queue
import signal
import string
import time
from concurrent.futures import ThreadPoolExecutor

import gguf
import numpy as np
import onnx
from test_support import FOREVER, PATIENCE
from test_triton_support import TritonTest, counting, tensors
from tritonclient.utils import InferenceServerException

# As byte-level vocabularies spell them. After the quote come a newline, and the two bytes of é.
TOKENS = [*string.ascii_lowercase, '"', "Ċ", "Ã", "©", "!", "<end>"]
SIZE = len(TOKENS)
AFTER_W = 'xyz"\né!'


def successors(stride=1):
    """Logits, by token."""
    return np.roll(np.eye(SIZE, dtype="f4"), stride, axis=1)


def write_gguf(path, stride=1, context=8192):
    """Its layer adds nothing to the embeddings."""
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(context)
    writer.add_embedding_length(SIZE)
    writer.add_feed_forward_length(SIZE)
    writer.add_block_count(1)
    writer.add_head_count(2)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(TOKENS)
    writer.add_token_types([1] * (SIZE - 1) + [3])
    writer.add_eos_token_id(SIZE - 1)
    writer.add_tensor("token_embd.weight", np.eye(SIZE, dtype="f4"))
    writer.add_tensor("output.weight", successors(stride).T.copy())
    for name in ["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"]:
        writer.add_tensor(f"{name}.weight", np.ones(SIZE, "f4"))
    for name in ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]:
        writer.add_tensor(f"blk.0.{name}.weight", np.zeros((SIZE, SIZE), "f4"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def write_folder(folder):
    folder.mkdir()
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 17]>
        main (int64[b, t] input_ids) => (float[b, t, {SIZE}] logits) {{
            logits = Gather(table, input_ids)
        }}""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(successors(), "table"))
    onnx.save(model, folder / "model.onnx")
    bytewise = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    vocabulary = {
        "type": "BPE",
        "vocab": {token: i for i, token in enumerate(TOKENS)},
        "merges": [],
    }
    tokenizer = {"model": vocabulary, "pre_tokenizer": bytewise, "decoder": bytewise}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": SIZE - 1}))
    return folder


def prompt(text):
    return tensors(text_input=np.array([text], "O"))


class GenerationTest(TritonTest):
    def start(self, *options):
        super().start(
            *options, write_gguf(self.folder / "file.gguf"), write_folder(self.folder / "folder")
        )

    def generate(self, text, model="file", **parameters):
        code, answer = self.fetch(
            f"/v2/models/{model}/generate", {"text_input": text, "parameters": parameters}
        )
        self.assertEqual(code, 200, answer)
        return answer["text_output"], answer["finish_reason"]

    def events(self, body, model="file"):
        code, stream = self.fetch(f"/v2/models/{model}/generate_stream", body)
        self.assertEqual(code, 200, stream)
        *events, rest = stream.split(b"\n\n")
        self.assertEqual(rest, b"")
        return [json.loads(event.removeprefix(b"data: ")) for event in events]

    def test_whole_answers(self):
        self.start()
        for model in ["file", "folder"]:
            self.assertEqual(self.generate("vw", model), (AFTER_W, "stop"))
            self.assertEqual(self.generate("a", model, max_tokens=3), ("bcd", "length"))
            self.assertEqual(self.generate("a", model, stop=["zz", "ef"]), ("bcd", "stop"))
            result = self.client.infer(
                model, tensors(input_ids=np.array([5, 0])), parameters={"stop": "d"}
            )
            self.assertEqual(result.as_numpy("text_output"), [b"bc"])
            self.assertEqual(result.as_numpy("token_ids").tolist(), [1, 2, 3])
            self.assertTrue(
                self.client.get_model_config(model).config.model_transaction_policy.decoupled
            )
        self.assertEqual(self.metric("generated_tokens_total", model="file"), 9 + 3 + 5 + 3)

    def test_sampling(self):
        self.start()
        hot = {"temperature": 5, "max_tokens": 30, "ignore_eos": True}
        texts = [self.generate("a", seed=seed, **hot)[0] for seed in (1, 1, 2)]
        self.assertEqual(texts[0], texts[1])
        self.assertNotEqual(texts[0], texts[2])
        for narrow in [{"top_k": 1}, {"top_p": 0.01}]:
            self.assertEqual(self.generate("a", **hot | narrow | {"max_tokens": 9})[0], "bcdefghij")

    def test_server_sent_events(self):
        self.start()
        for model in ["file", "folder"]:
            events = self.events({"text_input": "w", "id": "mine"}, model)
            self.assertEqual([e["text_output"] for e in events], [*'xyz"\n', "", "é", "!", "", ""])
            self.assertEqual([e["finish_reason"] for e in events], [""] * 9 + ["stop"])
            self.assertEqual([i for e in events for i in e["token_ids"]], list(range(23, SIZE)))
            self.assertEqual({(e["model_name"], e["id"]) for e in events}, {(model, "mine")})
        (whole,) = self.events({"input_ids": [0], "max_tokens": 2, "stream": False})
        self.assertEqual(whole["text_output"], "bc")

    def test_many_generations_on_one_grpc_stream(self):
        self.start()
        ends = queue.Queue()
        self.client.start_stream(lambda result, error: ends.put(error or result))
        pieces = {f"{model} {letter}": [] for model in ["file", "folder"] for letter in "abcdefghw"}
        for key in pieces:
            self.client.async_stream_infer(
                key[:-2], prompt(key[-1]), request_id=key, enable_empty_final_response=True
            )
        unfinished = set(pieces)
        while unfinished:
            result = ends.get(timeout=PATIENCE)
            response = result.get_response()
            self.assertIn(response.id, unfinished)
            pieces[response.id].append(result.as_numpy("text_output")[0].decode())
            if response.parameters["triton_final_response"].bool_param:
                unfinished.remove(response.id)
        for key, texts in pieces.items():
            self.assertEqual(
                "".join(texts), (string.ascii_lowercase[:23] + AFTER_W).partition(key[-1])[2]
            )
            self.assertEqual(len(texts), SIZE - TOKENS.index(key[-1]))

    def test_tokens_arrive_before_the_end_and_hanging_up_cancels(self):
        self.start("--threads", "1", self.model("count"))
        link = self.send("/v2/models/file/generate_stream", {"text_input": "a", "ignore_eos": True})
        received = b""
        while b'"text_output":"c"' not in received:
            received += link.recv(4096)
        # This takes the only thread, so the generation cannot end by itself.
        blocker = self.client.async_infer("count", counting(FOREVER), lambda **_: None, priority=1)
        self.await_metric(1, "requests", model="count", state="running")
        link.close()
        self.await_metric(1, "requests_ended_total", model="file", outcome="cancelled")
        blocker.cancel()

    def test_a_client_that_does_not_read_holds_nothing(self):
        self.start("--max_requests", "1")
        self.send(
            "/v2/models/folder/generate_stream",
            {"text_input": "a", "ignore_eos": True, "id": "i" * 256},
        )
        self.await_metric(1, "requests_ended_total", outcome="succeeded")
        self.assertEqual(self.generate("w", "folder")[0], AFTER_W)

    def test_clients_that_leave_at_any_moment(self):
        self.start("--threads", "2")

        def visit(seed):
            random = np.random.default_rng(seed)
            settings = {"ignore_eos": True, "max_tokens": int(random.choice([1, 5, 2000]))}
            model, pause = random.choice(["file", "folder"]), random.choice([0, 0.001, 0.02])
            if seed % 2:
                with self.send(
                    f"/v2/models/{model}/generate_stream", {"text_input": "a"} | settings
                ):
                    return time.sleep(pause)
            with self.connect() as client:
                client.start_stream(lambda **_: None)
                for _ in range(3):
                    client.async_stream_infer(model, prompt("a"), parameters=settings)
                time.sleep(pause)
                client.stop_stream(cancel_requests=True)

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(visit, range(200)))
        self.await_metric(0, "requests")
        self.await_metric(0, "cache_pages", state="used")
        self.assertEqual(self.generate("w")[0], AFTER_W)
        self.assertGreater(self.stop()["cancelled"], 0)

    def test_refusals(self):
        self.start()
        for changes, code, message in [
            ({"text_input": None}, 400, "give one of"),
            ({"input_ids": [1]}, 400, "give one of"),
            ({"text_input": None, "input_ids": [SIZE]}, 400, str(SIZE)),
            ({"text_input": None, "input_ids": [[1], [2]]}, 400, "input_ids: expected an integer"),
            ({"text_input": None, "input_ids": [0] * 9000}, 400, "the context is 8192"),
            ({"text_input": "a" * 9000}, 400, "the context is 8192"),
            ({"text_input": "a" * (2 << 20)}, 400, "past the limit"),
            ({"max_tokens": 0}, 400, "max_tokens"),
            ({"temperature": -1}, 400, "temperature"),
            ({"stop": [1]}, 400, "'stop' must be"),
            ({"stop": ["a"] * 17}, 400, "16 strings"),
            ({"frequency_penalty": 1}, 501, "'frequency_penalty'"),
            ({"sequence_id": 1}, 501, "'sequence_id'"),
        ]:
            for action in ["generate", "generate_stream"]:
                with self.subTest(message):
                    actual, answer = self.fetch(
                        f"/v2/models/file/{action}", {"text_input": "a"} | changes
                    )
                    self.assertEqual(actual, code)
                    self.assertIn(message, answer["error"])
        code, answer = self.fetch(
            "/v2/models/file/generate_stream", {"text_input": "a", "id": "i" * 257}
        )
        self.assertEqual((code, answer["error"][:14]), (400, "the id is past"))
        with self.assertRaisesRegex(InferenceServerException, "one element of type BYTES"):
            self.client.infer("file", tensors(text_input=np.array([1])))

    def test_reloading_under_load(self):
        self.start()

        def until_changed(_):
            while (text := self.generate("a", max_tokens=8)[0]) == "bcdefghi":
                pass
            return text

        with ThreadPoolExecutor(4) as pool:
            texts = pool.map(until_changed, range(4))
            (self.folder / "file.gguf").write_bytes(b"GGUF, but no more")
            self.server.send_signal(signal.SIGHUP)
            self.printed("kept the old file: ")
            write_gguf(self.folder / "file.gguf", stride=2)
            self.server.send_signal(signal.SIGHUP)
            self.assertEqual(set(texts), {"cegikmoq"})
