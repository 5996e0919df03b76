#include "graph/passes/batching/batch_axis_rules.h"

#include <algorithm>

#include "graph/base/dims.h"
#include "graph/ir/op_def.h"
#include "graph/ops/layers/blocks.h"
#include "graph/ops/layers/recurrent.h"
#include "graph/ops/movement/movement.h"
#include "graph/ops/movement/rearrange.h"
#include "graph/passes/editing/axis_order.h"

namespace troupe {
namespace {

// The rules, for one node whose operands and outputs all have known ranks. Each gives the batch
// axis of the first output.
class BatchAxisRules {
 public:
  using Axis = std::optional<int>;

  BatchAxisRules(const NodeView& node, absl::Span<const BatchRole> roles, SymbolicSizes& sizes)
      : node_(node), roles_(roles), sizes_(sizes) {}

  Axis Find() const {
    const OpDef& op = *node_.node().op;
    if (op.elementwise) return Broadcasting(node_.num_inputs());
    if (op.view) return View();
    switch (op.id) {
      case OpId::kConv:
      case OpId::kConvTranspose:
      case OpId::kIntegerConv:
      case OpId::kMaxPool:  // But not MaxPoolIndices, whose indices count the images before.
      case OpId::kAveragePool:
      case OpId::kTreeEnsemble:
      case OpId::kPairwiseCoupling:
      case OpId::kDepthToSpace:
      case OpId::kSpaceToDepth:
        return KeptIf(OfFirstAlone() == 0);
      case OpId::kGridSample:
        return KeptIf(Of(0) == 0 && Of(1) == 0);
      case OpId::kMatMul:
      case OpId::kIntegerMatMul:
        return MatrixProduct();
      case OpId::kRnn:
      case OpId::kGru:
      case OpId::kLstm:
        return Recurrent();
      case OpId::kReduceSum:
      case OpId::kReduceMean:
      case OpId::kReduceProd:
      case OpId::kReduceMax:
      case OpId::kReduceMin:
        return Reduction(node_.ints(1));
      case OpId::kArgMax:
      case OpId::kArgMin:
        return Reduction(std::vector<int64_t>{AxisAttribute()});
      case OpId::kSoftmax:
      case OpId::kLogSoftmax:
      case OpId::kTopK:
      case OpId::kSplit:
        return AlongOtherAxes(std::vector<int64_t>{AxisAttribute()});
      case OpId::kFindKeys:
        return OfFirstAlone();
      case OpId::kCumSum:
      case OpId::kCumProd:
      case OpId::kCumLogSumExp:
        return AlongOtherAxes(node_.ints(1));
      case OpId::kDequantizeBlocks:
        return KeptIf(!node_.has_input(kBlockRows) && AllJoinedAlike() && Of(0) < rank(0) - 1);
      case OpId::kRoundBlocks:
      case OpId::kLrn:
        return AlongOtherAxes(std::vector<int64_t>{-1});
      case OpId::kRotary: {
        const Axis axis = Broadcasting(3);
        return axis < output_rank() - (attr::kHeads.Of(node_) > 0 ? 2 : 1) ? axis : std::nullopt;
      }
      case OpId::kDet:
      case OpId::kFft:
      case OpId::kTrilu:
        return AlongOtherAxes(std::vector<int64_t>{-2, -1});
      case OpId::kLayerNorm:
      case OpId::kRmsNorm:
        return KeptIf(Broadcasting(node_.num_inputs()) == Of(0) && Of(0) < AxisAttribute());
      case OpId::kQuantize:
      case OpId::kDequantize:
        return Conversion();
      case OpId::kDynamicQuantize:
        return KeptIf(Of(0) < attr::kBatchAxes.Of(node_));
      case OpId::kTranspose:
        return Transpose();
      case OpId::kConcat:
        return KeptIf(AllJoinedAlike() && Of(0) != AxisAttribute());
      case OpId::kSlice:
        return Slice();
      case OpId::kPad:
        return Pad();
      case OpId::kTile:
        return IsShared(0) ? Expand() : KeptIf(OfFirstAlone() && KeepsBatchSize());
      case OpId::kExpand:
        return Expand();
      case OpId::kResize:
        return Resize();
      case OpId::kGather:
        return Gather();
      case OpId::kGatherND:
        return GatherSlices();
      case OpId::kGatherElements:
      case OpId::kScatterElements:
        return KeptIf(AllJoinedAlike() && Of(0) != AxisAttribute() &&
                      SurelyEqual(dims(0)[*Of(0)], dims(1)[*Of(0)]));
      case OpId::kOneHot:
        return OneHot();
      case OpId::kReverseSequence:
        return KeptIf(Of(0) == Positive(attr::kBatchAxis.Of(node_), rank(0)) && Of(1) == 0);
      default:
        return std::nullopt;
    }
  }

