#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "test/graph/formats/gguf/writer.h"
#include "test/support/files.h"
#include "test/support/ops.h"
#include "troupe/generator.h"

namespace troupe::test {
namespace {

TEST_CASE("A generator continues as the plain decoder does, with the file's own settings") {
  const std::string architecture = GENERATE("llama", "qwen3");
  GgufSpec spec = RandomDecoder(architecture, GgufType::kF32);
  spec.keys["tokenizer.ggml.eos_token_id"] = 9u;
  spec.keys["tokenizer.ggml.eot_token_id"] = 10u;
  const TemporaryFolder folder;
  folder.Write("config.json", "Another model's");
  const LanguageModel model = Must(LanguageModel::Load(folder.Write("m.gguf", spec.Serialize())));
  CHECK(model.context == 64);
  CHECK(model.end_tokens == std::vector<int64_t>{9, 10});
  CHECK(!model.tokenizer);

  std::vector<int64_t> tokens = {3, 1, 4};
  Engine engine;
  const Generator generator = Must(Generator::Prepare(engine, model));
  const Generation made =
      Must(generator.Run({.tokens = tokens, .max_tokens = 6, .stop_at_end_tokens = false}));
  REQUIRE(made.tokens.size() == 6);
  for (const int64_t token : made.tokens) {
    const Tensor logits =
        Must(Interpret(model.decoder, {Make({1, std::ssize(tokens)}, tokens)}))[0];
    const absl::Span<const float> last = logits.values<float>().last(logits.dim(2));
    CHECK(std::max_element(last.begin(), last.end()) - last.begin() == token);
    tokens.push_back(token);
  }
}

TEST_CASE("The file's vocabulary becomes the tokeniser") {
  GgufSpec spec = RandomDecoder("llama", GgufType::kQ8_0, {.layers = 1, .vocabulary = 4});
  spec.keys["tokenizer.ggml.model"] = "gpt2";
  spec.keys["tokenizer.ggml.pre"] = "smollm";
  spec.keys["tokenizer.ggml.tokens"] = std::vector<std::string>{"a", "b", "ab", "<s>"};
  spec.keys["tokenizer.ggml.token_type"] = std::vector<int32_t>{1, 1, 1, 3};
  spec.keys["tokenizer.ggml.merges"] = std::vector<std::string>{"a b"};
  spec.keys["tokenizer.ggml.bos_token_id"] = 3u;
  spec.keys["tokenizer.ggml.add_bos_token"] = 1u;
  const TemporaryFolder folder;
  const auto load = [&] { return LanguageModel::Load(folder.Write("m.gguf", spec.Serialize())); };
  if (absl::IsUnimplemented(Tokenizer::FromJson("{}").status()))
    return SayUntested("a build without the tokeniser reads no vocabulary");
  CHECK(Must(Must(load()).tokenizer.value().Encode("aba")).ids == std::vector<int64_t>{3, 2, 0});
  spec.keys["tokenizer.ggml.pre"] = "unheard-of";
  CHECK_ERROR(load(), "m.gguf", "its vocabulary", "unheard-of");
  spec.keys["tokenizer.ggml.tokens"] = 4u;
  CHECK_ERROR(load(), "m.gguf", "'tokenizer.ggml.tokens' must be an array of strings");
}

}  // namespace
}  // namespace troupe::test
