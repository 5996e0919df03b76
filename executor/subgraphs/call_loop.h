#ifndef TROUPE_EXECUTOR_SUBGRAPHS_CALL_LOOP_H_
#define TROUPE_EXECUTOR_SUBGRAPHS_CALL_LOOP_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "executor/subgraphs/subgraph_values.h"
#include "graph/ir/ir.h"
#include "troupe/op_data.h"

namespace troupe {

// One firing of ForEachCall. It cuts each call's arguments out of the batch's tensors, and joins
// the calls' results again.
//
// An error here fails only the batch, whose calls then run again alone. A lone call's values pass
// through whole and unchecked, so it never fails here.
class CallLoop {
 public:
  explicit CallLoop(const Node& node);

  // The operands must last until End.
  void Begin(absl::Span<OpData* const> operands);
  bool done() const { return results_.size() == first_rows_.size(); }

  // The body's arguments for the next call, and then its results, which are moved from.
  absl::Status TakeArguments(std::vector<OpData>& arguments) const;
  void Accept(absl::Span<OpData> results);

  absl::Status End(absl::Span<OpData> outputs, AllocateTensor allocate);
  void Clear() { results_.clear(); }

 private:
  // The indices that belong to one call, along an axis whose size is a multiple of the batch's
  // rows.
  struct Share {
    int64_t begin;
    int64_t size;
  };

  absl::StatusOr<Share> ShareOf(size_t call, const Shape& batch_shape, int64_t axis) const;
  absl::StatusOr<Tensor> CutOut(size_t call, const Tensor& batch, int64_t axis) const;
  absl::StatusOr<Tensor> Join(size_t output, AllocateTensor allocate) const;

  const absl::Span<const int64_t> input_axes_;
  const absl::Span<const int64_t> output_axes_;
  absl::Span<OpData* const> operands_;  // Without the first, which tells the calls apart.
  std::vector<int64_t> first_rows_;     // By call.
  int64_t total_rows_ = 0;
  std::vector<std::vector<OpData>> results_;  // By call, for those that have run.
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_SUBGRAPHS_CALL_LOOP_H_