 private:
  using List = std::optional<std::vector<int64_t>>;

  static int Positive(int64_t axis, int rank) {
    return static_cast<int>(axis < 0 ? axis + rank : axis);
  }
  const Dims& dims(int operand) const { return *node_.input(operand).dims; }
  int rank(int operand) const { return static_cast<int>(dims(operand).size()); }
  const Dims& output_dims() const { return *node_.output(0).dims; }
  int output_rank() const { return static_cast<int>(output_dims().size()); }
  int AxisAttribute() const { return Positive(attr::kAxis.Of(node_), rank(0)); }

  // The operand's batch axis, if it has one.
  Axis Of(int operand) const {
    const bool is_joined = node_.has_input(operand) && roles_[operand].kind == BatchRole::kJoined;
    return is_joined ? Axis(roles_[operand].axis) : std::nullopt;
  }
  // Also true of an operand that was left out.
  bool IsShared(int operand) const {
    return !node_.has_input(operand) || roles_[operand].kind == BatchRole::kShared;
  }
  bool AreSharedFrom(int first) const {
    for (int operand = first; operand < node_.num_inputs(); ++operand) {
      if (!IsShared(operand)) return false;
    }
    return true;
  }
  bool IsSharedScalar(int operand) const {
    if (!node_.has_input(operand)) return true;
    return IsShared(operand) && ops::DimProduct(dims(operand)).size() == 1;
  }
  // The first operand's batch axis, if all other operands are shared.
  Axis OfFirstAlone() const { return AreSharedFrom(1) ? Of(0) : std::nullopt; }
  bool AllJoinedAlike() const {
    return Of(0) && std::ranges::count(roles_, roles_[0]) == std::ssize(roles_);
  }
  bool KeepsBatchSize() const { return SurelyEqual(dims(0)[*Of(0)], output_dims()[*Of(0)]); }
  Axis KeptIf(bool condition) const { return condition ? Of(0) : std::nullopt; }

  // Whether a shared operand, aligned with the output's last axis, is the same all along `axis`.
  bool IsBroadcastAlong(int operand, int axis) const {
    if (!node_.has_input(operand)) return true;
    const int own = axis - output_rank() + rank(operand);
    return IsShared(operand) && (own < 0 || dims(operand)[own].size() == 1);
  }

  // For the first `count` operands, which broadcast against each other.
  Axis Broadcasting(int count) const {
    const auto in_output = [&](int operand) {
      return *Of(operand) + output_rank() - rank(operand);
    };
    Axis axis;
    for (int operand = 0; operand < count && !axis; ++operand) {
      if (Of(operand)) axis = in_output(operand);
    }
    for (int operand = 0; operand < count && axis; ++operand) {
      const bool agrees =
          Of(operand) ? in_output(operand) == axis : IsBroadcastAlong(operand, *axis);
      if (!agrees) return std::nullopt;
    }
    return axis;
  }

