import asyncio
import pickle
import tempfile
import unittest
from pathlib import Path

from support import WORDS, of_input, write_language_model

import troupe


def setUpModule():
    global folder
    folder = Path(unittest.enterModuleContext(tempfile.TemporaryDirectory()))
    write_language_model(folder)


class TokenizerTest(unittest.TestCase):
    def setUp(self):
        self.tokenizer = pickle.loads(pickle.dumps(troupe.Tokenizer(folder)))

    def test_encoding(self):
        encode = self.tokenizer.encode
        self.assertEqual(encode("ones two"), ([1, 3, 8, 4, 2], [0] * 5, False))
        self.assertEqual(encode("one two", max_tokens=3, keep_end=True), ([1, 4, 2], [0] * 3, True))
        self.assertEqual(encode(("one", "two")).type_ids, [0, 0, 0, 1, 1])
        self.assertEqual(encode("[SEP]", parse_special_tokens=True).ids, [1, 2, 2])
        self.assertEqual(
            self.tokenizer.encode_batch(["one", "two"]), [encode("one"), encode("two")]
        )
        self.assertRaisesRegex(TypeError, "list of texts", self.tokenizer.encode_batch, "one")
        self.assertRaisesRegex(ValueError, "UTF-8", encode, b"\xff")

    def test_padding(self):
        ids, mask, types = self.tokenizer.encode_padded(["one", ("one", "two")], pad_id=9)
        self.assertEqual(ids.tolist(), [[1, 3, 2, 9, 9], [1, 3, 2, 4, 2]])
        self.assertEqual(mask.tolist(), [[1, 1, 1, 0, 0], [1] * 5])
        self.assertEqual(types.tolist(), [[0] * 5, [0, 0, 0, 1, 1]])
        self.assertEqual(self.tokenizer.encode_padded([]).input_ids.shape, (0, 0))

    def test_decoding(self):
        ids = self.tokenizer.encode_padded(["ones two"]).input_ids[0]
        self.assertEqual(self.tokenizer.decode(ids), "ones two")
        self.assertEqual(list(self.tokenizer.decode_stream(ids)), ["one", "s", " two"])
        self.assertEqual((self.tokenizer.id_of("two"), self.tokenizer.token_of(99)), (4, None))
        self.assertEqual(len(self.tokenizer), len(WORDS))


class GeneratorTest(unittest.TestCase):
    def setUp(self):
        self.generator = pickle.loads(pickle.dumps(troupe.Generator(folder, max_context=64)))

    def test_ways_to_end(self):
        run = self.generator.run
        self.assertEqual((self.generator.context, self.generator.vocabulary), (64, len(WORDS)))
        self.assertEqual(run(troupe.Prompt(tokens=[6])), (" fives", [7, 8, 9], "stop_token", 1))
        self.assertEqual(run(troupe.Prompt(tokens=[3], max_tokens=2)).end, "max_tokens")
        self.assertEqual(run(troupe.Prompt(tokens=[3], stop_strings=["fo"])).text, " two three ")
        endless = troupe.Prompt(tokens=[3], stop_at_end_tokens=False)
        self.assertEqual(self.generator.submit(endless).result().end, "context_full")
        self.assertGreater(self.generator.metrics().generated_tokens, 60)
        self.assertEqual(self.generator.metrics().time_to_first_token.count, 4)

    def test_streaming(self):
        tokens = self.generator.stream("one")
        self.assertEqual("".join(token.text for token in tokens), "one two three four fives")
        self.assertEqual(tokens.result().tokens, [3, 4, 5, 6, 7, 8, 9])

        async def read():
            return [token.id async for token in self.generator.stream("one")]

        self.assertEqual(asyncio.run(read()), tokens.result().tokens)
        self.assertEqual(self.generator.tokenizer.id_of("end"), 9)

    def test_sampling_and_a_hook_on_the_logits(self):
        def sample(seed):
            prompt = troupe.Prompt("one", temperature=1, seed=seed, stop_at_end_tokens=False)
            return self.generator.run(prompt).tokens

        self.assertEqual(sample(1), sample(1))
        self.assertNotEqual(sample(1), sample(2))

        def count_down(tokens, logits):
            logits[5 - len(tokens)] = 100

        prompt = troupe.Prompt("one", max_tokens=3, on_logits=count_down)
        self.assertEqual(self.generator.run(prompt).tokens, [5, 4, 3])
        with self.assertRaisesRegex(troupe.Error, "IndexError"):
            self.generator.run(troupe.Prompt("one", on_logits=lambda tokens, _: tokens[0]))

    def test_within_a_graph(self):
        def body(b, x):
            prompt = b.stage(lambda n: troupe.Prompt("one", max_tokens=n), x, returns=troupe.Prompt)
            return b.stage(lambda result: result.text.upper(), b.call(self.generator.graph, prompt))

        partials = troupe.prepare(of_input(body)).partials([2])
        self.assertEqual([partial.value for partial in partials], [(3, "one"), (4, " two")])
        self.assertEqual(partials.result(), {"y": "ONE TWO"})
