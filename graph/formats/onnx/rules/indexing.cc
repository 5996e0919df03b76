// Gathers, scatters and selections.
#include <string>

#include "graph/base/dtype.h"
#include "graph/formats/onnx/rules/rules.h"

namespace troupe::onnx {
namespace {

Lowered LowerGather(Lowering& n) {
  return n.Op(n.op(), {n.Input(0), n.Input(1)}, {{"axis", n.Int("axis", 0)}});
}

Lowered LowerGatherND(Lowering& n) {
  return n.Op("GatherND", {n.Input(0), n.Input(1)}, {{"batch_dims", n.Int("batch_dims", 0)}});
}

Lowered LowerScatter(Lowering& n, std::string_view op, Attributes attributes) {
  const std::string reduction = n.Choice("reduction", {"none", "add", "mul", "min", "max", "mean"});
  attributes.Set({"reduction", reduction == "mean" ? "add" : reduction});
  const auto scatter = [&](Value x, Value updates) -> Value {
    return n.Op(op, {x, n.Input(1), updates}, attributes);
  };
  const Value x = n.Input(0);
  const Value updates = n.Input(2);
  if (reduction != "mean") return scatter(x, updates);

  // For a mean, the element's original value counts as one more term.
  const DType dtype = n.DTypeOf(x);
  const Value sums = scatter(n.AsFloat(x), n.AsFloat(updates));
  const auto ones = [&](Value like) -> Value {
    return n.Op("Expand", {n.Like(sums, 1), n.ShapeOf(like)});
  };
  const Value counts = scatter(ones(x), ones(updates));
  return n.Cast(n.Op(IsFloat(dtype) ? "Div" : "FloorDiv", {sums, counts}), dtype);
}

Lowered LowerScatterElements(Lowering& n) {
  return LowerScatter(n, "ScatterElements", {{"axis", n.Int("axis", 0)}});
}

Lowered LowerOneHot(Lowering& n) {
  const Value indices = n.Cast(n.Input(0), DType::kInt64);
  return n.Op("OneHot", {indices, n.AsSize(n.Input(1)), n.Input(2)},
              {{"axis", n.Int("axis", -1)}, {"ignore_negative", n.opset() < 11}});
}

Lowered LowerTrilu(Lowering& n) {
  return n.Op("Trilu", n.InputsFrom(0), {{"lower", !n.Flag("upper", true)}});
}

// Compress and Unique flatten their input unless they are given an axis.
Value FlatUnlessAxis(Lowering& n) {
  return n.Has("axis") ? n.Input(0) : n.Reshape(n.Input(0), n.Ints({-1}));
}

Lowered LowerCompress(Lowering& n) {
  const Value chosen = n.Squeeze(n.Op("NonZero", {n.Input(1)}), {0});
  return n.Gather(FlatUnlessAxis(n), chosen, n.Int("axis", 0));
}

Lowered LowerUnique(Lowering& n) {
  return n.Op("Unique", {FlatUnlessAxis(n)},
              {{"axis", n.Int("axis", 0)}, {"keep_order", !n.Flag("sorted", true)}});
}

Lowered LowerTopK(Lowering& n) {
  n.Ignore("sorted");  // The result is always sorted, which satisfies either setting.
  const Value k = n.Has("k") ? n.Ints({n.Int("k")}) : n.Input(1);
  return n.Op("TopK", {n.Input(0), k},
              {{"axis", n.Int("axis", -1)}, {"smallest", !n.Flag("largest", true)}});
}

Lowered LowerNonMaxSuppression(Lowering& n) {
  return n.Op("NonMaxSuppression", n.InputsFrom(0),
              {{"center_point_box", n.Flag("center_point_box")}});
}

constexpr Rule kIndexingRules[] = {
    {"Compress", LowerCompress},
    {"Gather", LowerGather},
    {"GatherElements", LowerGather},
    {"GatherND", LowerGatherND},
    {"NonMaxSuppression", LowerNonMaxSuppression},
    {"NonZero", SameOp},
    {"OneHot", LowerOneHot},
    {"Scatter", LowerScatterElements},
    {"ScatterElements", LowerScatterElements},
    {"ScatterND", [](Lowering& n) { return LowerScatter(n, "ScatterND", {}); }},
    {"TopK", LowerTopK},
    {"Trilu", LowerTrilu},
    {"Unique", LowerUnique},
};

}  // namespace

absl::Span<const Rule> IndexingRules() { return kIndexingRules; }

}  // namespace troupe::onnx
