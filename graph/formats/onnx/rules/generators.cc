// Operators that make a tensor from little or nothing: constants, ranges and random numbers.
#include <bit>
#include <cstdint>

#include "graph/base/dtype.h"
#include "graph/formats/onnx/rules/rules.h"

namespace troupe::onnx {
namespace {

Tensor ConstantAttribute(Lowering& n) {
  if (n.Has("value_float")) return Tensor::Scalar(n.Float("value_float", 0));
  if (n.Has("value_floats")) return Tensor::FromVector(n.Floats("value_floats"));
  if (n.Has("value_int")) return Tensor::Scalar(n.Int("value_int"));
  if (n.Has("value_ints")) return Tensor::FromVector(n.List("value_ints"));
  if (n.Has("value_string")) return Tensor::Scalar(n.String("value_string"));
  if (n.Has("value_strings")) return Tensor::FromVector(n.Strings("value_strings"));
  return n.TensorAttribute(n.Has("sparse_value") ? "sparse_value" : "value");
}

Lowered LowerConstantOfShape(Lowering& n) {
  const Tensor value = n.Has("value") ? n.TensorAttribute("value") : Tensor::Scalar(0.0f);
  TROUPE_ASSIGN_OR_RETURN(const Tensor scalar, value.Reshaped({}));
  return n.Op("Expand", {n.Constant(scalar), n.Input(0)});
}

Lowered LowerEyeLike(Lowering& n) {
  const Value x = n.Input(0);
  if (n.RankOf(x).value_or(2) != 2) return Invalid("the input must be a matrix");
  const Value row = n.Unsqueeze(n.Iota(n.SizeOf(x, 0)), {1});
  const Value diagonal = n.Sub(n.Iota(n.SizeOf(x, 1)), row);
  return n.Cast(n.Op("Equal", {diagonal, n.Index(n.Int("k", 0))}), n.Type("dtype", n.DTypeOf(x)));
}

Lowered LowerRange(Lowering& n) {
  const DType dtype = n.DTypeOf(n.Input(0));
  const DType stash = n.Type("stash_type", DType::kFloat32);
  const auto operand = [&](int index) {
    return n.AsScalar(IsHalf(dtype) ? n.Cast(n.Input(index), stash) : n.Input(index));
  };
  return n.Cast(n.Op("Range", {operand(0), operand(1), operand(2)}), dtype);
}

Value RandomNumbers(Lowering& n, std::string_view distribution, Value shape, DType dtype) {
  Attributes attributes = {{"distribution", std::string(distribution)}};
  if (n.Has("seed")) attributes.Set({"seed", std::bit_cast<uint32_t>(n.Float("seed", 0))});
  return n.Cast(n.Op("Random", {shape}, std::move(attributes)), dtype);
}

Value Spread(Lowering& n, std::string_view distribution, float width, float offset) {
  const bool like = n.op().ends_with("Like");
  const Value shape = like ? n.ShapeOf(n.Input(0)) : n.Ints(n.List("shape"));
  const DType dtype = n.Type("dtype", like ? n.DTypeOf(n.Input(0)) : DType::kFloat32);
  const Value scaled = n.Scale(RandomNumbers(n, distribution, shape, dtype), width);
  return offset == 0 ? scaled : n.Add(scaled, n.Like(scaled, offset));
}

Lowered LowerRandomNormal(Lowering& n) {
  return Spread(n, "normal", n.Float("scale", 1), n.Float("mean", 0));
}

Lowered LowerRandomUniform(Lowering& n) {
  const float low = n.Float("low", 0);
  return Spread(n, "uniform", n.Float("high", 1) - low, low);
}

Lowered LowerBernoulli(Lowering& n) {
  const Value chance = n.Cast(n.Input(0), DType::kFloat32);
  const Value draw = RandomNumbers(n, "uniform", n.ShapeOf(chance), DType::kFloat32);
  return n.Cast(n.Op("Less", {draw, chance}), n.Type("dtype", n.DTypeOf(n.Input(0))));
}

constexpr Rule kGeneratorRules[] = {
    {"Bernoulli", LowerBernoulli},
    {"Constant", [](Lowering& n) -> Lowered { return n.Constant(ConstantAttribute(n)); }},
    {"ConstantOfShape", LowerConstantOfShape},
    {"EyeLike", LowerEyeLike},
    {"RandomNormal", LowerRandomNormal},
    {"RandomNormalLike", LowerRandomNormal},
    {"RandomUniform", LowerRandomUniform},
    {"RandomUniformLike", LowerRandomUniform},
    {"Range", LowerRange},
};

}  // namespace

absl::Span<const Rule> GeneratorRules() { return kGeneratorRules; }

}  // namespace troupe::onnx
