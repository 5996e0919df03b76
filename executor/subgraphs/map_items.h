#ifndef TROUPE_EXECUTOR_SUBGRAPHS_MAP_ITEMS_H_
#define TROUPE_EXECUTOR_SUBGRAPHS_MAP_ITEMS_H_

#include <cstddef>
#include <vector>

#include "executor/subgraphs/subgraph_values.h"

namespace troupe {

// One firing of Map, as the runs of its body. Between Begin and End, different items may be run on
// different threads.
class Mapping {
 public:
  Mapping(const Node& node, const Limits& limits);

  // The operands must last until End.
  absl::Status Begin(absl::Span<OpData* const> operands);

  size_t size() const { return size_; }
  // Once for each item.
  void TakeArguments(size_t item, std::vector<OpData>& arguments);
  absl::Span<OpData> results(size_t item) { return {&results_[item * num_results_], num_results_}; }

  absl::Status End(absl::Span<OpData> outputs, AllocateTensor allocate);
  // Drops all values, as End does too.
  void Clear() { results_ = std::vector<OpData>(); }

 private:
  absl::StatusOr<Tensor> Stack(size_t result, AllocateTensor allocate);
  TensorType TypeWithoutItems(size_t result) const;

  const Graph& body_;
  const Limits& limits_;
  const absl::Span<const int64_t> listed_;
  const size_t num_results_;

  absl::Span<OpData* const> operands_;
  size_t size_ = 0;
  std::vector<OpData> results_;  // Item by item.
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_SUBGRAPHS_MAP_ITEMS_H_