  // The elements stay where they are, so the same number of indices must come before the batch axis
  // on both sides. A shape that is computed from the rows shows in the output's sizes.
  Axis View() const {
    const Axis axis = sizes_.OnlyProportionalAxis(output_dims());
    if (!Of(0) || !axis || Of(1)) return std::nullopt;
    const Dim before = sizes_.Multiply(absl::MakeConstSpan(dims(0)).first(*Of(0)));
    const Dim after = sizes_.Multiply(absl::MakeConstSpan(output_dims()).first(*axis));
    return SurelyEqual(before, after) ? axis : std::nullopt;
  }

  Axis MatrixProduct() const {
    if (!IsSharedScalar(2) || !IsShared(3)) return std::nullopt;
    const auto is_set = [&](BoolKey flag) { return flag.Find(node_).value_or(false); };
    const int rows_of_a = rank(0) - (is_set(attr::kTransposeA) ? 1 : 2);
    const int columns_of_b = rank(1) - (is_set(attr::kTransposeB) ? 2 : 1);
    if (rank(0) < 2) return std::nullopt;
    if (rank(1) < 2) return KeptIf(IsShared(1) && Of(0) < rank(0) - 1 && rows_of_a < rank(0) - 1);
    if (Of(0) == rows_of_a && IsShared(1)) return output_rank() - 2;
    if (Of(1) == columns_of_b && IsShared(0) && IsSharedScalar(3)) return output_rank() - 1;
    const Axis axis = Broadcasting(2);
    return axis < output_rank() - 2 ? axis : std::nullopt;
  }

  Axis Recurrent() const {
    using enum RecurrentOperand::Index;
    const auto is_joined = [&](int operand, int axis) {
      return !node_.has_input(operand) || Of(operand) == axis;
    };
    const bool holds = is_joined(kX, 1) && is_joined(kLengths, 0) && is_joined(kInitialH, 1) &&
                       is_joined(kInitialC, 1) && IsShared(kW) && IsShared(kR) && IsShared(kBias) &&
                       IsShared(kPeepholes);
    return holds ? Axis(2) : std::nullopt;
  }

  // For a node that combines elements only along `axes`.
  Axis AlongOtherAxes(const List& axes) const {
    const auto is_batch_axis = [&](int64_t axis) { return Positive(axis, rank(0)) == Of(0); };
    return KeptIf(OfFirstAlone() && axes && std::ranges::none_of(*axes, is_batch_axis));
  }

  Axis Reduction(const List& axes) const {
    const Axis axis = AlongOtherAxes(axes);
    if (!axis || attr::kKeepDims.Of(node_)) return axis;
    const auto is_before = [&](int64_t other) { return Positive(other, rank(0)) < *axis; };
    return *axis - static_cast<int>(std::ranges::count_if(*axes, is_before));
  }

  Axis Conversion() const {
    if (!Of(0) || (attr::kScales.Of(node_).size() > 1 && AxisAttribute() == Of(0)))
      return std::nullopt;
    for (const int operand : {1, 2}) {
      if (IsSharedScalar(operand)) continue;
      // The scales or zero points cover the axes of x from `first` on.
      const int first = rank(operand) == rank(0) ? 0 : AxisAttribute();
      const int own = *Of(0) - first;
      const bool covers_batch_axis = own >= 0 && own < rank(operand);
      if (covers_batch_axis ? Of(operand) != own : !IsShared(operand)) return std::nullopt;
    }
    return Of(0);
  }

  Axis Transpose() const {
    if (!Of(0)) return std::nullopt;
    return Inverse(TransposePermutation(node_.attributes(), rank(0)))[*Of(0)];
  }

  // Inference keeps the name of a size only where the slice takes the whole axis, in order.
  Axis Slice() const { return KeptIf(OfFirstAlone() && KeepsBatchSize()); }

  // Cropping one end as much as the other is padded keeps the size too, and shifts the rows.
  Axis Pad() const {
    const List pads = node_.ints(1);
    const List axes = node_.has_input(3) ? node_.ints(3) : NaturalOrder(rank(0));
    if (!OfFirstAlone() || !KeepsBatchSize() || !axes) return std::nullopt;
    for (size_t i = 0; i < axes->size(); ++i) {
      if (Positive((*axes)[i], rank(0)) == Of(0)) return KeptIf(pads && (*pads)[i] == 0);
    }
    return Of(0);
  }

