// Operators that read or change shapes, or join or split tensors.
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "graph/base/size_limits.h"
#include "graph/formats/lowering/tensorflow_ops.h"
#include "graph/formats/tflite/lowering.h"

namespace troupe::tflite {
namespace {

using schema::Code;

absl::StatusOr<std::vector<int64_t>> ListOfAxes(const flatbuffers::Vector<int32_t>* stored) {
  const absl::Span<const int32_t> list = Numbers(stored);
  if (list.size() > kMaxRank) return Invalid("its options list ", list.size(), " axes");
  return std::vector<int64_t>(list.begin(), list.end());
}

// The shape is the second input if that is a vector; some writers leave a dummy there.
Lowered LowerReshape(Operator& op) {
  if (op.rank(1) == 1) return op.Op("Reshape", op.inputs());
  TROUPE_ASSIGN_OR_RETURN(std::vector<int64_t> shape,
                          ListOfAxes(op.options<schema::ReshapeOptions>().new_shape()));
  if (shape == std::vector<int64_t>{0}) shape.clear();  // How old converters wrote a scalar.
  return Only(op.builder().Reshape(op.input(0), std::move(shape)));
}

Lowered LowerSqueeze(Operator& op) {
  TROUPE_ASSIGN_OR_RETURN(const std::vector<int64_t> axes,
                          ListOfAxes(op.options<schema::SqueezeOptions>().axes()));
  return op.Op("Squeeze", {op.input(0), axes.empty() ? Value() : op.Ints(axes)});
}

Lowered LowerExpandDims(Operator& op) {
  return op.Op("Unsqueeze", {op.input(0), op.AsList(op.input(1))});
}

Lowered LowerShape(Operator& op) {
  return Only(op.Cast(op.Op("Shape", op.inputs()), op.output_dtype()));
}

Lowered LowerRank(Operator& op) {
  return Only(op.Cast(op.Op("Size", {op.Op("Shape", op.inputs())}), op.output_dtype()));
}

Lowered LowerTranspose(Operator& op) {
  TROUPE_ASSIGN_OR_RETURN(std::vector<int64_t> perm, op.ConstantInts(1, "the permutation"));
  for (int64_t& axis : perm) axis += axis < 0 ? std::ssize(perm) : 0;
  return Only(op.builder().Transpose(op.input(0), std::move(perm)));
}

Lowered LowerConcatenation(Operator& op) {
  const auto& options = op.options<schema::ConcatenationOptions>();
  return op.Activate(op.Concat(op.inputs(), options.axis()), options.activation());
}

Lowered LowerPack(Operator& op) {
  return Only(
      tensorflow::Stack(op.builder(), op.inputs(), op.options<schema::PackOptions>().axis()));
}

Lowered LowerUnpack(Operator& op) {
  return tensorflow::Unstack(op.builder(), op.input(0), op.options<schema::UnpackOptions>().axis(),
                             static_cast<int64_t>(op.num_outputs()));
}

Lowered LowerSplit(Operator& op) {
  TROUPE_ASSIGN_OR_RETURN(const int64_t axis, op.ConstantInt(0, "the axis"));
  return op.Op("Split", {op.input(1)}, {{"axis", axis}, {"count", op.num_outputs()}});
}

Lowered LowerSplitV(Operator& op) {
  TROUPE_ASSIGN_OR_RETURN(const int64_t axis, op.ConstantInt(2, "the axis"));
  return op.Op("Split", op.inputs().first(2), {{"axis", axis}, {"count", op.num_outputs()}});
}

Lowered LowerFill(Operator& op) { return op.Filled(op.input(1), op.input(0)); }

Lowered LowerZerosLike(Operator& op) {
  return op.Filled(op.Number(0, op.dtype(0)), op.Op("Shape", op.inputs()));
}

Lowered LowerBroadcastArgs(Operator& op) {
  const Value first = op.Filled(op.Number(0, DType::kBool), op.input(0));
  return Only(op.Cast(op.Op("Shape", {op.Op("Expand", {first, op.input(1)})}), op.output_dtype()));
}

// The number of elements in a RANGE. TFLite computes it in float32, where 1 / 0.01 is exactly 100.
// Troupe's Range uses float64, where it is a little more and gives 101 elements.
absl::StatusOr<Value> EmitStepCount(Operator& op, Value start, Value limit, Value step) {
  const std::optional<double> known[] = {op.KnownFloat(start), op.KnownFloat(limit),
                                         op.KnownFloat(step)};
  // Computed here, since shape inference does not follow arithmetic on floats.
  if (known[0] && known[1] && known[2]) {
    const float count = static_cast<float>(*known[1] - *known[0]) / static_cast<float>(*known[2]);
    if (!std::isfinite(count))
      return Invalid("it cannot count from ", *known[0], " to ", *known[1], " by ", *known[2]);
    return op.Number(std::ceil(count), DType::kInt64);
  }
  return op.Cast(op.Op("Ceil", {op.Div(op.Sub(limit, start), step)}), DType::kInt64);
}

Lowered LowerRange(Operator& op) {
  if (op.dtype(0) != DType::kFloat32) return op.Op("Range", op.inputs());
  TROUPE_ASSIGN_OR_RETURN(const Value count,
                          EmitStepCount(op, op.input(0), op.input(1), op.input(2)));
  const Value offsets = op.Mul(op.Cast(op.Iota(count), DType::kFloat32), op.AsScalar(op.input(2)));
  return Only(op.Add(op.AsScalar(op.input(0)), offsets));
}

constexpr Lowering kShapeLowerings[] = {
    {Code::BROADCAST_ARGS, 2, 2, LowerBroadcastArgs},
    {Code::BROADCAST_TO, 2, 2, LowerDirectly, "Expand"},
    {Code::CONCATENATION, 1, kAnyNumber, LowerConcatenation},
    {Code::EXPAND_DIMS, 2, 2, LowerExpandDims},
    {Code::FILL, 2, 2, LowerFill},
    {Code::PACK, 1, kAnyNumber, LowerPack},
    {Code::RANGE, 3, 3, LowerRange},
    {Code::RANK, 1, 1, LowerRank},
    {Code::RESHAPE, 1, 2, LowerReshape},
    {Code::SHAPE, 1, 1, LowerShape},
    {Code::SPLIT, 2, 2, LowerSplit},
    {Code::SPLIT_V, 3, 3, LowerSplitV},
    {Code::SQUEEZE, 1, 1, LowerSqueeze},
    {Code::TILE, 2, 2, LowerDirectly, "Tile"},
    {Code::TRANSPOSE, 2, 2, LowerTranspose},
    {Code::UNPACK, 1, 1, LowerUnpack},
    {Code::ZEROS_LIKE, 1, 1, LowerZerosLike},
};

}  // namespace

absl::Span<const Lowering> ShapeLowerings() { return kShapeLowerings; }

}  // namespace troupe::tflite
