// Convolutions and pools. ONNX has channels first and Troupe has them last, so each is wrapped in
// transposes. Passes fold those of the weights, and cancel the others between neighbours.
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "graph/formats/onnx/rules/rules.h"
#include "graph/ops/layers/window.h"

namespace troupe::onnx {
namespace {

Attributes WindowAttributes(Lowering& n) {
  const std::string auto_pad =
      n.Choice("auto_pad", {"NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"});
  Attributes attributes = {{"strides", n.List("strides")}, {"dilations", n.List("dilations")}};
  const IntList pads = n.List("pads");
  if (auto_pad == "SAME_UPPER") {
    attributes.Set({"padding", "same"});
  } else if (auto_pad == "SAME_LOWER") {
    attributes.Set({"padding", "same_lower"});
  } else if (auto_pad != "VALID") {
    attributes.Set({"pads", pads});
  }
  return attributes;
}

absl::StatusOr<int> RankWithSpatialAxes(int64_t count) {
  if (count >= 1 && count <= kMaxSpatialAxes) return static_cast<int>(count) + 2;
  return Unsupported("there must be 1 to ", kMaxSpatialAxes, " spatial axes, not ", count);
}

// The rank that the input and the weights share, taken from any operand or attribute that shows it.
absl::StatusOr<int> ConvRank(Lowering& n) {
  const IntList window = n.List("kernel_shape");
  const Value weights = n.Input(1);
  for (size_t i = 0; i < window.size(); ++i) {
    if (n.KnownDim(weights, static_cast<int64_t>(i) + 2).value_or(window[i]) == window[i]) continue;
    return Invalid("kernel_shape ", window, " contradicts the weights, ",
                   n.builder().TypeOf(weights));
  }
  if (!window.empty()) return RankWithSpatialAxes(std::ssize(window));
  TROUPE_ASSIGN_OR_RETURN(const int rank, n.RankOfInput(n.RankOf(weights) ? 1 : 0));
  return RankWithSpatialAxes(rank - 2);
}

// ConvInteger has two zero points where Conv has its bias.
Lowered LowerConv(Lowering& n) {
  TROUPE_ASSIGN_OR_RETURN(const int rank, ConvRank(n));
  Attributes attributes = WindowAttributes(n);
  attributes.Set({"groups", n.Int("group", 1)});
  std::vector<Value> operands = {n.ChannelsLast(n.Input(0), rank),
                                 n.ChannelsLast(n.Input(1), rank)};
  for (const Value other : n.InputsFrom(2)) operands.push_back(other);
  const char* op = n.op() == "ConvInteger" ? "IntegerConv" : "Conv";
  return n.ChannelsFirst(n.Op(op, operands, std::move(attributes)), rank);
}

// From [C, O/groups, window...] to [O, window..., C/groups].
Value TransposedConvWeights(Emitter& e, Value weights, int rank, int64_t groups) {
  if (groups == 1) return e.MoveAxis(weights, rank, 0, rank - 1);
  const Value split = e.Concat({e.Ints({groups, -1}), e.ShapeOf(weights, 1, rank)});
  const Value moved = e.MoveAxis(e.Reshape(weights, split), rank + 1, 1, rank);
  return e.Reshape(moved, e.Concat({e.Ints({-1}), e.ShapeOf(moved, 2, rank + 1)}));
}

Lowered LowerConvTranspose(Lowering& n) {
  TROUPE_ASSIGN_OR_RETURN(const int rank, ConvRank(n));
  const int64_t groups = n.Int("group", 1);
  Attributes attributes = WindowAttributes(n);
  attributes.Set({"groups", groups});
  attributes.Set({"output_padding", n.List("output_padding")});
  IntList sizes = n.List("output_shape");
  if (std::ssize(sizes) == rank) sizes.erase(sizes.begin(), sizes.begin() + 2);
  if (!sizes.empty()) {  // The padding is then derived from the output's sizes.
    attributes.Set({"pads", IntList()});
    if (attributes.String("padding").empty()) attributes.Set({"padding", "same_lower"});
  }
  const Value y =
      n.Op("ConvTranspose",
           {n.ChannelsLast(n.Input(0), rank), TransposedConvWeights(n, n.Input(1), rank, groups),
            n.OptionalInput(2), sizes.empty() ? Value() : n.Ints(sizes)},
           std::move(attributes));
  return n.ChannelsFirst(y, rank);
}

struct Pool {
  static absl::StatusOr<Pool> Of(Lowering& n) {
    const IntList window = n.List("kernel_shape");
    TROUPE_ASSIGN_OR_RETURN(const int rank, RankWithSpatialAxes(std::ssize(window)));
    Pool pool{n, rank, WindowAttributes(n)};
    pool.attributes.Set({"window", window});
    pool.attributes.Set({"ceil_mode", n.Flag("ceil_mode")});
    return pool;
  }

  Value Apply(std::string_view op, Value x) const {
    return e.ChannelsFirst(e.Op(op, {e.ChannelsLast(x, rank)}, attributes), rank);
  }

