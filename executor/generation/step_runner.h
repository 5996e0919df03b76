#ifndef TROUPE_EXECUTOR_GENERATION_STEP_RUNNER_H_
#define TROUPE_EXECUTOR_GENERATION_STEP_RUNNER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "executor/generation/step/step_graph.h"
#include "executor/memory/allocator.h"
#include "kernels/paged/pages.h"
#include "troupe/executor.h"

namespace troupe {

// Packs the tokens of a step into rows, and runs its graph. One thread at a time may use it.
class StepRunner {
 public:
  StepRunner(const Executor& executor, const StepSizes& sizes, int64_t max_segments,
             std::optional<Trace> trace);

  const StepSizes& sizes() const { return sizes_; }
  // Any thread may call this one.
  int64_t bytes_held() const { return executor_.counters().bytes_held; }

  void Clear();
  // `segment` needs no rows yet. With `is_picked`, its last token gets logits, and the result is
  // their index.
  std::optional<size_t> Add(Segment segment, absl::Span<const int64_t> tokens, bool is_picked);
  absl::Status Run();

  // These last until the next Clear.
  absl::Span<float> logits(size_t index);
  int64_t likeliest(size_t index) const { return outputs_[1].data<int64_t>()[index]; }

  // Runs a sequence twice, between different neighbours, and refuses a model whose results differ.
  // That finds the nodes which mix tokens without showing it in their shapes.
  absl::Status CheckIsolation(Allocator& allocator);

 private:
  const Executor executor_;
  const StepSizes sizes_;
  const RunOptions options_;

  std::vector<int64_t> tokens_;
  std::vector<int64_t> positions_;
  std::vector<Segment> segments_;  // All of them, of which the first `num_segments_` have rows.
  size_t num_segments_ = 0;
  std::vector<int64_t> picks_;
  Outputs outputs_;
};

// CheckIsolation needs so many.
inline constexpr int64_t kLeastSegments = 3;

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_GENERATION_STEP_RUNNER_H_
