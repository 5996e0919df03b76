// `troupe generate` and `troupe bench --generate`, on a folder as ONNX Runtime's model builder
// writes it.
#ifdef TROUPE_WITH_ONNX

#include <algorithm>
#include <string>
#include <vector>

#include "nlohmann/json.hpp"
#include "test/graph/formats/onnx/writer.h"
#include "test/support/files.h"
#include "test/tools/program.h"

namespace troupe::test {
namespace {

Proto GroupedDecoder() {
  Random random(1);
  OnnxGraph graph;
  graph.Input("input_ids", {DType::kInt64, {"batch", "tokens"}})
      .Input("attention_mask", {DType::kInt64, {"batch", "total"}})
      .Input("past_key_values.0.key", {"batch", 2, "past", 4})
      .Input("past_key_values.0.value", {"batch", 2, "past", 4})
      .Initializer("embeddings", random.Floats({20, 32}, -2, 2))
      .Initializer("cos", random.Floats({16, 2}))
      .Initializer("sin", random.Floats({16, 2}))
      .Initializer("weights", random.Floats({16, 20}))
      .Initializer("axis", Ints({1}))
      .Initializer("one", Tensor::Scalar<int64_t>(1))
      .Node("count = ReduceSum(attention_mask, axis)")
      .Node("last = Sub(count, one)")
      .Node("last32 = Cast(last)", {{"to", 6}})
      .Node("shape = Shape(attention_mask)")
      .Node("total = Gather(shape, one)")
      .Node("total32 = Cast(total)", {{"to", 6}})
      .Node("x = Gather(embeddings, input_ids)")
      .Node(
          "y, key, value = com.microsoft.GroupQueryAttention(x, , , past_key_values.0.key, "
          "past_key_values.0.value, last32, total32, cos, sin)",
          {{"num_heads", 4}, {"kv_num_heads", 2}, {"do_rotary", 1}, {"local_window_size", 5}})
      .Node("logits = MatMul(y, weights)")
      .Outputs("logits, key, value");
  return graph.Model();
}

// Feeds one token at a time, with the file's own cache.
std::vector<int64_t> GreedyTokensOf(const Proto& model, const std::vector<int64_t>& prompt,
                                    size_t count) {
  std::vector<int64_t> tokens = prompt;
  std::vector<Tensor> results = {Tensor(), Make({1, 2, 0, 4}, {}), Make({1, 2, 0, 4}, {})};
  for (int64_t i = 0; tokens.size() < prompt.size() + count; ++i) {
    const Tensor mask = Make<int64_t>({1, i + 1}, std::vector<int64_t>(i + 1, 1));
    results =
        Must(RunProto(model, {Make<int64_t>({1, 1}, {tokens[i]}), mask, results[1], results[2]}));
    const absl::Span<const float> logits = results[0].values<float>();
    if (i + 1 == std::ssize(tokens))
      tokens.push_back(std::max_element(logits.begin(), logits.end()) - logits.begin());
  }
  return {tokens.end() - static_cast<ptrdiff_t>(count), tokens.end()};
}

TEST_CASE("generate gives the tokens that the file's own cache gives") {
  const TemporaryFolder folder;
  CHECK_EXIT(Troupe({"generate", folder / "", "--tokens", "1"}), 1, "no model.onnx");
  const Proto model = GroupedDecoder();
  folder.Write("model.onnx", model.bytes);
  CHECK_EXIT(Troupe({"generate", folder / "", "--tokens", "1"}), 1, "a context of 2048");
  folder.Write("genai_config.json", R"({"model": {"context_length": 16}})");
  const std::vector<std::string> command = {"generate",     folder / "", "--tokens", "3,1,4",
                                            "--max-tokens", "9",         "--json"};
  const auto generated = [&] {
    const ProgramResult result = Troupe(command);
    CHECK_EXIT(result, 0, "\"text\":\"\"");
    return nlohmann::json::parse(result.out)["tokens"].get<std::vector<int64_t>>();
  };
  std::vector<int64_t> expected = GreedyTokensOf(model, {3, 1, 4}, 9);
  CHECK(generated() == expected);

  folder.Write("generation_config.json", nlohmann::json{{"eos_token_id", {expected[2]}}}.dump());
  expected.erase(std::ranges::find(expected, expected[2]) + 1, expected.end());
  CHECK(generated() == expected);
  CHECK_EXIT(Troupe({"bench", folder / "", "--generate", "2-5,3", "--in-flight", "3", "--seconds",
                     "0.01", "--json"}),
             0, "prompt_tokens_per_s", "decode_tokens_per_s");

  CHECK_EXIT(Troupe({"bench", folder / "", "--generate", "10,7"}), 1, "context of 16");
  CHECK_EXIT(Troupe({"bench", folder / "", "--generate", "2-10,7"}), 1, "context of 16");
  for (const char* const lengths : {"10", "2-10", "5-2,3", "2,5,3", "2,5-3", "-2,3"})
    CHECK_EXIT(Troupe({"bench", folder / "", "--generate", lengths}), 2, "--generate");
  CHECK_EXIT(Troupe({"generate", folder / ""}), 2, "--prompt or --tokens");
  CHECK_EXIT(Troupe({"generate", folder / "", "--tokens", "1,x"}), 2, "--tokens");
  CHECK_EXIT(Troupe({"generate", folder / "", "--tokens", "20"}), 1, "vocabulary of 20");
  CHECK_EXIT(Troupe({"generate", folder / "", "--prompt", "a"}), 1, "no tokeniser");
  folder.Write("config.json", R"({"eos_token_id": "end"})");
  CHECK_EXIT(Troupe(command), 1, "config.json", "eos_token_id");
}

}  // namespace
}  // namespace troupe::test

#endif  // TROUPE_WITH_ONNX
