#ifndef TROUPE_EXECUTOR_SUBGRAPHS_CONTROL_FLOW_H_
#define TROUPE_EXECUTOR_SUBGRAPHS_CONTROL_FLOW_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "executor/subgraphs/subgraph_values.h"
#include "graph/ir/ir.h"
#include "troupe/op_data.h"

namespace troupe {

// One firing of Call, If or Loop, as the runs of subgraphs that it takes. Whoever runs them calls
// Begin, then Accept after each run for as long as there is a next one, and then End.
class ControlFlow {
 public:
  ControlFlow(const Node& node, const Limits& limits);

  // The operands must last until End.
  absl::Status Begin(absl::Span<OpData* const> operands);

  // The attribute whose graph runs next; nothing once the last has run.
  const std::optional<GraphKey>& next() const { return next_; }
  // For that run, which may move them out, and where it puts its outputs.
  absl::Span<OpData> arguments() { return absl::MakeSpan(arguments_); }
  absl::Span<OpData> results() { return absl::MakeSpan(results_); }
  absl::Status Accept();

  absl::Status End(absl::Span<OpData> outputs, AllocateTensor allocate);
  // Drops all tensors, as End does too.
  void Clear();

 private:
  // Decides on another iteration. The condition and the carried values are in `results_`.
  absl::Status Iterate();

  const Node& node_;
  const Limits& limits_;
  const Graph* const body_;  // Null unless it is a Loop.
  const size_t num_carried_;

  absl::Span<OpData* const> operands_;
  std::optional<GraphKey> next_;
  std::vector<OpData> arguments_;
  std::vector<OpData> results_;
  int64_t iteration_ = 0;
  int64_t max_trips_ = 0;
  std::vector<std::vector<Tensor>> scanned_;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_SUBGRAPHS_CONTROL_FLOW_H_
