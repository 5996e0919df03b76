// Fuses Dequantize and Quantize nodes into the arithmetic between them.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "graph/base/dims.h"
#include "graph/ir/op_def.h"
#include "graph/ops/layers/fused_quantized.h"
#include "graph/ops/layers/quantization.h"
#include "graph/passes/editing/conversions.h"
#include "graph/passes/passes.h"

namespace troupe {
namespace {

// Whether a Dequantize of uint8 has a scale and a zero point for each index of its first `count`
// axes.
bool HasScalesForLeadingAxes(const NodeView& dequantize, int64_t count) {
  const TensorType& x = dequantize.input(0);
  if (x.dtype != DType::kUInt8 || !x.dims || !dequantize.has_input(2) ||
      attr::kAxis.Of(dequantize) != 0)
    return false;
  const Dims leading(x.dims->begin(), x.dims->begin() + count);
  return SurelySameDims(dequantize.input(1).dims, leading) &&
         SurelySameDims(dequantize.input(2).dims, leading);
}

// A copy of a float node that absorbs the conversions around it one by one. The graph is not
// rewired until Commit.
class QuantizedNode {
 public:
  QuantizedNode(Editor& editor, NodeId id)
      : editor_(editor), node_(editor.node(id)), output_(node_.outputs[0]) {
    node_.inputs.resize(kQuantizedOperands, kNoValue);
  }

  // A Take function that returns a bool says whether it found the conversion and absorbed it.

  // Absorbs a Dequantize with one constant scale before `operand`, which is 0 or 1.
  bool TakeInt8Operand(int operand) {
    const auto before = DequantizeBefore(editor_, node_.inputs[operand]);
    if (!before || !before->per_tensor()) return false;
    SetInt8Operand(operand, kFirstScale + 2 * operand, *before, 1);
    return true;
  }

  // Absorbs a Dequantize before the first operand whose scale and zero point are computed in each
  // run. There may be one of each, or one for each index of the first `batch_axes` axes.
  bool TakeDynamicInt8Input(int64_t batch_axes) {
    if (editor_.ProducedBy(node_.inputs[0], OpId::kDequantize) == nullptr) return false;
    const NodeView before = editor_.view(editor_.producer(node_.inputs[0]));
    const auto is_scalar = [&](int operand) {
      const auto shape = before.has_input(operand) ? before.input(operand).shape() : std::nullopt;
      return shape && Product(*shape) == 1;
    };
    const bool has_one = is_scalar(1) && (!before.has_input(2) || is_scalar(2));
    const Node* rounding = RoundingBefore(editor_, node_.inputs[0]);
    const bool has_one_each = rounding != nullptr ? attr::kBatchAxes.Of(*rounding) == batch_axes
                                                  : HasScalesForLeadingAxes(before, batch_axes);
    if (!Is8Bit(before.input(0).dtype) || !(has_one || has_one_each) ||
        before.input(1).dtype != DType::kFloat32) {
      return false;
    }
    node_.inputs[0] = before.node().inputs[0];
    node_.inputs[kFirstScale] = before.node().inputs[1];
    node_.inputs[kFirstZeroPoint] =
        before.has_input(2) ? before.node().inputs[2] : AddList<int32_t>({0}, 1);
    return true;
  }

  // Absorbs the Dequantize of constant weights, whose output channels lie along `axis`.
  bool TakeWeights(int operand, QuantizedOperand scale, int axis) {
    const auto before = DequantizeBefore(editor_, node_.inputs[operand]);
    const Tensor* weights = before ? editor_.constant(before->node.inputs[0]) : nullptr;
    if (weights == nullptr || (!before->per_tensor() && before->quantization.axis != axis)) {
      return false;
    }
    SetInt8Operand(operand, scale, *before, weights->dim(axis));
    return true;
  }

