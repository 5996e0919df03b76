#include "graph/ops/layers/fused_quantized.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "graph/ops/layers/linear.h"
#include "graph/ops/layers/quantization.h"
#include "graph/ops/registry.h"

namespace troupe::ops {
namespace {

void AddStatedOutput(Inference& node, TensorType type) {
  const Attributes& attributes = node.attributes();
  if (attributes.Type("to") != DType::kUnknown) type.dtype = attributes.Type("to");
  type.quantization = attributes.Bool("plain") ? std::nullopt : QuantizationIn(attributes);
  node.AddOutput(std::move(type));
}

absl::Status InferAsFloatOp(Inference& node) {
  const OpDef& op = *FindOp(FloatOpOf(node.node().op_name()));
  const FloatOperands operands(node, op.max_inputs);
  Inference floats(operands.view());
  TROUPE_RETURN_IF_ERROR(op.infer(floats));
  for (ValueInfo& output : std::move(floats).TakeOutputs())
    AddStatedOutput(node, std::move(output.type));
  return absl::OkStatus();
}

absl::Status InferLookup(Inference& node) {
  AddStatedOutput(node, node.input(0));
  return absl::OkStatus();
}

constexpr OpDef Quantized(std::string_view name, std::initializer_list<AttributeDef> attributes,
                          double (*operations)(const NodeView&) = nullptr) {
  OpDef op = {.name = name,
              .summary = "The operator in its name, on 8-bit tensors.",
              .max_inputs = kQuantizedOperands,
              .attributes = {OptionalAttribute("to", AttributeKind::kDType), kQuantizationScales,
                             kQuantizationZeroPoints, IntAttribute("plain")},
              .infer = InferAsFloatOp,
              .fused = true,
              .operations = operations};
  std::ranges::copy(attributes, op.attributes + 4);
  return op;
}

constexpr OpDef Lookup() {
  OpDef op = Quantized("Lookup", {});
  op.summary = "x, table[256]: For each byte of x, the entry that its bits index.";
  op.min_inputs = op.max_inputs = 2;
  op.infer = InferLookup;
  return op;
}

constexpr OpDef Mean() {
  OpDef op = Quantized("QuantizedReduceMean", {IntAttribute("keep_dims")});
  op.shape_operands = Operands(1);
  return op;
}

// Only the weights are bytes.
constexpr OpDef QuantizedRecurrent(std::string_view name) {
  return Quantized(name,
                   {ChoiceAttribute("direction", "forward|reverse"), FloatAttribute("clip", 0),
                    OptionalAttribute("activations", AttributeKind::kStrings),
                    OptionalAttribute("activation_alpha", AttributeKind::kFloats),
                    OptionalAttribute("activation_beta", AttributeKind::kFloats),
                    IntAttribute("input_forget"), FloatAttribute("cell_clip", 0)},
                   [](const NodeView& node) { return FindOp("Lstm")->operations(node); });
}

// Of an Activation. Arithmetic takes only a clamp.
constexpr AttributeDef kThen = IntAttribute("activation");
constexpr AttributeDef kThenAlpha = FloatAttribute("alpha", 0);
constexpr AttributeDef kThenBeta = FloatAttribute("beta", 0);

constexpr OpDef kFusedQuantizedOps[] = {
    Quantized("QuantizedFusedConv",
              {kWindowStrides, kWindowDilations, kWindowPads, kWindowPadding, kConvGroups, kThen,
               kThenAlpha, kThenBeta},
              ConvOperations),
    Quantized(
        "QuantizedFusedMatMul",
        {IntAttribute("transpose_a"), IntAttribute("transpose_b"), kThen, kThenAlpha, kThenBeta},
        MatMulOperations),
    Quantized("QuantizedAdd", {kThen, kThenAlpha, kThenBeta}),
    Quantized("QuantizedSub", {kThen, kThenAlpha, kThenBeta}),
    Quantized("QuantizedMul", {kThen, kThenAlpha, kThenBeta}),
    Quantized("QuantizedAveragePool",
              {RequiredAttribute("window", AttributeKind::kInts), kWindowStrides, kWindowDilations,
               kWindowPads, kWindowPadding, IntAttribute("ceil_mode"), IntAttribute("count_pads")}),
    Mean(),
    Quantized("QuantizedSoftmax", {IntAttribute("axis", -1)}),
    QuantizedRecurrent("QuantizedLstm"),
    QuantizedRecurrent("QuantizedRnn"),
    Lookup(),
};

}  // namespace

absl::Span<const OpDef> FusedQuantizedOps() { return kFusedQuantizedOps; }

}  // namespace troupe::ops
