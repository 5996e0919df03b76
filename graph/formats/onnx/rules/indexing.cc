// Gathers, scatters and selections.
#include "graph/formats/onnx/rules/rules.h"

namespace troupe::onnx {
namespace {

Lowered LowerGather(Lowering& n) {
  return n.Op(n.op(), {n.Input(0), n.Input(1)}, {{"axis", n.Int("axis", 0)}});
}

Lowered LowerGatherND(Lowering& n) {
  return n.Op("GatherND", {n.Input(0), n.Input(1)}, {{"batch_dims", n.Int("batch_dims", 0)}});
}

Lowered LowerScatterElements(Lowering& n) {
  return n.Op("ScatterElements", n.InputsFrom(0),
              {{"axis", n.Int("axis", 0)}, {"reduction", n.String("reduction", "none")}});
}

Lowered LowerScatterND(Lowering& n) {
  return n.Op("ScatterND", n.InputsFrom(0), {{"reduction", n.String("reduction", "none")}});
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
  n.Ignore("sorted");  // Without it any order will do.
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
    {"ScatterND", LowerScatterND},
    {"TopK", LowerTopK},
    {"Trilu", LowerTrilu},
    {"Unique", LowerUnique},
};

}  // namespace

absl::Span<const Rule> IndexingRules() { return kIndexingRules; }

}  // namespace troupe::onnx
