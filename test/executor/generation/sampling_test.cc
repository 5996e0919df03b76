// How tokens are chosen, and where a generation and its text end.
#include <algorithm>
#include <cmath>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "executor/generation/sampler.h"
#include "executor/generation/text_stream.h"
#include "test/executor/generation/tiny_model.h"
#include "test/support/check.h"
#include "test/support/tensors.h"

namespace troupe::test {
namespace {

void CheckShares(const Sampling& sampling, const std::vector<float>& expected) {
  constexpr int kDraws = 1024;
  const float logits[] = {std::log(0.1f), std::log(0.4f), -INFINITY, std::log(0.2f),
                          std::log(0.3f)};
  std::vector<float> shares(std::size(logits));
  // The draws are evenly spaced, so the shares are right to one draw.
  for (uint64_t i = 0; i < kDraws; ++i)
    shares[SampleToken(logits, sampling, i * (UINT64_MAX / kDraws)).value()] += 1.f / kDraws;
  CHECK_CLOSE(Tensor::FromVector(shares), Tensor::FromVector(expected), 2. / kDraws);
}

TEST_CASE("Tokens are drawn with the probabilities that the settings give them") {
  CheckShares({}, {0, 1, 0, 0, 0});
  CheckShares({.temperature = 1e-30}, {0, 1, 0, 0, 0});
  CheckShares({.temperature = 1}, {0.1, 0.4, 0, 0.2, 0.3});
  CheckShares({.temperature = 0.5}, {1 / 30., 16 / 30., 0, 4 / 30., 9 / 30.});
  CheckShares({.temperature = 1, .top_k = 2}, {0, 4 / 7., 0, 0, 3 / 7.});
  CheckShares({.temperature = 1, .top_p = 0.75}, {0, 4 / 9., 0, 2 / 9., 3 / 9.});
  CheckShares({.temperature = 1, .top_p = 1e-9}, {0, 1, 0, 0, 0});
  CheckShares({.temperature = 1, .top_k = 3, .top_p = 0.75}, {0, 4 / 7., 0, 0, 3 / 7.});
  CHECK_ERROR(SampleToken({1, NAN}, {}, 0), "token 1 is NaN");
  CHECK_ERROR(SampleToken({-INFINITY}, {}, 0), "-infinity");
}

TEST_CASE("Text that may begin a stop string is held back") {
  TextStream stream({"aab", "xyz"});
  CHECK(stream.Append("1a", false) == "1");
  CHECK(stream.Append("ax", false) == "aa");
  CHECK(stream.Append("aaa", false) == "xa");
  CHECK(stream.Append("b2xyz", false).empty());
  CHECK(stream.has_stopped());
  CHECK(stream.TakeText() == "1aaxa");
  CHECK(TextStream({"aab"}).Append("aa", true) == "aa");
}

TEST_CASE("A generation ends at a stop token, its length or its context") {
  Engine engine({.threads = 1});
  LanguageModel model = TinyModel{.context = 16}.Build();
  model.end_tokens = {9};
  const Generator generator = Must(Generator::Prepare(engine, model));
  Prompt prompt = {.tokens = {1, 2}, .stop_tokens = {7}};
  Dictate(prompt, {5, 9, 7, 6});
  CHECK(Must(generator.Run(prompt)).tokens == std::vector<int64_t>{5, 9});
  prompt.stop_at_end_tokens = false;
  CHECK(Must(generator.Run(prompt)).tokens == std::vector<int64_t>{5, 9, 7});
  CHECK(Must(generator.Run(prompt)).end == Generation::End::kStopToken);
  prompt.max_tokens = 2;
  CHECK(Must(generator.Run(prompt)).end == Generation::End::kMaxTokens);
  const Generation full = Must(generator.Run({.tokens = {1, 2}, .stop_at_end_tokens = false}));
  CHECK(full.end == Generation::End::kContextFull);
  CHECK(full.tokens.size() == 15);
  CHECK(full.prompt_tokens == 2);
}

TEST_CASE("Greedy tokens are the likeliest that are not suppressed, and a seed repeats others") {
  Engine engine({.threads = 1});
  LanguageModel model = TinyModel().Build();
  const Generator generator = Must(Generator::Prepare(engine, model));
  Prompt prompt = {.tokens = {3, 4}, .max_tokens = 20};
  const std::vector<int64_t> greedy = Must(generator.Run(prompt)).tokens;
  const auto logits = RecordLogits(prompt);
  CHECK(Must(generator.Run(prompt)).tokens == greedy);
  CHECK(std::max_element(logits->begin(), logits->begin() + kTinyVocabulary) - logits->begin() ==
        greedy[0]);
  model.suppressed_first_tokens = {greedy[0]};
  CHECK(Must(Must(Generator::Prepare(engine, model)).Run({.tokens = {3, 4}})).tokens[0] !=
        greedy[0]);

  prompt.sampling.temperature = 2;
  const auto draw = [&](const RunOptions& options) {
    return Must(generator.Run(prompt, options)).tokens;
  };
  CHECK(draw({}) != draw({}));
  CHECK(draw({.seed = 1}) == draw({.seed = 1}));
  prompt.sampling.seed = 5;
  CHECK(draw({}) == draw({.seed = 1}));
}

TEST_CASE("Text streams in whole characters, and ends before a stop string") {
  // The fourth and fifth tokens are the two bytes of "é".
  const absl::StatusOr<Tokenizer> tokenizer = Tokenizer::FromJson(R"({
      "model": {"type": "BPE", "merges": [], "vocab": {"a": 0, "b": 1, "Ġ": 2, "Ã": 3, "©": 4}},
      "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
      "decoder": {"type": "ByteLevel"}})");
  if (absl::IsUnimplemented(tokenizer.status())) return SayUntested("the tokeniser");
  Engine engine({.threads = 1});
  LanguageModel model = TinyModel().Build();
  model.tokenizer = Must(tokenizer);
  const Generator generator = Must(Generator::Prepare(engine, model));
  CHECK_ERROR(generator.Run({.text = "a", .stop_strings = {"\xa9"}}), "within a UTF-8 character");
  Prompt prompt = {.text = "ab a", .stop_strings = {"ab"}};
  Dictate(prompt, {2, 3, 4, 20, 0, 0, 1, 2});
  Future future = generator.RunAsync(prompt);
  std::string pieces;
  while (const std::optional<Partial> partial = future.Next())
    pieces += partial->Get<Token>()->text + "|";
  CHECK(pieces == " ||é|||a||");
  const Generation generation = *Must(future.Get()).Get<Generation>("generation");
  CHECK(generation.text == " éa");
  CHECK(generation.end == Generation::End::kStopString);
  CHECK(generation.prompt_tokens == 4);
}

TEST_CASE("A wrong prompt or a failing hook fails only its own request") {
  Engine engine({.threads = 1});
  const Generator generator = Must(Generator::Prepare(engine, TinyModel{.context = 16}.Build()));
  CHECK_ERROR(generator.Run({}), "no tokens");
  CHECK_ERROR(generator.Run({.text = "a"}), "no tokeniser");
  CHECK_ERROR(generator.Run({.tokens = RandomTokens(1, 17)}), "17 tokens", "context is 16");
  CHECK_ERROR(generator.Run({.tokens = {32}}), "token 32", "vocabulary of 32");
  CHECK_ERROR(generator.Run({.tokens = {1}, .features = Tensor::Scalar(1.f)}), "no features");
  CHECK_ERROR(generator.Run({.tokens = {1}, .max_tokens = 0}), "max_tokens");
  CHECK_ERROR(generator.Run({.tokens = {1}, .sampling = {.temperature = NAN}}), "temperature");
  CHECK_ERROR(generator.Run({.tokens = {1}, .sampling = {.top_p = 0}}), "top_p");
  CHECK_ERROR(generator.Run({.tokens = {1}, .stop_strings = {"a"}}), "no tokeniser");
  const auto throwing = [](absl::Span<const int64_t>, absl::Span<float>) -> absl::Status {
    throw std::runtime_error("no grammar");
  };
  CHECK_ERROR(generator.Run({.tokens = {1}, .on_logits = throwing}), "on_logits", "no grammar");
  CHECK_OK(generator.Run({.tokens = {1}}));
  CHECK(generator.metrics().used_pages == 0);
}

}  // namespace
}  // namespace troupe::test