  // Also for a Tile of a shared tensor, which is broadcast in the same way along an axis of size 1.
  Axis Expand() const {
    const std::optional<Elements> shape = node_.elements(1);
    if (!shape || Of(1)) return std::nullopt;
    Dims wanted(output_rank() - shape->size(), 1);
    for (const Element& size : *shape) wanted.push_back(size.AsDim());
    const Axis own = Of(0) ? Axis(*Of(0) + output_rank() - rank(0)) : std::nullopt;
    if (IsShared(1)) return own && wanted[*own].size() == 1 ? own : std::nullopt;
    const Axis axis = sizes_.OnlyProportionalAxis(wanted);
    return axis && (own ? own == axis : IsBroadcastAlong(0, *axis)) ? axis : std::nullopt;
  }

  // Exporters often list the batch axis, with its own size or a scale of 1. Some of
  // TensorFlow's modes would shift or crop even such an axis.
  Axis Resize() const {
    const std::string_view coordinates = attr::kCoordinates.Of(node_);
    if (!Of(0) || Of(1) || !IsShared(2) || !IsShared(3) || !KeepsBatchSize()) return std::nullopt;
    if (!IsShared(1) && sizes_.OnlyProportionalAxis(output_dims()) != Of(0)) return std::nullopt;
    const absl::Span<const int64_t> axes = attr::kAxes.Of(node_);
    const bool is_listed = axes.empty() || HasAxis(axes, *Of(0)) || HasAxis(axes, *Of(0) - rank(0));
    return KeptIf(!is_listed || !coordinates.starts_with("tf_"));
  }

  // For gathers whose first `batch_dims` axes belong to both operands.
  Axis AmongBatchDims() const {
    return KeptIf(AllJoinedAlike() && Of(0) < attr::kBatchDims.Of(node_));
  }

  Axis Gather() const {
    if (attr::kBatchDims.Of(node_) > 0) return AmongBatchDims();
    const int axis = AxisAttribute();
    if (IsShared(0) && Of(1)) return axis + *Of(1);
    if (!OfFirstAlone() || Of(0) == axis) return std::nullopt;
    return *Of(0) < axis ? *Of(0) : *Of(0) + rank(1) - 1;
  }

  Axis GatherSlices() const {
    if (attr::kBatchDims.Of(node_) > 0) return AmongBatchDims();
    return IsShared(0) && Of(1) < rank(1) - 1 ? Of(1) : std::nullopt;
  }

  Axis OneHot() const {
    if (!OfFirstAlone()) return std::nullopt;
    return *Of(0) + (Positive(attr::kAxis.Of(node_), output_rank()) <= *Of(0) ? 1 : 0);
  }

  const NodeView& node_;
  const absl::Span<const BatchRole> roles_;
  SymbolicSizes& sizes_;
};

bool HasKnownRanks(const NodeView& node) {
  for (int i = 0; i < node.num_inputs(); ++i) {
    if (node.has_input(i) && !node.input(i).dims) return false;
  }
  for (int i = 0; i < node.num_outputs(); ++i) {
    if (!node.output(i).dims) return false;
  }
  return true;
}

}  // namespace

std::optional<std::vector<int>> BatchAxesOfOutputs(const NodeView& node,
                                                   absl::Span<const BatchRole> roles,
                                                   SymbolicSizes& sizes) {
  if (!HasKnownRanks(node)) return std::nullopt;
  const std::optional<int> first = BatchAxisRules(node, roles, sizes).Find();
  if (!first) return std::nullopt;
  // A recurrent layer's final states lack the first output's axis of steps.
  const Node& source = node.node();
  const bool is_recurrent =
      source.Is(OpId::kRnn) || source.Is(OpId::kGru) || source.Is(OpId::kLstm);
  std::vector<int> axes(node.num_outputs(), *first - (is_recurrent ? 1 : 0));
  axes[0] = *first;
  return axes;
}

}  // namespace troupe
