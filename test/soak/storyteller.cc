#include "test/soak/storyteller.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <random>
#include <utility>

#include "test/soak/verdict.h"
#include "troupe/builder.h"

namespace troupe::soak {
namespace {

constexpr int64_t kStoryWidth = 16;  // Also the size of the vocabulary.
constexpr int64_t kStoryPageBytes = 64 * kStoryWidth * 2 * sizeof(float);

// One head of causal attention.
LanguageModel StoryModel() {
  GraphBuilder b;
  std::minstd_rand random;
  const auto weights = [&] {
    std::vector<float> numbers(kStoryWidth * kStoryWidth);
    for (float& number : numbers) number = std::uniform_real_distribution<float>(-1, 1)(random);
    return b.Constant(OrFail(Tensor::FromVector({kStoryWidth, kStoryWidth}, numbers), "weights"));
  };
  const Value ids = b.Input("input_ids", DType::kInt64, {"batch", "tokens"});
  const Value x = b.Op("Gather", {weights(), ids});
  const auto head = [&] {
    const Value projected = b.MatMul(x, weights());
    return b.Op("Unsqueeze", {projected, b.Ints({1})})[0];
  };
  const Value query = head();
  const Value key = head();
  const Value value = head();
  const Value square = b.Op("Gather", {b.Op("Shape", {ids}), b.Ints({1, 1})});
  const Value mask = b.Op("Trilu", {b.Op("Expand", {b.Constant(-INFINITY), square}),
                                    b.Constant(Tensor::Scalar(int64_t{1}))});
  const Value scores = b.Add(b.MatMul(query, b.Transpose(key, {0, 1, 3, 2})), mask);
  b.Output("logits", b.Op("Squeeze", {b.MatMul(b.Softmax(scores), value), b.Ints({1})}));
  return {.decoder = OrFail(b.Finish(), "the decoder"), .context = 256};
}

}  // namespace

Storyteller::Storyteller(Engine& engine, Ledger& ledger)
    : generator_(OrFail(
          Generator::Prepare(engine, StoryModel(),
                             {.max_step_tokens = 48, .max_cache_bytes = 5 * kStoryPageBytes}),
          "the generator")) {
  // Prepare makes two requests, to see that sequences do not affect each other.
  for (int i = 0; i < 2; ++i) ledger.Count(absl::StatusCode::kOk);
  // The longer prompts share their first pages.
  for (int64_t length = 1; length < 160; length += 17) {
    Prompt prompt = {.max_tokens = 8, .sampling = {.temperature = 1, .seed = length}};
    for (int64_t i = 0; i < length; ++i)
      prompt.tokens.push_back((i * i + length % 2) % kStoryWidth);
    stories_.push_back({prompt, OrFail(generator_.Run(prompt), "a generation").tokens});
    ledger.Count(absl::StatusCode::kOk);
  }
}

void Storyteller::RunAndJudge(Ledger& ledger, uint64_t seed, RunOptions options) const {
  std::mt19937_64 random(seed);
  options.max_partials = 1 + static_cast<int>(random() % 8);
  std::vector<std::pair<const Story*, Future>> readers(1 + random() % 6);
  for (auto& [story, future] : readers) {
    story = &stories_[random() % stories_.size()];
    future = generator_.RunAsync(story->prompt, options);
  }
  std::ranges::shuffle(readers, random);
  for (auto& [story, future] : readers) {
    const size_t cancels_after = random() % 32;
    size_t count = 0;
    while (const std::optional<Partial> partial = future.Next()) {
      if (count == story->tokens.size() || partial->Get<Token>()->id != story->tokens[count])
        Fail("token ", count, " of a generation is wrong");
      if (++count == cancels_after) future.Cancel();
    }
    const absl::Status status = future.Get().status();
    const bool is_right =
        (status.ok() && count == story->tokens.size()) ||
        (absl::IsCancelled(status) && cancels_after > 0 && count >= cancels_after) ||
        (absl::IsDeadlineExceeded(status) && options.deadline != absl::InfiniteFuture());
    if (!is_right) Fail("a generation ended after ", count, " tokens, with ", status.ToString());
    ledger.Count(status.code());
  }
}

void Storyteller::CheckAtRest() const {
  if (!Eventually([&] { return generator_.metrics().used_pages == 0; }))
    Fail("the generator has lost ", generator_.metrics().used_pages, " pages");
}

}  // namespace troupe::soak
