// The operators that TFLite and NNAPI both inherit from TensorFlow, written in terms of Troupe's.
// Most return no error, because the builder keeps it. Axes, bounds and sizes that are passed as
// Values are int64 vectors, which the model may compute; inference follows that arithmetic wherever
// the numbers are known.
#ifndef TROUPE_GRAPH_FORMATS_LOWERING_TENSORFLOW_OPS_H_
#define TROUPE_GRAPH_FORMATS_LOWERING_TENSORFLOW_OPS_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "troupe/builder.h"

namespace troupe::tensorflow {

// Stack joins `parts` along a new axis, and Unstack takes them apart again.
Value Stack(GraphBuilder& b, absl::Span<const Value> parts, int64_t axis);
Values Unstack(GraphBuilder& b, Value x, int64_t axis, int64_t count);

Value Reverse(GraphBuilder& b, Value x, Value axes);

// A size of -1 takes the rest of its axis.
Value Slice(GraphBuilder& b, Value x, Value starts, Value sizes);

// A NumPy subscript. Each mask has a bit for each of its entries.
struct Subscript {
  Value starts;
  Value ends;
  std::vector<int64_t> steps;
  int32_t open_start_mask = 0;
  int32_t open_end_mask = 0;
  int32_t index_mask = 0;  // Takes the element at the start, and drops the axis.
  int32_t new_axis_mask = 0;
  int32_t ellipsis_mask = 0;
  bool ends_are_lengths = false;
};
absl::StatusOr<Value> StridedSlice(GraphBuilder& b, Value x, const Subscript& subscript);

// Moves blocks between the batch and the `count` axes after it. `x` has rank `rank`, and the
// sizes of the blocks divide those of its axes.
struct Blocks {
  Value sizes;
  int64_t count;
  int64_t rank;
};
Value SpaceToBatch(GraphBuilder& b, Value x, const Blocks& blocks);
Value BatchToSpace(GraphBuilder& b, Value x, const Blocks& blocks);

// The attributes of Resize for a channels-last image. `mode` is "linear" or "nearest".
absl::StatusOr<Attributes> ResizeAttributes(std::string_view mode, bool align_corners,
                                            bool half_pixel_centers);

// The attributes of Lrn that match TensorFlow's parameters.
Attributes LrnAttributes(int64_t radius, float bias, float alpha, float beta);

Value L2Normalize(GraphBuilder& b, Value x, int64_t axis);

// `on` and `off` each have one element, in any rank.
Value OneHot(GraphBuilder& b, Value indices, Value depth, Value on, Value off, int64_t axis);

// In a quantised layer, a bias of plain integers has the input's scale times the weights' scale.
// This gives it that quantisation, and returns any other bias as it is. Scales that a file has
// `stated` are kept if they are that product up to rounding, since its converter had more digits.
Value ScaledBias(GraphBuilder& b, Value bias, Value x, Value weights,
                 absl::Span<const float> stated = {});

}  // namespace troupe::tensorflow

#endif  // TROUPE_GRAPH_FORMATS_LOWERING_TENSORFLOW_OPS_H_