  // Absorbs a following Mul by a per-channel constant into the weights' scales and the bias. Call
  // it after TakeWeights.
  void TakeFactorsIfAny() {
    const NodeId id = editor_.SoleReader(output_);
    if (id == kNoNode || !editor_.node(id).Is(OpId::kMul) ||
        node_.inputs[kLayerResidual] != kNoValue ||
        Activation::Of(node_.attributes).kind != Activation::Kind::kNone || !HasConstantBias()) {
      return;
    }
    const Node mul = editor_.node(id);
    const Tensor* constant = editor_.constant(mul.inputs[mul.inputs[0] == output_ ? 1 : 0]);
    const std::optional<Dims>& dims = editor_.value(output_).type.dims;
    if (constant == nullptr || !dims || constant->rank() > std::ssize(*dims)) return;
    const Tensor factors = *constant;
    const int64_t channels = editor_.constant(node_.inputs[kSecondScale])->size();
    if ((factors.size() != 1 &&
         (factors.size() != channels || factors.shape().back() != channels)) ||
        !std::ranges::all_of(factors.values<float>(), [](float x) { return std::isnormal(x); })) {
      return;
    }
    for (const int operand : {int{kLayerBias}, int{kSecondScale}}) {
      if (node_.inputs[operand] == kNoValue) continue;
      const float* old = editor_.constant(node_.inputs[operand])->data<float>();
      std::vector<float> scaled(channels);
      for (int64_t i = 0; i < channels; ++i) {
        scaled[i] = old[i] * factors.data<float>()[i % factors.size()];
      }
      node_.inputs[operand] = AddList(std::move(scaled), channels);
    }
    output_ = mul.outputs[0];
  }

  bool HasConstantBias() const {
    const ValueId bias = node_.inputs[kLayerBias];
    return bias == kNoValue || editor_.constant(bias) != nullptr;
  }

  void TakeClampIfAny() {
    const NodeId id = editor_.SoleReader(output_);
    if (id == kNoNode) return;
    const Node& reader = editor_.node(id);
    Activation clamp = {Activation::Kind::kClamp, 0, std::numeric_limits<float>::infinity()};
    if (reader.Is(OpId::kClamp)) {
      clamp = {clamp.kind, attr::kMin.Of(reader), attr::kMax.Of(reader)};
    } else if (!reader.Is(OpId::kRelu)) {
      return;
    }
    clamp.Store(node_.attributes);
    output_ = reader.outputs[0];
  }

  bool TakeQuantize() {
    const std::optional<Int8Conversion> after = QuantizeAfter(editor_, output_);
    if (!after) return false;
    StoreQuantization(after->quantization, node_.attributes);
    node_.attributes.Set({attr::kTo, attr::kTo.Of(after->node)});
    node_.attributes.Set({attr::kPlain, attr::kPlain.Of(after->node)});
    output_ = after->node.outputs[0];
    return true;
  }

  absl::Status Commit(OpId float_op) {
    while (node_.inputs.back() == kNoValue) node_.inputs.pop_back();
    TROUPE_ASSIGN_OR_RETURN(
        const ValueId fused,
        editor_.AddNode(node_.name, *QuantizedFormOf(float_op), node_.inputs, node_.attributes));
    const std::vector<ValueId> results = editor_.node(editor_.producer(fused)).outputs;
    node_.outputs[0] = output_;
    for (size_t i = 0; i < results.size(); ++i) editor_.Replace(node_.outputs[i], results[i]);
    return absl::OkStatus();
  }

 private:
  void SetInt8Operand(int operand, int scale, const Int8Conversion& before, int64_t channels) {
    node_.inputs[operand] = before.node.inputs[0];
    node_.inputs[scale] = AddList(before.quantization.scales, channels);
    node_.inputs[scale + 1] = AddList(before.quantization.zero_points, channels);
  }

  template <class T>
  ValueId AddList(std::vector<T> list, int64_t size) {
    const std::string contents(reinterpret_cast<const char*>(list.data()), list.size() * sizeof(T));
    list.resize(size, T{list[0]});
    return editor_.AddConstant(Tensor::FromVector(std::move(list)), contents, {});
  }

