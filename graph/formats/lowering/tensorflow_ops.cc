#include "graph/formats/lowering/tensorflow_ops.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>
#include <string>
#include <utility>

#include "graph/base/dtype.h"
#include "graph/base/status.h"
#include "graph/formats/lowering/emitter.h"
#include "graph/ops/layers/quantization.h"

namespace troupe::tensorflow {
namespace {

// Slice clamps these to the ends of an axis.
constexpr int64_t kPastLast = INT64_MAX;
constexpr int64_t kBeforeFirst = INT64_MIN;

Value SelectNegative(Emitter& e, Value x, Value if_negative, Value otherwise) {
  return e.Select(e.Op("Less", {x, e.Ints({0})}), if_negative, otherwise);
}

// The end indices of slices that have `lengths` elements from `starts`. A negative start counts
// from the end of its axis, so if adding the length reaches zero, the slice goes to the end.
Value EndsAfter(Emitter& e, Value starts, Value lengths) {
  const Value ends = e.Add(starts, lengths);
  return SelectNegative(e, starts, SelectNegative(e, ends, ends, e.Ints({kPastLast})), ends);
}

// What a subscript does to each axis. Axes after an ellipsis are counted from the end, so the rank
// need not be known.
struct AxisCuts {
  // These lists have an element for each entry of the subscript that slices an axis.
  IntList entries, axes, steps;
  std::vector<bool> open_start, open_end, single;
  IntList first, last;  // What an open start and an open end stand for.

