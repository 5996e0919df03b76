#include "kernels/common/broadcast.h"

#include <algorithm>

namespace troupe {

Broadcasting::Broadcasting(const Shape& output, absl::Span<const Shape* const> operands) {
  std::array<int64_t, kMaxElementwiseOperands> inside = {1, 1, 1};
  for (size_t depth = 1; depth <= output.size(); ++depth) {
    Axis axis = {.size = output[output.size() - depth]};
    if (axis.size == 1) continue;
    bool merges = rank_ > 0;
    for (size_t i = 0; i < operands.size(); ++i) {
      const Shape& shape = *operands[i];
      if (depth <= shape.size() && shape[shape.size() - depth] != 1) {
        axis.strides[i] = inside[i];
        inside[i] *= axis.size;
      }
      merges = merges && axis.strides[i] == axes_[rank_ - 1].strides[i] * axes_[rank_ - 1].size;
    }
    if (merges) {
      axes_[rank_ - 1].size *= axis.size;
    } else {
      axes_[rank_++] = axis;
    }
    size_ *= axis.size;
  }
}

BroadcastBlock Broadcasting::BlockAt(int64_t begin, int64_t end) const {
  const Axis& columns = axes_[0];
  const Axis& rows = axes_[1];
  BroadcastBlock block = {.offset = begin, .rows = 1};
  for (int i = 0; i < kMaxElementwiseOperands; ++i) {
    block.operands[i] = {.row_stride = rows.strides[i], .step = columns.strides[i]};
  }
  std::array<int64_t, kMaxRank> position = {};
  for (int64_t axis = 0, rest = begin; rest > 0; rest /= axes_[axis++].size) {
    position[axis] = rest % axes_[axis].size;
    for (int i = 0; i < kMaxElementwiseOperands; ++i) {
      block.operands[i].offset += position[axis] * axes_[axis].strides[i];
    }
  }
  block.columns = std::min(columns.size - position[0], end - begin);
  if (block.columns == columns.size && rank_ > 1) {
    block.rows = std::min(rows.size - position[1], (end - begin) / columns.size);
  }
  return block;
}

void Broadcasting::ForEachBlock(Context& context, double element_ns,
                                absl::FunctionRef<void(const BroadcastBlock&)> visit) const {
  // Even 64 bools fill a cache line, so no two threads write the same one.
  constexpr int64_t kGrain = 64;
  const int64_t grains = (size_ + kGrain - 1) / kGrain;
  context.ParallelFor(grains, kGrain * element_ns, [&](int64_t first, int64_t last) {
    const int64_t end = std::min(last * kGrain, size_);
    for (int64_t at = first * kGrain; at < end;) {
      const BroadcastBlock block = BlockAt(at, end);
      visit(block);
      at += block.rows * block.columns;
    }
  });
}

}  // namespace troupe
