// Walks an elementwise operator's output in blocks whose operands are simple to address.
#ifndef TROUPE_KERNELS_COMMON_BROADCAST_H_
#define TROUPE_KERNELS_COMMON_BROADCAST_H_

#include <array>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "graph/base/size_limits.h"
#include "troupe/context.h"

namespace troupe {

inline constexpr int kMaxElementwiseOperands = 3;

// Consecutive elements of the output, seen as a matrix, and where each operand's elements for it
// lie. Offsets and strides count elements.
struct BroadcastBlock {
  struct Operand {
    int64_t RowStart(int64_t row) const { return offset + row * row_stride; }

    int64_t offset = 0;
    int64_t row_stride = 0;
    int64_t step = 0;  // Along a row: 1, or 0 if the row repeats one element.
  };

  int64_t offset = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  std::array<Operand, kMaxElementwiseOperands> operands;
};

// Merges neighbouring axes that all operands treat alike, so that rows are as long as they can be.
class Broadcasting {
 public:
  Broadcasting(const Shape& output, absl::Span<const Shape* const> operands);

  // Visits blocks that cover the output, in parallel. Each thread gets a contiguous part of the
  // tensor, as in the kernels before and after this one, so the data tends to stay in its cache.
  void ForEachBlock(Context& context, double element_ns,
                    absl::FunctionRef<void(const BroadcastBlock&)> visit) const;

 private:
  struct Axis {
    int64_t size = 1;
    std::array<int64_t, kMaxElementwiseOperands> strides = {};
  };

  // The largest block that starts at element `begin` and stops by `end`.
  BroadcastBlock BlockAt(int64_t begin, int64_t end) const;

  std::array<Axis, kMaxRank> axes_;  // Innermost first.
  int rank_ = 0;
  int64_t size_ = 1;
};

}  // namespace troupe

#endif  // TROUPE_KERNELS_COMMON_BROADCAST_H_
