// Recurrent layers, as ONNX defines them.
#include "graph/ops/layers/recurrent.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <string_view>

#include "absl/strings/match.h"
#include "graph/base/dims.h"
#include "graph/ops/element_kinds.h"
#include "graph/ops/registry.h"

namespace troupe {
namespace {

struct NamedGateFunction {
  std::string_view name;
  int parameters;  // How many of alpha and beta it has.
  GateFunction defaults;
};

constexpr NamedGateFunction kGateFunctions[] = {
    {"Sigmoid", 0, {GateFunction::kSigmoid}},
    {"Tanh", 0, {GateFunction::kTanh}},
    {"Relu", 0, {GateFunction::kRelu}},
    {"Affine", 2, {GateFunction::kAffine, 1, 0}},
    {"LeakyRelu", 1, {GateFunction::kLeakyRelu, 0.01f}},
    {"ThresholdedRelu", 1, {GateFunction::kThresholdedRelu, 1}},
    {"ScaledTanh", 2, {GateFunction::kScaledTanh, 1, 1}},
    {"HardSigmoid", 2, {GateFunction::kHardSigmoid, 0.2f, 0.5f}},
    {"Elu", 1, {GateFunction::kElu, 1}},
    {"Softsign", 0, {GateFunction::kSoftsign}},
    {"Softplus", 0, {GateFunction::kSoftplus}},
};

void TakeFirst(absl::Span<const float>& list, float& parameter) {
  if (list.empty()) return;
  parameter = list.front();
  list.remove_prefix(1);
}

absl::StatusOr<float> ReadClip(const Attributes& attributes, FloatKey key) {
  const float clip = key.Find(attributes).value_or(0);  // Only Lstm has a cell_clip.
  if (!(clip >= 0)) return Invalid(key.name, " must not be negative, but is ", clip);
  return clip > 0 ? clip : std::numeric_limits<float>::infinity();
}

absl::Status ReadGateFunctions(const Attributes& attributes, Recurrence& recurrence) {
  const GateFunction tanh = {GateFunction::kTanh};
  const GateFunction first = recurrence.cell == Cell::kRnn ? tanh : GateFunction{};
  recurrence.functions.fill({first, tanh, tanh});
  const absl::Span<const std::string> names = attr::kActivations.Of(attributes);
  if (names.empty()) return absl::OkStatus();

  const int each = std::max(1, GateCount(recurrence.cell) - 1);
  const int count = each * recurrence.directions;
  // Exporters may list both directions' functions for a layer that has one.
  if (std::ssize(names) != count && std::ssize(names) != 2 * each) {
    return Invalid("activations must list ", count, " functions, not ", names.size());
  }
  absl::Span<const float> alphas = attr::kActivationAlpha.Of(attributes);
  absl::Span<const float> betas = attr::kActivationBeta.Of(attributes);
  for (int i = 0; i < count; ++i) {
    const auto* named = std::ranges::find_if(kGateFunctions, [&](const NamedGateFunction& known) {
      return absl::EqualsIgnoreCase({known.name.data(), known.name.size()}, names[i]);
    });
    if (named == std::end(kGateFunctions)) {
      return Unsupported("activation '", names[i], "' is not supported");
    }
    GateFunction& function = recurrence.functions[i / each][i % each];
    function = named->defaults;
    if (named->parameters >= 1) TakeFirst(alphas, function.alpha);
    if (named->parameters >= 2) TakeFirst(betas, function.beta);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Recurrence> Recurrence::Of(Cell cell, const Attributes& attributes) {
  TROUPE_ASSIGN_OR_RETURN(const float clip, ReadClip(attributes, attr::kClip));
  TROUPE_ASSIGN_OR_RETURN(const float cell_clip, ReadClip(attributes, attr::kCellClip));
  Recurrence recurrence = {
      .cell = cell,
      .directions = attr::kDirection.Of(attributes) == "bidirectional" ? 2 : 1,
      .reverse = attr::kDirection.Of(attributes) == "reverse",
      .input_forget = cell == Cell::kLstm && attr::kInputForget.Of(attributes),
      .linear_before_reset = cell == Cell::kGru && attr::kLinearBeforeReset.Of(attributes),
      .clip = clip,
      .cell_clip = cell_clip,
  };
  TROUPE_RETURN_IF_ERROR(ReadGateFunctions(attributes, recurrence));
  return recurrence;
}

namespace ops {
namespace {

absl::Status CheckRecurrentOperand(const NodeView& node, int operand, std::string_view role,
                                   const Dims& wanted) {
  if (!node.has_input(operand)) return absl::OkStatus();
  const TensorType& type = node.input(operand);
  if (operand != RecurrentOperand::kLengths) {
    TROUPE_RETURN_IF_ERROR(CheckSameDType(node, operand, RecurrentOperand::kX));
  } else if (type.dtype != DType::kInt32 && type.dtype != DType::kInt64) {
    return Invalid("lengths must be int32 or int64, not ", type.dtype);
  }
  if (!type.dims || std::ranges::equal(*type.dims, wanted, MaybeEqual)) return absl::OkStatus();
  return Invalid(role, " must have shape ", wanted, ", not ", *type.dims);
}

absl::Status AddRecurrentOutputs(Inference& node, Cell cell) {
  using enum RecurrentOperand::Index;
  TROUPE_ASSIGN_OR_RETURN(const Recurrence recurrence, Recurrence::Of(cell, node.attributes()));
  TROUPE_RETURN_IF_ERROR(CheckElements(node, kX, Takes::kFloats));
  TROUPE_ASSIGN_OR_RETURN(const Dims x, DimsOfRank(node.input(kX), 3, "x"));
  TROUPE_ASSIGN_OR_RETURN(const Dims r, DimsOfRank(node.input(kR), 3, "r"));
  const Dim directions = recurrence.directions;
  const Dim& hidden = r[2];
  if (hidden.size() > INT32_MAX) return Invalid("a hidden size of ", hidden, " is too large");
  const auto blocks = [&](int count) { return Dim(hidden.size() * count); };
  const int gates = GateCount(cell);
  const Dims state = {directions, x[1], hidden};

  TROUPE_RETURN_IF_ERROR(CheckRecurrentOperand(node, kW, "w", {directions, blocks(gates), x[2]}));
  TROUPE_RETURN_IF_ERROR(CheckRecurrentOperand(node, kR, "r", {directions, blocks(gates), hidden}));
  TROUPE_RETURN_IF_ERROR(CheckRecurrentOperand(node, kBias, "b", {directions, blocks(2 * gates)}));
  TROUPE_RETURN_IF_ERROR(CheckRecurrentOperand(node, kLengths, "lengths", {x[1]}));
  TROUPE_RETURN_IF_ERROR(CheckRecurrentOperand(node, kInitialH, "initial_h", state));
  TROUPE_RETURN_IF_ERROR(CheckRecurrentOperand(node, kInitialC, "initial_c", state));
  TROUPE_RETURN_IF_ERROR(
      CheckRecurrentOperand(node, kPeepholes, "peepholes", {directions, blocks(3)}));

  const DType dtype = node.input(kX).dtype;
  node.AddOutput({dtype, {x[0], directions, x[1], hidden}});
  node.AddOutput({dtype, state});
  if (cell == Cell::kLstm) node.AddOutput({dtype, state});
  return absl::OkStatus();
}

double RecurrentOperations(const NodeView& node) {
  const Shape x = node.input_shape(RecurrentOperand::kX);
  const int64_t weights = Product(node.input_shape(RecurrentOperand::kW)) +
                          Product(node.input_shape(RecurrentOperand::kR));
  return 2.0 * x[0] * x[1] * weights;
}

template <Cell cell>
constexpr OpDef Recurrent(OpId id, std::string_view summary, AttributeDef variant = {},
                          AttributeDef other_variant = {}) {
  return {.id = id,
          .summary = summary,
          .min_inputs = 3,
          .max_inputs = cell == Cell::kLstm ? 8 : 6,
          .attributes = {ChoiceAttribute(attr::kDirection, "forward|reverse|bidirectional"),
                         FloatAttribute(attr::kClip, 0), OptionalAttribute(attr::kActivations),
                         OptionalAttribute(attr::kActivationAlpha),
                         OptionalAttribute(attr::kActivationBeta), variant, other_variant},
          .infer = [](Inference& node) { return AddRecurrentOutputs(node, cell); },
          .operations = RecurrentOperations};
}

constexpr OpDef kRecurrentOps[] = {
    Recurrent<Cell::kRnn>(
        OpId::kRnn,
        "x[steps,batch,in], w[D,hidden,in], r[D,hidden,hidden], [b[D,2*hidden]], [lengths[batch]], "
        "[initial_h[D,batch,hidden]]: ONNX's RNN in D directions, with its names for activations. "
        "A clip of 0 is none. Gives y[steps,D,batch,hidden], zero past a sequence's length, and "
        "the last h."),
    Recurrent<Cell::kGru>(OpId::kGru,
                          "x, w, r, [b], [lengths], [initial_h]: ONNX's GRU, laid out as Rnn with "
                          "3*hidden rows in the order update, reset, candidate. Gives y and h.",
                          OptionalAttribute(attr::kLinearBeforeReset)),
    Recurrent<Cell::kLstm>(
        OpId::kLstm,
        "x, w, r, [b], [lengths], [initial_h], [initial_c], [peepholes[D,3*hidden]]: ONNX's LSTM, "
        "laid out as Rnn with 4*hidden rows in the order input, output, forget, candidate. Gives "
        "y, h and c. A cell_clip other than 0 bounds c after each step, as in TFLite.",
        OptionalAttribute(attr::kInputForget), FloatAttribute(attr::kCellClip, 0)),
};

}  // namespace

absl::Span<const OpDef> RecurrentOps() { return kRecurrentOps; }

}  // namespace ops
}  // namespace troupe
