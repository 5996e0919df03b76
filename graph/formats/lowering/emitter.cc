#include "graph/formats/lowering/emitter.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <numeric>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "graph/base/dtype.h"
#include "graph/base/status.h"

namespace troupe {

ValueList Joined(std::initializer_list<ValueSpan> parts) {
  ValueList all;
  for (const ValueSpan part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

DType Emitter::DTypeOf(Value x) const { return builder_.TypeOf(x).dtype; }

std::vector<TensorType> Emitter::TypesOf(absl::Span<const Value> values) const {
  std::vector<TensorType> types;
  for (const Value value : values) types.push_back(builder_.TypeOf(value));
  return types;
}

std::optional<int> Emitter::RankOf(Value x) const {
  const TensorType type = builder_.TypeOf(x);
  if (!type.dims) return std::nullopt;
  return static_cast<int>(type.dims->size());
}

std::optional<int64_t> Emitter::KnownDim(Value x, int64_t axis) const {
  const Dims dims = builder_.TypeOf(x).dims.value_or(Dims());
  if (axis < 0) axis += std::ssize(dims);
  if (axis < 0 || axis >= std::ssize(dims) || !dims[axis].is_constant()) return std::nullopt;
  return dims[axis].size();
}

std::optional<double> Emitter::KnownFloat(Value x) const {
  const Tensor* tensor = builder_.ConstantOf(x);
  if (tensor == nullptr || tensor->size() != 1) return std::nullopt;
  switch (tensor->dtype()) {
    case DType::kFloat16:
      return ToFloat(*tensor->data<Float16>());
    case DType::kBFloat16:
      return ToFloat(*tensor->data<BFloat16>());
    case DType::kFloat32:
      return *tensor->data<float>();
    case DType::kFloat64:
      return *tensor->data<double>();
    default:
      return std::nullopt;
  }
}

std::optional<int64_t> Emitter::KnownInt(Value x) const {
  const Tensor* tensor = builder_.ConstantOf(x);
  if (tensor == nullptr || tensor->size() != 1 || !IsInteger(tensor->dtype())) return std::nullopt;
  return ToInt64s(*tensor)[0];
}

Value Emitter::UnlessEmpty(Value x) const {
  const Dims dims = builder_.TypeOf(x).dims.value_or(Dims());
  return std::find(dims.begin(), dims.end(), Dim(0)) == dims.end() ? x : Value();
}

std::vector<Value> Emitter::Inputs(absl::Span<const TensorType> types,
                                   absl::Span<const std::string> names) {
  std::vector<Value> inputs;
  absl::flat_hash_set<std::string> taken;
  for (size_t i = 0; i < types.size(); ++i) {
    std::string name = i < names.size() ? names[i] : "";
    while (name.empty() || !taken.insert(name).second)
      name += Cat(name.empty() ? "argument_" : "_", i);
    inputs.push_back(builder_.Input(name, types[i]));
  }
  return inputs;
}

Value Emitter::Constant(Tensor tensor) { return builder_.Constant(std::move(tensor)); }

Value Emitter::Ints(IntList values) { return builder_.Ints(std::move(values)); }

Value Emitter::Index(int64_t value) { return Constant(Tensor::Scalar(value)); }

Value Emitter::Number(double value, DType dtype) {
  if (dtype == DType::kFloat32) return Constant(Tensor::Scalar(static_cast<float>(value)));
  if (dtype == DType::kInt64 && std::abs(value) < 1e18) return Index(static_cast<int64_t>(value));
  return Cast(Constant(Tensor::Scalar(value)), dtype);
}

Values Emitter::Op(std::string_view op, absl::Span<const Value> inputs) {
  return builder_.Op(op, inputs);
}

Values Emitter::Op(std::string_view op, absl::Span<const Value> inputs, Attributes attributes) {
  return builder_.Op(op, inputs, std::move(attributes));
}

Value Emitter::Reduce(std::string_view op, Value x, Value axes, bool keep_dims) {
  return Op(op, {x, axes}, {{"keep_dims", keep_dims}});
}

Value Emitter::Checked(Value x, Value conditions, std::string message) {
  return Op("Check", {x, conditions}, {{"message", std::move(message)}});
}

Value Emitter::Scale(Value x, double factor) { return factor == 1 ? x : Mul(x, Like(x, factor)); }

Value Emitter::Cast(Value x, DType to) { return DTypeOf(x) == to ? x : builder_.Cast(x, to); }

Value Emitter::Convert(Value x, DType to) {
  const bool is_text = DTypeOf(x) == DType::kString;
  if (is_text == (to == DType::kString)) return Cast(x, to);
  return is_text ? Op("ParseNumber", {x}, {{"to", to}}) : Op("FormatNumber", {x});
}

Value Emitter::AsFloat(Value x) {
  const DType dtype = DTypeOf(x);
  return Cast(x, IsFloat(dtype) && dtype != DType::kFloat64 ? DType::kFloat32 : DType::kFloat64);
}

Value Emitter::Transpose(Value x, IntList perm) {
  return std::is_sorted(perm.begin(), perm.end()) ? x : builder_.Transpose(x, std::move(perm));
}

Value Emitter::AsScalar(Value x) { return RankOf(x) == 0 ? x : Reshape(x, Ints({})); }

Value Emitter::OfRank(Value x, int rank) {
  IntList axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return rank == 0 ? AsScalar(x) : builder_.Transpose(x, std::move(axes));
}

Value Emitter::Regroup(Value x, IntList shape) {
  return Op("Reshape", {x, Ints(std::move(shape))}, {{"copy_zeros", true}});
}

Value Emitter::Squeeze(Value x, IntList axes) {
  return axes.empty() ? x : Op("Squeeze", {x, Ints(std::move(axes))});
}

Value Emitter::Unsqueeze(Value x, IntList axes) {
  return axes.empty() ? x : Op("Unsqueeze", {x, Ints(std::move(axes))});
}

Value Emitter::AlongAxis(Value vector, int rank, int axis) {
  IntList others(rank);
  std::iota(others.begin(), others.end(), 0);
  std::erase(others, axis);
  return Unsqueeze(vector, std::move(others));
}

Value Emitter::Concat(absl::Span<const Value> parts, int64_t axis) {
  return Op("Concat", parts, {{"axis", axis}});
}

Value Emitter::Gather(Value x, Value indices, int64_t axis) {
  return Op("Gather", {x, indices}, {{"axis", axis}});
}

Value Emitter::Slice(Value x, int64_t axis, Value begin, Value end) {
  return Op("Slice", {x, begin, end, Ints({axis})});
}

Value Emitter::WithLength(Value x, int64_t axis, Value length) {
  return Op("Pad", {x, Concat({Ints({0}), Sub(length, SizeOf(x, axis))}), Value(), Ints({axis})});
}

Value Emitter::Reverse(Value x, int64_t axis) {
  return Op("Slice", {x, Ints({-1}), Ints({INT64_MIN}), Ints({axis}), Ints({-1})});
}

Value Emitter::MoveAxis(Value x, int rank, int from, int to) {
  IntList perm(rank);
  std::iota(perm.begin(), perm.end(), 0);
  perm.erase(perm.begin() + from);
  perm.insert(perm.begin() + to, from);
  return Transpose(x, std::move(perm));
}

Value Emitter::ShapeOf(Value x, int64_t begin, int64_t end) {
  return Op("Shape", {x}, {{"start", begin}, {"end", end}});
}

Value Emitter::SizeOf(Value x, int64_t axis) {
  if (const std::optional<int64_t> size = KnownDim(x, axis)) return Ints({*size});
  return Gather(ShapeOf(x), Ints({axis}), 0);
}

Value Emitter::AsSize(Value x) { return Reshape(Cast(x, DType::kInt64), Ints({1})); }

Value Emitter::Iota(Value count) { return Op("Range", {Index(0), AsScalar(count), Index(1)}); }

Value Emitter::DistinctAxes(Value x, Value axes) {
  const Tensor* known = builder_.ConstantOf(axes);
  if (known == nullptr || !IsInteger(known->dtype()) || known->rank() != 1) return axes;
  IntList list = ToInt64s(*known);
  const int rank = RankOf(x).value_or(0);
  for (int64_t& axis : list) axis += axis < 0 && axis >= -rank ? rank : 0;
  std::ranges::sort(list);
  list.erase(std::unique(list.begin(), list.end()), list.end());
  return std::ssize(list) == known->size() ? axes : Ints(std::move(list));
}

Value Emitter::AxesFrom(Value x, int64_t first) {
  const std::optional<int> rank = RankOf(x);
  if (first < 0) return Op("Range", {Index(first), Index(0), Index(1)});
  if (!rank) return Op("Range", {Index(first), Op("Size", {ShapeOf(x)}), Index(1)});
  IntList axes;
  for (int64_t axis = first; axis < *rank; ++axis) axes.push_back(axis);
  return Ints(std::move(axes));
}

void Emitter::MarkOutputs(absl::Span<const Value> outputs, absl::Span<const std::string> names) {
  absl::flat_hash_set<std::string> taken;
  for (size_t i = 0; i < outputs.size(); ++i) {
    std::string name = i < names.size() ? names[i] : std::to_string(i);
    while (!taken.insert(name).second) name += Cat("#", i);
    const bool repeated = std::count(outputs.begin(), outputs.begin() + i, outputs[i]) > 0;
    builder_.Output(name, repeated ? Op("Identity", {outputs[i]}) : outputs[i]);
  }
}

}  // namespace troupe
