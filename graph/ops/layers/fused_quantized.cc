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
  if (attr::kTo.Of(attributes) != DType::kUnknown) type.dtype = attr::kTo.Of(attributes);
  type.quantization = attr::kPlain.Of(attributes) ? std::nullopt : QuantizationIn(attributes);
  node.AddOutput(std::move(type));
}

absl::Status InferAsFloatOp(Inference& node) {
  const OpDef& op = DefOf(*node.node().op->float_form);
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

constexpr OpDef Quantized(OpId id, std::optional<OpId> float_form,
                          std::initializer_list<AttributeDef> attributes,
                          double (*operations)(const NodeView&) = nullptr) {
  OpDef op = {.id = id,
              .summary = "The operator in its name, on 8-bit tensors.",
              .max_inputs = kQuantizedOperands,
              .attributes = {OptionalAttribute(attr::kTo), kQuantizationScales,
                             kQuantizationZeroPoints, OptionalAttribute(attr::kPlain)},
              .infer = InferAsFloatOp,
              .fused = true,
              .float_form = float_form,
              .operations = operations};
  std::ranges::copy(attributes, op.attributes + 4);
  return op;
}

constexpr OpDef Windowed(OpDef op) {
  op.has_window = true;
  return op;
}

constexpr OpDef MatrixProduct(OpDef op) {
  op.matrix_product = true;
  return op;
}

constexpr OpDef Lookup() {
  OpDef op = Quantized(OpId::kLookup, std::nullopt, {});
  op.summary = "x, table[256]: For each byte of x, the entry that its bits index.";
  op.min_inputs = op.max_inputs = 2;
  op.infer = InferLookup;
  return op;
}

constexpr OpDef Mean() {
  OpDef op = Quantized(OpId::kQuantizedReduceMean, OpId::kReduceMean,
                       {OptionalAttribute(attr::kKeepDims)});
  op.shape_operands = Operands(1);
  return op;
}

// Only the weights are 8-bit; the input, the state and the outputs are floats.
constexpr OpDef QuantizedRecurrent(OpId id, OpId float_form) {
  return Quantized(
      id, float_form,
      {ChoiceAttribute(attr::kDirection, "forward|reverse"), FloatAttribute(attr::kClip, 0),
       OptionalAttribute(attr::kActivations), OptionalAttribute(attr::kActivationAlpha),
       OptionalAttribute(attr::kActivationBeta), OptionalAttribute(attr::kInputForget),
       FloatAttribute(attr::kCellClip, 0)},
      [](const NodeView& node) { return DefOf(OpId::kLstm).operations(node); });
}

// The attributes that store an Activation. For Add, Sub and Mul it can only be a clamp.
constexpr AttributeDef kThen = IntAttribute(attr::kActivation);
constexpr AttributeDef kThenAlpha = FloatAttribute(attr::kAlpha, 0);
constexpr AttributeDef kThenBeta = FloatAttribute(attr::kBeta, 0);

constexpr OpDef kFusedQuantizedOps[] = {
    Windowed(Quantized(OpId::kQuantizedFusedConv, OpId::kFusedConv,
                       {kWindowStrides, kWindowDilations, kWindowPads, kWindowPadding, kConvGroups,
                        kThen, kThenAlpha, kThenBeta},
                       ConvOperations)),
    MatrixProduct(Quantized(OpId::kQuantizedFusedMatMul, OpId::kFusedMatMul,
                            {OptionalAttribute(attr::kTransposeA),
                             OptionalAttribute(attr::kTransposeB), kThen, kThenAlpha, kThenBeta},
                            MatMulOperations)),
    Quantized(OpId::kQuantizedAdd, OpId::kAdd, {kThen, kThenAlpha, kThenBeta}),
    Quantized(OpId::kQuantizedSub, OpId::kSub, {kThen, kThenAlpha, kThenBeta}),
    Quantized(OpId::kQuantizedMul, OpId::kMul, {kThen, kThenAlpha, kThenBeta}),
    Windowed(Quantized(OpId::kQuantizedAveragePool, OpId::kAveragePool,
                       {RequiredAttribute(attr::kWindow), kWindowStrides, kWindowDilations,
                        kWindowPads, kWindowPadding, OptionalAttribute(attr::kCeilMode),
                        OptionalAttribute(attr::kTruncated), OptionalAttribute(attr::kCountPads)})),
    Mean(),
    Quantized(OpId::kQuantizedSoftmax, OpId::kSoftmax, {IntAttribute(attr::kAxis, -1)}),
    QuantizedRecurrent(OpId::kQuantizedLstm, OpId::kLstm),
    QuantizedRecurrent(OpId::kQuantizedRnn, OpId::kRnn),
    Lookup(),
};

}  // namespace

absl::Span<const OpDef> FusedQuantizedOps() { return kFusedQuantizedOps; }

}  // namespace troupe::ops

namespace troupe {

std::optional<OpId> QuantizedFormOf(OpId float_op) {
  for (const OpDef& op : ops::FusedQuantizedOps()) {
    if (op.float_form == float_op) return op.id;
  }
  return std::nullopt;
}

}  // namespace troupe
