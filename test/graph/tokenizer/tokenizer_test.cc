#include "troupe/tokenizer.h"

#include <atomic>

#include "test/graph/tokenizer/files.h"
#include "test/support/check.h"
#include "test/support/files.h"
#include "test/support/threads.h"

namespace troupe::test {
namespace {

TEST_CASE("No text becomes a special token unless that is asked for") {
  const EncodeOptions plain = {.add_special_tokens = false};
  const EncodeOptions trusted = {.add_special_tokens = false, .parse_special_tokens = true};
  CHECK(Cut(WordPieceFile(), "a[SEP]b", plain) == "a [ sep ] b");
  CHECK(Cut(WordPieceFile(), "a[SEP]b", trusted) == "a [SEP] b");
  // These two are in their models' vocabularies, as the best piece and as a merge.
  CHECK(Cut(UnigramFile(), "a</s>", plain) == "▁a <unk> s <unk>");
  CHECK(Cut(UnigramFile(), "a</s>＜/s＞", trusted) == "▁a </s> ▁ <unk> s <unk>");
  Json file = ByteLevelFile();
  file["model"]["ignore_merges"] = GENERATE(false, true);
  CHECK(Cut(file, "<>", plain) == "< >");
  CHECK(Cut(file, "<>", trusted) == "<>");
}

TEST_CASE("Other added tokens are always found, by their own rules") {
  Json file = ByteLevelFile();
  file["normalizer"] = {{"type", "Lowercase"}};
  AddToken(file, "XY", {{"normalized", true}});
  AddToken(file, "XYZ", {{"normalized", false}});
  AddToken(file, "w", {{"single_word", true}, {"normalized", false}, {"lstrip", true}});
  AddToken(file, "é!", {{"rstrip", true}});
  CHECK(Cut(file, "xYz XYZ") == "XY z Ġ XYZ");
  CHECK(Cut(file, "a  w aw w1") == "a w Ġ a w Ġ w 1");
  CHECK(Cut(file, "é!  a") == "é! a");
  const Tokenizer tokenizer = Must(Read(file));
  CHECK(Must(tokenizer.Decode({*tokenizer.IdOf("é!")})) == "é!");
}

TEST_CASE("Pairs get their model's layout") {
  const Tokenizer bert = Must(Read(WordPieceFile()));
  CHECK(Spell(bert, bert.EncodePair("a", "b b")) == "[CLS] a [SEP] b b [SEP]");
  CHECK(Must(bert.EncodePair("a", "b b")).type_ids == std::vector<int64_t>{0, 0, 0, 1, 1, 1});
  Json file = WordPieceFile();
  file["post_processor"]["type"] = "RobertaProcessing";
  const Tokenizer roberta = Must(Read(file));
  CHECK(Spell(roberta, roberta.EncodePair("a", "b")) == "[CLS] a [SEP] [SEP] b [SEP]");
  const Tokenizer reversed = Must(Read(UnigramFile()));
  CHECK(Spell(reversed, reversed.EncodePair("a", "b")) == "▁ b </s> ▁a");
  CHECK(Must(reversed.EncodePair("a", "b")).type_ids == std::vector<int64_t>{2, 2, 0, 0});
}

TEST_CASE(
    "Truncation counts the special tokens, and cuts the text and the end that are asked for") {
  const Tokenizer bert = Must(Read(WordPieceFile()));
  CHECK(Spell(bert, bert.Encode("a b ab", {.max_tokens = 4})) == "[CLS] a b [SEP]");
  CHECK(Spell(bert, bert.Encode("a b ab", {.max_tokens = 4, .keep_end = true})) ==
        "[CLS] b ab [SEP]");
  CHECK(Must(bert.Encode("a b ab", {.max_tokens = 4})).truncated);
  CHECK(!Must(bert.Encode("a b ab", {.max_tokens = 5})).truncated);
  const auto pair = [&](size_t max_tokens, Truncate truncate) {
    return bert.EncodePair("a a a a", "b b b", {.max_tokens = max_tokens, .truncate = truncate});
  };
  CHECK(Spell(bert, pair(9, Truncate::kLonger)) == "[CLS] a a a [SEP] b b b [SEP]");
  CHECK(Spell(bert, pair(6, Truncate::kLonger)) == "[CLS] a a [SEP] b [SEP]");
  CHECK(Spell(bert, pair(7, Truncate::kFirst)) == "[CLS] a [SEP] b b b [SEP]");
  CHECK(Spell(bert, pair(8, Truncate::kSecond)) == "[CLS] a a a a [SEP] b [SEP]");
  CHECK_ERROR(pair(7, Truncate::kSecond), "may not be cut has 4 tokens");
  CHECK_ERROR(pair(2, Truncate::kLonger), "special tokens need 3");
}

TEST_CASE("A special token of very many ids is refused before they are read") {
  Json file = UnigramFile();
  file["post_processor"]["special_tokens"]["end"]["ids"] = std::vector(1000, 1);
  CHECK_ERROR(Read(file), "special_tokens.end.ids", "at most 256");
}

TEST_CASE("Decoding undoes encoding, whole or piece by piece") {
  for (const Json& file : {ByteLevelFile(), SentencePieceFile()}) {
    const Tokenizer tokenizer = Must(Read(file));
    DecodeStream stream(tokenizer);
    Random random(3);
    for (int round = 0; round < 300; ++round) {
      const std::string text = RandomText(random, 12);
      const std::vector<int64_t> ids = Must(tokenizer.Encode(text)).ids;
      CHECK(Must(tokenizer.Decode(ids)) == text);
      std::string pieces;
      for (const int64_t id : ids) {
        const std::string piece = Must(stream.Next(id));
        CHECK_OK(tokenizer.Encode(piece));  // It is UTF-8.
        pieces += piece;
      }
      CHECK(pieces + stream.Finish() == text);
    }
  }
}

TEST_CASE("Decoding cleans up, skips special tokens, and mends or refuses what is wrong") {
  const Tokenizer bert = Must(Read(WordPieceFile()));
  const std::vector<int64_t> ids = Must(bert.Encode("aba, b")).ids;
  CHECK(Must(bert.Decode(ids)) == "aba, b");
  CHECK(Must(bert.Decode(ids, {.skip_special_tokens = false})) == "[CLS] aba, b [SEP]");
  CHECK_ERROR(bert.Decode({bert.size()}), "no token has the id 15");
  CHECK_ERROR(DecodeStream(bert).Next(-1), "no token has the id -1");
  CHECK((!bert.TokenOf(99) && !bert.IdOf("zz")));
  const Tokenizer unigram = Must(Read(UnigramFile()));
  CHECK(Must(unigram.Decode(Must(unigram.Encode("ab ba")).ids)) == "ab ba");
  // A byte's id is its value.
  const Tokenizer bytes = Must(Read(ByteLevelFile()));
  CHECK(Must(bytes.Decode({0xE4, 0xB8, 'a', 0x80, 0xED, 0xA0, 0xF0, 0x9F})) ==
        "\uFFFDa\uFFFD\uFFFD\uFFFD\uFFFD");
}

TEST_CASE("Text that is not UTF-8 is refused") {
  const Tokenizer tokenizer = Must(Read(ByteLevelFile()));
  for (const char* bad :
       {"\x80", "\xC0\x80", "\xE4\xB8", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xFF"})
    CHECK_ERROR(tokenizer.Encode(std::string("123456789") + bad), "not UTF-8 at byte 9");
  CHECK_ERROR(tokenizer.EncodePair("a", "\xFF"), "second text");
}

TEST_CASE("Tokens do not depend on what was encoded before, or on other threads") {
  for (const Json& file : EachKindOfFile()) {
    Random random(4);
    std::vector<std::pair<std::string, std::vector<int64_t>>> cases;
    for (int i = 0; i < 20; ++i) {
      const std::string text = RandomText(random, 26, {"a", "b", "a", "b", "a", "b", " "});
      cases.emplace_back(text, Must(Must(Read(file)).Encode(text)).ids);
    }
    const Tokenizer shared = Must(Read(file));
    std::atomic<int> wrong = 0;
    OnThreads(4, [&](int thread) {
      Random dice(thread);
      for (int round = 0; round < 500; ++round) {
        const auto& [text, ids] = cases[dice.Int(0, 19)];
        wrong += shared.Encode(text)->ids != ids;
        shared.Encode(RandomText(dice, 26, {"a", "b"})).IgnoreError();
      }
    });
    CHECK(wrong == 0);
  }
}

TEST_CASE("A file or its folder is loaded, and errors name it") {
  const TemporaryFolder folder;
  CHECK_ERROR(Tokenizer::Load(folder / ""), "tokenizer.json");
  const std::string json = WordPieceFile().dump();
  folder.Write("tokenizer.json", json);
  CHECK(Must(Tokenizer::Load(folder / "")).size() == 15);
  folder.Write("short.json", json.substr(0, 100));
  CHECK_ERROR(Tokenizer::Load(folder / "short.json"), "short.json", "not JSON, from byte 101");
  CHECK_ERROR(Tokenizer::FromJson(std::string(100'000, '[') + std::string(100'000, ']')),
              "nests deeper than 128");
  std::string lists = "[";
  while (lists.size() < 100'000) lists += "[[]],";
  CHECK_ERROR(Tokenizer::FromJson(lists + "0]"), "too many lists");
  CHECK_ERROR(Tokenizer::FromJson(R"(["\")" + std::string(100'000, '[') + R"("])"),
              "model is missing");
}

TEST_CASE("What a file has wrong, or that is not supported, is named") {
  const auto with = [](Json file, const char* place, const char* value) {
    file[Json::json_pointer(place)] = Json::parse(value);
    return Read(file);
  };
  const Json bpe = ByteLevelFile();
  CHECK_ERROR(with(bpe, "/model/type", R"("WordLevel")"), "UNIMPLEMENTED", "WordLevel");
  CHECK_ERROR(with(bpe, "/model/dropout", "0.1"), "UNIMPLEMENTED", "model.dropout");
  CHECK_ERROR(with(bpe, "/pre_tokenizer/type", R"("UnicodeScripts")"), "UNIMPLEMENTED",
              "UnicodeScripts");
  CHECK_ERROR(with(bpe, "/decoder/type", R"("CTC")"), "UNIMPLEMENTED", "decoder.type", "CTC");
  CHECK_ERROR(with(bpe, "/post_processor/type", R"("New")"), "UNIMPLEMENTED", "New");
  CHECK_ERROR(with(bpe, "/model/merges/1", R"("a zz")"), "merge 1");
  CHECK_ERROR(with(bpe, "/model/merges/1", "3"), "model.merges[1]");
  CHECK_ERROR(with(bpe, "/model/vocab/zz", "4000000000"), "model.vocab.zz", "below");
  CHECK_ERROR(with(bpe, "/model/vocab/zz", "0"), "another token");
  CHECK_ERROR(with(bpe, "/added_tokens/0/id", "0"), "added_tokens[0].id", "another token");
  const Json unigram = UnigramFile();
  const char* const regex = "/normalizer/normalizers/1/pattern/Regex";
  CHECK_ERROR(with(unigram, regex, R"("[a-z&&b]")"), "UNIMPLEMENTED", "normalizers[1]", "&&");
  CHECK_ERROR(with(unigram, regex, R"x("(a)\\1")x"), "UNIMPLEMENTED", "back references");
  CHECK_ERROR(with(unigram, regex, R"x("(a")x"), "parenthesis");
  CHECK_ERROR(with(unigram, "/model/unk_id", "99"), "model.unk_id");
  CHECK_ERROR(with(unigram, "/post_processor/pair/0/Sequence/id", R"("A")"), "A and B once each");
  CHECK_ERROR(with(unigram, "/post_processor/special_tokens/end/ids/0", "99"), "the id of a token");
  CHECK_ERROR(with(SentencePieceFile(), "/decoder/decoders/3/stop", "1"), "UNIMPLEMENTED", "Strip");
}

TEST_CASE("A file with any one value changed is refused, or works") {
  const Json others = Json::parse(R"([null, -1, 3, 1e30, true, "", "é", [], {}, [[]]])");
  for (Json file : {WordPieceFile(), UnigramFile()}) {
    const Json leaves = file.flatten();
    for (const auto& leaf : leaves.items()) {
      for (const Json& other : others) {
        file[Json::json_pointer(leaf.key())] = other;
        const absl::StatusOr<Tokenizer> tokenizer = Tokenizer::FromJson(file.dump());
        const absl::StatusOr<Encoding> encoding =
            tokenizer.ok()
                ? tokenizer->EncodePair("ab é[SEP]", "</s>b", {.parse_special_tokens = true})
                : tokenizer.status();
        CHECK(!absl::IsUnknown(encoding.status()));
        if (encoding.ok()) CHECK_OK(tokenizer->Decode(encoding->ids));
      }
      file[Json::json_pointer(leaf.key())] = leaf.value();
    }
  }
}

}  // namespace
}  // namespace troupe::test