  Emitter& e;
  int rank;
  Attributes attributes;
};

Lowered LowerMaxPool(Lowering& n) {
  TROUPE_ASSIGN_OR_RETURN(Pool pool, Pool::Of(n));
  const bool column_major = n.Flag("storage_order");
  const Value y = pool.Apply("MaxPool", n.Input(0));
  if (!n.wants_output(1)) return y;
  pool.attributes.Set({"column_major", column_major});
  return std::vector<Value>{y, pool.Apply("MaxPoolIndices", n.Input(0))};
}

Lowered LowerAveragePool(Lowering& n) {
  TROUPE_ASSIGN_OR_RETURN(Pool pool, Pool::Of(n));
  pool.attributes.Set({"count_pads", n.Flag("count_include_pad")});
  return pool.Apply("AveragePool", n.Input(0));
}

Value ToThePower(Emitter& e, Value x, double exponent) {
  return e.Op("Pow", {e.Op("Abs", {x}), e.Like(x, exponent)});
}

Lowered LowerLpPool(Lowering& n) {
  TROUPE_ASSIGN_OR_RETURN(Pool pool, Pool::Of(n));
  // The sum over a window is computed as its mean times its size, which holds only if no window is
  // cut short.
  if (n.Flag("ceil_mode")) return Unsupported("ceil_mode is not supported");
  pool.attributes.Set({"count_pads", true});
  double taps = 1;
  for (const int64_t size : pool.attributes.Ints("window")) taps *= static_cast<double>(size);
  const auto p = static_cast<double>(n.Int("p", 2));
  if (p < 1) return Invalid("p must be positive, not ", p);
  return ToThePower(n, n.Scale(pool.Apply("AveragePool", ToThePower(n, n.Input(0), p)), taps),
                    1 / p);
}

Value OverImage(Emitter& e, std::string_view op, Value x) {
  const int rank = e.RankOf(x).value_or(0);
  if (rank < 3) return e.Reduce(op, x, e.AxesFrom(x, 2));
  IntList spatial;
  for (int axis = 1; axis < rank - 1; ++axis) spatial.push_back(axis);
  return e.ChannelsFirst(e.Reduce(op, e.ChannelsLast(x, rank), e.Ints(spatial)), rank);
}

Lowered LowerGlobalLpPool(Lowering& n) {
  const auto p = static_cast<double>(n.Int("p", 2));
  if (p < 1) return Invalid("p must be positive, not ", p);
  return ToThePower(n, OverImage(n, "ReduceSum", ToThePower(n, n.Input(0), p)), 1 / p);
}

// The shape of the smallest input that MaxPool shrinks to `x`.
Value UnpooledShape(Lowering& n, Value x) {
  const IntList window = n.List("kernel_shape");
  const int64_t axes = std::ssize(window);
  Value sizes = n.Sub(n.ShapeOf(x, 2, 2 + axes), n.Index(1));
  if (n.Has("strides")) sizes = n.Mul(sizes, n.Ints(n.List("strides")));
  if (n.Has("pads")) {
    const Value pads = n.Reshape(n.Ints(n.List("pads")), n.Ints({2, axes}));
    sizes = n.Sub(sizes, n.Reduce("ReduceSum", pads, n.Ints({0}), /*keep_dims=*/false));
  }
  return n.Concat({n.ShapeOf(x, 0, 2), n.Add(sizes, n.Ints(window))});
}

// As in PyTorch, the indices are offsets into the output, even if the node states a larger shape
// for it.
Lowered LowerMaxUnpool(Lowering& n) {
  const Value x = n.Input(0);
  const Value smallest = UnpooledShape(n, x);
  const Value shape = n.has_input(2) ? n.Input(2) : smallest;
  const auto flat = [&](Value tensor) { return n.Reshape(tensor, n.Ints({-1})); };
  const Value zeros = n.Op("Expand", {n.Like(x, 0), shape});
  return n.Reshape(n.Op("ScatterElements", {flat(zeros), flat(n.Input(1)), flat(x)}), shape);
}

constexpr Rule kConvolutionRules[] = {
    {"AveragePool", LowerAveragePool},
    {"Conv", LowerConv},
    {"ConvInteger", LowerConv},
    {"ConvTranspose", LowerConvTranspose},
    {"GlobalAveragePool",
     [](Lowering& n) -> Lowered { return OverImage(n, "ReduceMean", n.Input(0)); }},
    {"GlobalLpPool", LowerGlobalLpPool},
    {"GlobalMaxPool", [](Lowering& n) -> Lowered { return OverImage(n, "ReduceMax", n.Input(0)); }},
    {"LpPool", LowerLpPool},
    {"MaxPool", LowerMaxPool},
    {"MaxUnpool", LowerMaxUnpool},
};

}  // namespace

absl::Span<const Rule> ConvolutionRules() { return kConvolutionRules; }

}  // namespace troupe::onnx
