"""Greedy tokens of published models, against transformers'.

`./dev compare` exports the models and runs this in Optimum's environment. It is skipped in others.
"""

import importlib.util
import json
import subprocess
import unittest
import wave

import numpy as np
from test_fixture import CACHE, ROOT, SHARED

PROMPT = "The three most important things about the history of computing are"
COUNT = 40


def exported(name):
    return CACHE / "exports" / name.split("/")[1]


def generate(model, *arguments):
    command = [ROOT / "build/bin/troupe", "generate", model, "--max-tokens", str(COUNT), "--json"]
    return json.loads(subprocess.check_output([*command, *arguments]))["tokens"]


@unittest.skipUnless(importlib.util.find_spec("optimum"), "it needs optimum-onnx")
class GenerationTest(unittest.TestCase):
    def setUp(self):
        self.hub = importlib.import_module("transformers")

    def greedy(self, loader, name, text):
        ids = self.hub.AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids
        model = loader.from_pretrained(name).float()
        return ids.shape[1], model.generate(ids, max_new_tokens=COUNT, do_sample=False)[0].tolist()

    def test_decoders(self):
        for name in ("HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2"):
            with self.subTest(name):
                length, tokens = self.greedy(self.hub.AutoModelForCausalLM, name, PROMPT)
                folder = exported(name)
                self.assertEqual(generate(folder, "--prompt", PROMPT), tokens[length:])

    def test_t5(self):
        name, text = "google-t5/t5-small", f"translate English to German: {PROMPT} known."
        _, tokens = self.greedy(self.hub.AutoModelForSeq2SeqLM, name, text)
        folder = exported(name)
        for model in (folder, folder / "decoder_model_merged.onnx"):
            self.assertEqual(generate(model, "--prompt", text), tokens[1:])

    def test_whisper(self):
        speech = SHARED.parent / "inputs" / "speech.wav"
        if not speech.exists():
            print("\nSKIPPED: ../shared/inputs/speech.wav is absent")
            self.skipTest("no shared inputs")
        name = "openai/whisper-tiny"
        with wave.open(str(speech)) as file:
            sound = np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768
        extractor = self.hub.WhisperFeatureExtractor.from_pretrained(name)
        mel = extractor(sound, sampling_rate=16000, return_tensors="pt").input_features
        model = self.hub.WhisperForConditionalGeneration.from_pretrained(name)
        tokens = model.generate(mel, language="en", task="transcribe")[0].tolist()
        folder = exported(name)
        np.save(folder / "mel.npy", mel.numpy())
        start = "<|en|><|transcribe|><|notimestamps|>"
        self.assertEqual(
            generate(folder, "--features", folder / "mel.npy", "--special", "--prompt", start),
            [*tokens, model.generation_config.eos_token_id],
        )