  Editor& editor_;
  Node node_;
  // The output of the last node absorbed so far, which the fused node will replace.
  ValueId output_;
};

// Fuses a convolution or a matrix product with 8-bit weights. They stay 8-bit even if its input and
// output are floats.
absl::Status FuseQuantizedLayer(Editor& editor, NodeId id, bool is_conv) {
  const Node layer = editor.node(id);
  const std::optional<Shape> weights = editor.value(layer.inputs[kLayerWeights]).type.shape();
  if (!weights || Product(*weights) == 0) return absl::OkStatus();
  if (!is_conv && (weights->size() != 2 || attr::kTransposeA.Of(layer))) {
    return absl::OkStatus();
  }
  const int axis = is_conv || attr::kTransposeB.Of(layer) ? 0 : 1;
  QuantizedNode node(editor, id);
  if (!node.TakeWeights(kLayerWeights, kSecondScale, axis)) return absl::OkStatus();
  node.TakeFactorsIfAny();
  const bool is_shallow = Product(*weights) / (*weights)[axis] <= kMaxIntegerDepth;
  const bool takes_fixed_int8 = is_shallow && node.TakeInt8Operand(kLayerInput);
  const std::optional<Dims>& x = editor.value(layer.inputs[kLayerInput]).type.dims;
  const int64_t batch_axes = is_conv ? 1 : x ? std::ssize(*x) - 1 : 0;
  if (is_shallow && !takes_fixed_int8) node.TakeDynamicInt8Input(batch_axes);
  const bool gives_int8 =
      takes_fixed_int8 && node.HasConstantBias() && layer.input(kLayerResidual) == kNoValue &&
      Activation::Of(layer.attributes).kind <= Activation::Kind::kClamp && node.TakeQuantize();
  // Depthwise layers have an integer kernel only for an 8-bit input and output. Otherwise their
  // weights, which are few, are simply dequantised.
  if (is_conv && attr::kGroups.Of(layer) > 1 && weights->back() == 1 && !gives_int8) {
    return absl::OkStatus();
  }
  return node.Commit(is_conv ? OpId::kFusedConv : OpId::kFusedMatMul);
}

// The kernel supports only what TFLite's hybrid layers need: one direction, and int8 weights whose
// zero points are 0.
absl::Status FuseQuantizedRecurrent(Editor& editor, NodeId id) {
  for (const int operand : {RecurrentOperand::kW, RecurrentOperand::kR}) {
    const auto before = DequantizeBefore(editor, editor.node(id).inputs[operand]);
    const Tensor* weights = before ? editor.constant(before->node.inputs[0]) : nullptr;
    if (weights == nullptr || weights->dtype() != DType::kInt8 || weights->size() == 0 ||
        weights->dim(0) != 1 ||
        !std::ranges::all_of(before->quantization.zero_points, std::logical_not())) {
      return absl::OkStatus();
    }
  }
  QuantizedNode node(editor, id);
  const bool fits = node.TakeWeights(RecurrentOperand::kW, kFirstScale, 1) &&
                    node.TakeWeights(RecurrentOperand::kR, kSecondScale, 1);
  return fits ? node.Commit(editor.node(id).op_id()) : absl::OkStatus();
}

bool AreNeighbours(std::vector<int64_t> axes, int64_t rank) {
  for (int64_t& axis : axes) axis += axis < 0 ? rank : 0;
  return !axes.empty() && std::ranges::max(axes) - std::ranges::min(axes) < std::ssize(axes);
}

// True of the class scores of a segmentation, for example. The 8-bit softmax handles one row at a
// time while the float one handles many at once, so the float one is faster on these.
bool HasManyShortRows(const TensorType& type) {
  constexpr int64_t kShortRow = 16;
  constexpr int64_t kManyRows = 1024;
  const std::optional<Shape> shape = type.shape();
  return shape && shape->back() < kShortRow && Product(*shape) >= kManyRows * shape->back();
}

// Whether the node is a pool, a mean or a softmax that has a fast 8-bit kernel.
bool HasInt8Reduction(const NodeView& node) {
  if (node.node().Is(OpId::kAveragePool)) return true;
  if (!node.node().Is(OpId::kSoftmax) && !node.node().Is(OpId::kReduceMean)) return false;
  if (!node.input(0).dims) return false;
  const int64_t rank = std::ssize(*node.input(0).dims);
  if (node.node().Is(OpId::kSoftmax)) {
    return (attr::kAxis.Of(node) + rank) % rank == rank - 1 && !HasManyShortRows(node.input(0));
  }
  // The kernel fills its SIMD lanes from the axes after the reduced ones, so the last axis must not
  // be reduced.
  const std::optional<std::vector<int64_t>> axes = node.ints(1);
  return axes && AreNeighbours(*axes, rank) && std::ranges::count(*axes, -1) == 0 &&
         std::ranges::count(*axes, rank - 1) == 0;
}

absl::Status FuseQuantizedArithmetic(Editor& editor, NodeId id) {
  const OpId op = editor.node(id).op_id();
  const bool binary = op == OpId::kAdd || op == OpId::kSub || op == OpId::kMul;
  if (!DequantizeBefore(editor, editor.node(id).input(0)) ||
      !(binary || HasInt8Reduction(editor.view(id)))) {
    return absl::OkStatus();
  }
  QuantizedNode node(editor, id);
  if (binary) node.TakeClampIfAny();
  const bool fits =
      node.TakeQuantize() && node.TakeInt8Operand(0) && (!binary || node.TakeInt8Operand(1));
  return fits ? node.Commit(op) : absl::OkStatus();
}

// Merges DynamicQuantize nodes that round the same value, as those before a transformer's query,
// key and value layers do.
void ShareDynamicQuantizes(Editor& editor) {
  absl::flat_hash_map<std::tuple<ValueId, int64_t, bool>, NodeId> firsts;
  for (NodeId id = 0; id < editor.num_nodes(); ++id) {
    if (!editor.is_live(id) || !editor.node(id).Is(OpId::kDynamicQuantize)) continue;
    const Node node = editor.node(id);
    const Node* reshape = editor.ProducedBy(node.inputs[0], OpId::kReshape);
    const bool is_reshaped = reshape != nullptr && editor.constant(reshape->input(1)) != nullptr;
    const ValueId x = (is_reshaped ? *reshape : node).inputs[0];
    const auto [first, is_new] =
        firsts.try_emplace({x, attr::kBatchAxes.Of(node), attr::kSymmetric.Of(node)}, id);
    if (is_new) continue;
    const Node twin = editor.node(first->second);
    const auto dims = [&](const Node& of) { return editor.value(of.inputs[0]).type.dims; };
    if (twin.inputs != node.inputs && !SurelySameDims(dims(twin), dims(node))) continue;
    for (const int i : {0, 1, 2}) editor.Replace(node.outputs[i], twin.outputs[i]);
  }
}

}  // namespace

absl::Status FuseQuantized(Editor& editor) {
  ShareDynamicQuantizes(editor);
  for (NodeId id = 0, count = editor.num_nodes(); id < count; ++id) {
    const Node& node = editor.node(id);
    if (!editor.is_live(id) || node.op == nullptr) continue;
    const bool is_conv = node.Is(OpId::kConv) || node.Is(OpId::kFusedConv);
    if (is_conv || node.Is(OpId::kMatMul) || node.Is(OpId::kFusedMatMul)) {
      TROUPE_RETURN_IF_ERROR(FuseQuantizedLayer(editor, id, is_conv));
    } else if (node.Is(OpId::kLstm) || node.Is(OpId::kRnn)) {
      TROUPE_RETURN_IF_ERROR(FuseQuantizedRecurrent(editor, id));
    } else {
      TROUPE_RETURN_IF_ERROR(FuseQuantizedArithmetic(editor, id));
    }
  }
  return absl::OkStatus();
}

}  // namespace troupe
