"""The tokeniser against the tokenizers package. `./dev compare` runs this."""

import json
import random
import subprocess
import tempfile
import unittest
from pathlib import Path

from test_fixture import CACHE, ROOT
from tokenizers import Tokenizer, Truncation

FOLDER = CACHE / "tokenizers"
MODELS = sorted(FOLDER.glob("*/tokenizer.json"))

TEXTS = [
    "",
    " ",
    "Hello, world! It's 3.14159 o'clock; they'RE here, we'll see, I'd've.",
    "Crème brûlée à São Paulo, naïve Ångström İstanbul ΟΔΥΣΣΕΥΣ Straße ǅ ſ",
    "de\u0301compose\u0301 a\u0323\u0307\u0301 \u0301lone \u1112\u1161\u11ab Å ﬁne ｆｕｌｌ ½ ㍿ ﷺ",
    "東京は日本の首都です。한국어 中文，标点！ｶﾞｷﾞ 𠀀𪜀 ภาษาไทย नमस्ते दुनिया مرحبا ١٢٣ שָׁלוֹם",
    "🙂 👩‍👩‍👧‍👦 👍🏽 🇫🇷🇯🇵 ❤️ 1️⃣x",
    "def f(x):\n\tif x >= 10_000:  # todo\r\n        return {'a': [x**2, 0xFF]}\n\n\n",
    "  two  spaces\u00a0nb\u2003em\u3000wide\u200bzero\u00adsoft\ufeff\u2028line\x85next \t ",
    "«Well—don't», he said… (a+b)*c=$4.50; e-mail@x.org ¿qué? ~`^| ▁mark▁▁",
    "nul\x00 bell\x07 \x1c\x1f del\x7f \ufffd \ue000",
    "unaffable " + "x" * 101 + " " + "ab" * 2000 + " " * 300 + "1234567" * 9,
    (ROOT / "docs" / "serving.md").read_text(),
]


def mixed_texts(count):
    """Pieces of the texts above, side by side in new ways."""
    dice = random.Random(1)

    def piece():
        text = dice.choice(TEXTS[1:-2])
        start = dice.randrange(len(text))
        return text[start : start + dice.randint(1, 5)]

    return ["".join(piece() for _ in range(dice.randint(1, 12))) for _ in range(count)]


def troupe(file, requests):
    program = ROOT / "build" / "bin" / "tokenizer_driver"
    given = json.dumps([{"file": str(file)}, *requests])
    return json.loads(subprocess.check_output([program], input=given, text=True))[1:]


class TokenizerTest(unittest.TestCase):
    def check(self, file, texts):
        peer = Tokenizer.from_file(str(file)).compile()
        requests = [{"texts": [text], "parse_special_tokens": True} for text in texts]
        for text, answer in zip(texts, troupe(file, requests), strict=True):
            expected = peer.encode(text, padding=None, truncation=None).ids
            self.assertEqual(answer.get("ids", answer), expected, ascii(text[:200]))
            self.assertEqual(answer["text"], peer.decode(expected), ascii(text[:200]))

    def check_changed(self, model, **parts):
        file = json.loads((FOLDER / model / "tokenizer.json").read_text())
        file["model"] |= parts.pop("settings", {})
        with tempfile.TemporaryDirectory() as folder, self.subTest(parts=parts):
            path = Path(folder) / "tokenizer.json"
            path.write_text(json.dumps(file | parts))
            self.check(path, TEXTS + mixed_texts(300))

    def test_hub_models(self):
        self.assertGreaterEqual(len(MODELS), 9)
        for file in MODELS:
            with self.subTest(file.parent.name):
                self.check(file, TEXTS + mixed_texts(2000))

    def test_special_tokens_only_when_asked(self):
        for file in MODELS:
            added = json.loads(file.read_text())["added_tokens"]
            texts = [f"a {t['content']} b{t['content']}{t['content']}  c" for t in added[::-1][:8]]
            specials = {t["id"]: t["content"] for t in added if t["special"]}
            unknown = {id for id, text in specials.items() if "unk" in text.lower()}
            requests = [{"texts": [t], "add_special_tokens": False} for t in specials.values()]
            with self.subTest(file.parent.name):
                self.check(file, texts)
                made = {id for answer in troupe(file, requests) for id in answer["ids"]}
                self.assertLessEqual(made & specials.keys(), unknown)

    def test_pairs_and_truncation(self):
        dice = random.Random(2)
        strategies = ["longest_first", "only_first", "only_second"]
        for file in MODELS:
            peer = Tokenizer.from_file(str(file)).compile()
            requests = [
                {
                    "texts": ["a b c d e f g h i j k l"[: dice.randint(1, 23)] for _ in range(n)],
                    "add_special_tokens": dice.random() < 0.7,
                    "max_tokens": dice.randint(5, 22),
                    "truncate": dice.randrange(3) if n == 2 else 0,
                    "keep_end": dice.random() < 0.5,
                }
                for n in [1, 2, 2] * 100
            ]
            for request, answer in zip(requests, troupe(file, requests), strict=True):
                texts, side = request["texts"], "left" if request["keep_end"] else "right"
                cut = Truncation(request["max_tokens"], strategies[request["truncate"]], side)
                try:
                    encoding = peer.encode(
                        texts if len(texts) == 2 else texts[0],
                        add_special_tokens=request["add_special_tokens"],
                        padding=None,
                        truncation=cut,
                    )
                except Exception:
                    self.assertIn("error", answer, (file, request))
                    continue
                actual = answer.get("ids"), answer.get("type_ids")
                self.assertEqual(actual, (encoding.ids, encoding.type_ids), (file, request))

    def test_other_normalizers(self):
        for steps in [
            [{"type": "NFC"}],
            [{"type": "NFKC"}, {"type": "Lowercase"}],
            [{"type": "NFKD"}, {"type": "StripAccents"}],
            [{"type": "NFD"}, {"type": "Nmt"}],
            [
                {"type": "Strip", "strip_left": True, "strip_right": True},
                {"type": "Replace", "pattern": {"Regex": r"\s+"}, "content": "_"},
                {"type": "Prepend", "prepend": "▁"},
            ],
        ]:
            self.check_changed(
                "whisper-tiny", normalizer={"type": "Sequence", "normalizers": steps}
            )

    def test_other_pre_tokenizers(self):
        def split(regex, behavior="Isolated", invert=False):
            pattern = {"Regex": regex}
            return {"type": "Split", "pattern": pattern, "behavior": behavior, "invert": invert}

        llama3 = (
            r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|"
            r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
        )
        behaviors = ["Removed", "Isolated", "Contiguous", "MergedWithPrevious", "MergedWithNext"]
        bytes_only = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
        for step in [
            split(llama3),
            split(llama3.replace("{1,3}", "")),
            split(r" ?[^(\s|[.,!?…。，、।۔،])]+"),
            split(r"\p{L}+|\p{N}", "Removed", invert=True),
            {"type": "Whitespace"},
            {"type": "Digits", "individual_digits": False},
            {"type": "CharDelimiterSplit", "delimiter": "e"},
            *({"type": "Punctuation", "behavior": behavior} for behavior in behaviors),
        ]:
            steps = [step, bytes_only | {"use_regex": False}]
            self.check_changed(
                "whisper-tiny",
                pre_tokenizer={"type": "Sequence", "pretokenizers": steps},
                settings={"ignore_merges": True},
            )
        for scheme in ["first", "never"]:
            metaspace = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme}
            metaspace["split"] = scheme == "never"
            self.check_changed("flan-t5-small", pre_tokenizer=metaspace, decoder=metaspace)