  IntList dropped;   // Axes of the input.
  IntList inserted;  // Axes of the output.
};

absl::StatusOr<AxisCuts> CutsOf(const Subscript& subscript) {
  const auto count = static_cast<int>(subscript.steps.size());
  if (count >= 32) return Invalid("there are ", count, " strides, which is too many");
  const uint32_t all = (uint32_t{1} << count) - 1;
  const uint32_t ellipsis = subscript.ellipsis_mask & all;
  const uint32_t added = subscript.new_axis_mask & all & ~ellipsis;
  const uint32_t shrunk = subscript.index_mask & all & ~ellipsis & ~added;
  if (std::popcount(ellipsis) > 1) return Invalid("there is more than one ellipsis");

  AxisCuts cuts;
  int input_axis = 0;
  int output_axis = 0;
  for (int i = 0; i < count; ++i) {
    const uint32_t bit = uint32_t{1} << i;
    if (ellipsis & bit) {
      input_axis = -std::popcount((all & ~added) >> (i + 1));
      output_axis = -std::popcount((all & ~shrunk) >> (i + 1));
      continue;
    }
    if (added & bit) {
      cuts.inserted.push_back(output_axis++);
      continue;
    }
    if (shrunk & bit) {
      cuts.dropped.push_back(input_axis);
    } else {
      ++output_axis;
    }
    const int64_t step = subscript.steps[i];
    cuts.entries.push_back(i);
    cuts.axes.push_back(input_axis++);
    cuts.steps.push_back(shrunk & bit ? 1 : step);
    cuts.open_start.push_back((subscript.open_start_mask & bit) != 0);
    cuts.open_end.push_back((subscript.open_end_mask & bit) != 0);
    cuts.single.push_back((shrunk & bit) != 0);
    cuts.first.push_back(step > 0 ? 0 : -1);
    cuts.last.push_back(step > 0 ? kPastLast : kBeforeFirst);
  }
  return cuts;
}

// A backward slice that starts before its axis is empty. Slice would take the first element, as
// ONNX does, unless the slice also ends there.
Value EndsOfBackwardSlices(Emitter& e, Value x, Value starts, Value ends, const AxisCuts& cuts) {
  std::vector<bool> at_risk(cuts.steps.size());
  for (size_t i = 0; i < at_risk.size(); ++i) at_risk[i] = cuts.steps[i] < 0 && !cuts.open_start[i];
  if (std::ranges::count(at_risk, true) == 0) return ends;
  const Value sizes = e.Gather(e.ShapeOf(x), e.Ints(cuts.axes), 0);
  return e.Select(e.Constant(Tensor::FromVector(at_risk)),
                  SelectNegative(e, e.Add(starts, sizes), e.Ints({0}), ends), ends);
}

Value SliceBy(Emitter& e, Value x, const Subscript& subscript, const AxisCuts& cuts) {
  const auto bounds = [&](Value all) { return e.Gather(all, e.Ints(cuts.entries), 0); };
  const auto where = [&](const std::vector<bool>& mask, Value chosen, Value otherwise) {
    return e.Select(e.Constant(Tensor::FromVector(mask)), chosen, otherwise);
  };
  const Value starts = where(cuts.open_start, e.Ints(cuts.first), bounds(subscript.starts));
  Value ends = bounds(subscript.ends);
  if (subscript.ends_are_lengths) ends = EndsAfter(e, starts, ends);
  ends = where(cuts.open_end, e.Ints(cuts.last), ends);
  if (!cuts.dropped.empty()) ends = where(cuts.single, EndsAfter(e, starts, e.Ints({1})), ends);
  ends = EndsOfBackwardSlices(e, x, starts, ends, cuts);
  return e.Op("Slice", {x, starts, ends, e.Ints(cuts.axes), e.Ints(cuts.steps)});
}

// The permutation that moves the block axes to the front. With two blocked axes, it goes from [N,
// H, block_h, W, block_w, rest...] to [block_h, block_w, N, H, W, rest...].
IntList BlocksFirst(const Blocks& blocks) {
  IntList perm;
  for (int64_t i = 0; i < blocks.count; ++i) perm.push_back(2 * i + 2);
  perm.push_back(0);
  for (int64_t i = 0; i < blocks.count; ++i) perm.push_back(2 * i + 1);
  while (std::ssize(perm) < blocks.rank + blocks.count) perm.push_back(std::ssize(perm));
  return perm;
}

IntList InverseOf(const IntList& perm) {
  IntList inverse(perm.size());
  for (int64_t i = 0; i < std::ssize(perm); ++i) inverse[perm[i]] = i;
  return inverse;
}

}  // namespace

Value Stack(GraphBuilder& b, absl::Span<const Value> parts, int64_t axis) {
  const Value axes = b.Ints({axis});
  std::vector<Value> layers;
  for (const Value part : parts) layers.push_back(b.Op("Unsqueeze", {part, axes}));
  return b.Op("Concat", layers, {{"axis", axis}});
}

Values Unstack(GraphBuilder& b, Value x, int64_t axis, int64_t count) {
  const Value axes = b.Ints({axis});
  std::vector<Value> parts;
  for (const Value layer : b.Op("Split", {x}, {{"axis", axis}, {"count", count}})) {
    parts.push_back(b.Op("Squeeze", {layer, axes}));
  }
  return Values(std::move(parts));
}

Value Reverse(GraphBuilder& b, Value x, Value axes) {
  const Value count = b.Op("Shape", {axes});
  const Value backwards = b.Op("Expand", {b.Ints({-1}), count});
  const Value ends = b.Op("Expand", {b.Ints({kBeforeFirst}), count});
  return b.Op("Slice", {x, backwards, ends, axes, backwards});
}

Value Slice(GraphBuilder& b, Value x, Value starts, Value sizes) {
  Emitter e(b);
  const Value ends = SelectNegative(e, sizes, e.Ints({kPastLast}), e.Add(starts, sizes));
  return e.Op("Slice", {x, starts, ends});
}

absl::StatusOr<Value> StridedSlice(GraphBuilder& b, Value x, const Subscript& subscript) {
  TROUPE_ASSIGN_OR_RETURN(const AxisCuts cuts, CutsOf(subscript));
  Emitter e(b);
  if (!cuts.entries.empty()) x = SliceBy(e, x, subscript, cuts);
  return e.Unsqueeze(e.Squeeze(x, cuts.dropped), cuts.inserted);
}

Value SpaceToBatch(GraphBuilder& b, Value x, const Blocks& blocks) {
  Emitter e(b);
  const Value outer = e.Div(e.ShapeOf(x, 1, blocks.count + 1), blocks.sizes);
  const Value rest = e.ShapeOf(x, blocks.count + 1, blocks.rank);
  std::vector<Value> split = {e.ShapeOf(x, 0, 1)};
  for (int64_t i = 0; i < blocks.count; ++i) {
    for (const Value sizes : {outer, blocks.sizes})
      split.push_back(e.Gather(sizes, e.Ints({i}), 0));
  }
  split.push_back(rest);
  const Value moved = e.Transpose(e.Reshape(x, e.Concat(split)), BlocksFirst(blocks));
  return e.Reshape(moved, e.Concat({e.Ints({-1}), outer, rest}));
}

Value BatchToSpace(GraphBuilder& b, Value x, const Blocks& blocks) {
  Emitter e(b);
  const Value outer = e.ShapeOf(x, 1, blocks.count + 1);
  const Value rest = e.ShapeOf(x, blocks.count + 1, blocks.rank);
  const Value split = e.Reshape(x, e.Concat({blocks.sizes, e.Ints({-1}), outer, rest}));
  const Value moved = e.Transpose(split, InverseOf(BlocksFirst(blocks)));
  return e.Reshape(moved, e.Concat({e.Ints({-1}), e.Mul(outer, blocks.sizes), rest}));
}

absl::StatusOr<Attributes> ResizeAttributes(std::string_view mode, bool align_corners,
                                            bool half_pixel_centers) {
  const bool nearest = mode == "nearest";
  const char* coordinates = align_corners ? "align_corners" : "asymmetric";
  if (half_pixel_centers) coordinates = nearest ? "tf_half_pixel_for_nn" : "half_pixel";
  if (align_corners && half_pixel_centers) {
    if (!nearest) return Invalid("align_corners and half_pixel_centers exclude each other");
    coordinates = "tf_half_pixel_align_corners";
  }
  Attributes attributes = {
      {"axes", {1, 2}}, {"mode", std::string(mode)}, {"coordinates", coordinates}};
  if (!nearest) return attributes;
  attributes.Set({"rounding", align_corners ? "round_prefer_ceil" : "floor"});
  attributes.Set({"single_precision", true});
  return attributes;
}

// Lrn divides alpha by the window's size, and TensorFlow does not.
Attributes LrnAttributes(int64_t radius, float bias, float alpha, float beta) {
  const int64_t size = 2 * radius + 1;
  return {
      {"size", size}, {"bias", bias}, {"alpha", alpha * static_cast<float>(size)}, {"beta", beta}};
}

Value L2Normalize(GraphBuilder& b, Value x, int64_t axis) {
  constexpr float kLeastNorm = 1e-6f;
  const Value sum = Emitter(b).Reduce("ReduceSum", b.Op("Square", {x}), b.Ints({axis}));
  return b.Div(x, b.Op("Clamp", {b.Op("Sqrt", {sum})}, {{"min", kLeastNorm}}));
}

Value OneHot(GraphBuilder& b, Value indices, Value depth, Value on, Value off, int64_t axis) {
  const Value off_and_on = b.Concat({b.Reshape(off, {1}), b.Reshape(on, {1})}, 0);
  return b.Op("OneHot", {indices, depth, off_and_on}, {{"axis", axis}, {"ignore_negative", true}});
}

Value ScaledBias(GraphBuilder& b, Value bias, Value x, Value weights,
                 absl::Span<const float> stated) {
  const TensorType type = b.TypeOf(bias);
  if (!IsInteger(type.dtype) || type.quantization) return bias;
  const std::optional<Quantization> of_x = b.TypeOf(x).quantization;
  std::optional<Quantization> units = b.TypeOf(weights).quantization;
  if (!of_x || !units) return bias;
  for (float& scale : units->scales) scale *= of_x->scales[0];
  const auto agree = [](float a, float product) {
    return std::abs(a - product) <= 1e-6f * product;
  };
  if (std::ranges::equal(stated, units->scales, agree))
    units->scales.assign(stated.begin(), stated.end());
  Attributes attributes;
  StoreQuantization({units->scales, std::vector<int32_t>(units->scales.size()), -1}, attributes);
  return b.Op("Relabel", {bias}, std::move(attributes));
}

}  // namespace troupe::tensorflow
