// Which models a generator takes, and that it computes what they do.
#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

#include "kernels/common/isa.h"
#include "test/executor/generation/tiny_model.h"
#include "test/support/check.h"
#include "test/support/tensors.h"

namespace troupe::test {
namespace {

// Generates a few tokens, and compares their logits with those of the whole sequence at once.
void CheckLogits(const TinyModel& model, int64_t length, const GeneratorOptions& options = {},
                 double tolerance = 1e-4) {
  Engine engine({.threads = 2});
  const Generator generator = Must(Generator::Prepare(engine, model.Build(), options));
  const std::vector<int64_t> given = RandomTokens(length, length);
  Prompt prompt = {.tokens = given, .max_tokens = 6, .sampling = {.temperature = 1, .seed = 1}};
  const auto logits = RecordLogits(prompt);
  const std::vector<int64_t> generated = Must(generator.Run(std::move(prompt))).tokens;
  std::vector<int64_t> read = model.has_encoder ? std::vector<int64_t>{0} : given;
  read.insert(read.end(), generated.begin(), generated.end() - 1);
  std::vector<float> expected = model.ReferenceLogits(read, given);
  expected.erase(expected.begin(), expected.end() - 6 * kTinyVocabulary);
  CHECK_CLOSE(Tensor::FromVector(*logits), Tensor::FromVector(expected), tolerance);
}

template <class Body>
void ForEachIsa(const Body& body) {
  const char* const outer = std::getenv("TROUPE_MAX_ISA");
  const std::string restored = outer != nullptr ? outer : "";
  for (const Isa isa : SupportedIsas()) {
    INFO(isa.name());
    setenv("TROUPE_MAX_ISA", std::string(isa.name()).c_str(), /*overwrite=*/1);
    body();
  }
  setenv("TROUPE_MAX_ISA", restored.c_str(), /*overwrite=*/1);
}

absl::Status PrepareTiny(const TinyModel& model, const GeneratorOptions& options = {}) {
  Engine engine({.threads = 1});
  return Generator::Prepare(engine, model.Build(), options).status();
}

TEST_CASE("Each form of decoder gives the logits that it gives on a whole sequence") {
  using enum TinyModel::Mask;
  CheckLogits({}, 1);
  CheckLogits({}, 61, {.max_step_tokens = 25});
  CheckLogits({.heads = 2, .key_heads = 2, .depth = 80}, 20);
  CheckLogits({.layers = 1, .heads = 26, .key_heads = 1, .depth = 2}, 20);
  CheckLogits({.has_past = true}, 20);
  CheckLogits({.has_past = true, .is_merged = true}, 20);
  CheckLogits({.mask = kTriangular}, 20);
  CheckLogits({.window = 1}, 20);
  CheckLogits({.window = 9, .has_slopes = true, .has_past = true}, 70);
  CheckLogits({.has_encoder = true}, 300);
  CheckLogits({.has_past = true, .is_merged = true, .has_encoder = true}, 3);
}

TEST_CASE("A dynamically quantised decoder rounds each token by itself") {
  const auto multiply_as_integers = [](GraphBuilder& b, Value x) {
    const Values rounded = b.Op("DynamicQuantize", {x});
    const Value weights = b.Cast(b.Constant(Random(3).Floats({16, 16}, -100, 100)), DType::kInt8);
    const Value sums = b.Op("IntegerMatMul", {rounded[0], weights, rounded[2]});
    return b.Mul(b.Cast(sums, DType::kFloat32), b.Mul(rounded[1], b.Constant(0.005f)));
  };
  CheckLogits({.has_past = true, .alter = multiply_as_integers}, 20, {.max_step_tokens = 7}, 3e-2);
}

TEST_CASE("A long context's mask is never computed whole") {
  using enum TinyModel::Mask;
  for (const TinyModel::Mask mask : {kCompared, kTriangular, kScattered})
    CheckLogits({.layers = 1, .context = 30'000, .mask = mask}, 9, {.max_context = 30'000});
}

TEST_CASE("On each instruction set, a token's bits do not depend on steps, prefixes or threads") {
  const TinyModel models[] = {{.layers = 1, .heads = 3, .key_heads = 1, .depth = 20},
                              {.heads = 2, .key_heads = 1, .window = 70, .has_slopes = true}};
  const std::vector<int64_t> tokens = RandomTokens(5, 270);
  for (const TinyModel& model : models) {
    std::vector<float> expected = model.ReferenceLogits(tokens);
    expected.erase(expected.begin(), expected.end() - kTinyVocabulary);
    ForEachIsa([&] {
      for (const DType dtype : {DType::kFloat32, DType::kFloat16}) {
        std::vector<float> first;
        for (const int64_t step : {512, 37, 1}) {
          Engine engine({.threads = step == 37 ? 1 : 3});
          const Generator generator = Must(Generator::Prepare(
              engine, model.Build(), {.max_step_tokens = step, .cache_dtype = dtype}));
          for (int repeat = 0; repeat < 2; ++repeat) {
            Prompt prompt = {.tokens = tokens, .max_tokens = 1};
            const auto logits = RecordLogits(prompt);
            CHECK_OK(generator.Run(std::move(prompt)));
            if (first.empty()) first = *logits;
            CHECK(*logits == first);
          }
          CHECK(generator.metrics().shared_tokens == 256);
        }
        CHECK_CLOSE(Tensor::FromVector(first), Tensor::FromVector(expected),
                    dtype == DType::kFloat32 ? 1e-4 : 2e-2);
      }
    });
  }
}

TEST_CASE("A model that a cache would change is refused, with the reason") {
  using enum TinyModel::Mask;
  CHECK_ERROR(PrepareTiny({.mask = kAbsent}), "(Attention)", "no causal mask");
  CHECK_ERROR(PrepareTiny({.mask = kInBlocks}), "(Attention)", "more than the distance");
  const auto centre = [](GraphBuilder& b, Value x) {
    return b.Sub(x, Value(b.Op("ReduceMax", {x, b.Ints({1})}, {{"keep_dims", 1}})));
  };
  CHECK_ERROR(PrepareTiny({.alter = centre}), "(ReduceMax)", "mixes tokens");
  const auto normalize = [](GraphBuilder& b, Value x) { return b.Softmax(x, 1); };
  CHECK_ERROR(PrepareTiny({.alter = normalize}), "mixes tokens");
  const auto accumulate = [](GraphBuilder& b, Value x) {
    return Value(b.Op("CumSum", {x, b.Ints({1})}));
  };
  CHECK_ERROR(PrepareTiny({.alter = accumulate}), "mixes tokens");
  const auto add_rows_before = [](GraphBuilder& b, Value x) {
    const Value ones = b.Cast(b.Op("Equal", {x, x}), DType::kFloat32);
    return b.Add(x, b.Op("Sin", {b.Op("CumSum", {b.Mul(ones, b.Constant(0.3f)), b.Ints({1})})[0]}));
  };
  CHECK_ERROR(PrepareTiny({.alter = add_rows_before}), "mixes tokens");
  const auto scale_by_length = [](GraphBuilder& b, Value x) {
    return b.Mul(x, b.Cast(b.Op("Size", {x}), DType::kFloat32));
  };
  CHECK_ERROR(PrepareTiny({.alter = scale_by_length}), "(Mul)", "more than each token's position");
  const auto add_input = [](GraphBuilder& b, Value x) {
    return b.Add(x, b.Input("noise", DType::kFloat32, {1}));
  };
  CHECK_ERROR(PrepareTiny({.alter = add_input}), "input 'noise'");
}

TEST_CASE("Options that cannot work are refused") {
  CHECK_ERROR(PrepareTiny({}, {.max_context = 513}), "context", "512", "513");
  CHECK_ERROR(PrepareTiny({}, {.max_sequences = 0}), "max_sequences");
  CHECK_ERROR(PrepareTiny({}, {.max_cache_bytes = 100}), "max_cache_bytes", "one page");
  CHECK_ERROR(PrepareTiny({}, {.cache_dtype = DType::kInt8}), "int8");

  Engine engine({.threads = 1});
  LanguageModel model = TinyModel{.has_encoder = true}.Build();
  model.context = 600;
  CHECK_ERROR(Generator::Prepare(engine, model), "a context of 600");
  model.context = 512;
  model.encoder.reset();
  CHECK_ERROR(Generator::Prepare(engine, model), "needs an encoder");
}

}  // namespace
}  // namespace troupe::test
