#include "graph/passes/batching/row_analysis.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "graph/base/dims.h"
#include "graph/base/size_limits.h"
#include "graph/base/status.h"
#include "graph/ir/infer.h"
#include "graph/ir/op_def.h"

namespace troupe {
namespace {

bool DrawsNoise(const Node& node) {
  return (node.op != nullptr && node.op->random) || node.AnySubgraphHas(DrawsNoise);
}

// Infers a graph again with symbolic sizes, and gives each value its role on the way.
class RowTracer {
 public:
  struct Argument {
    ValueInfo value;
    BatchRole role;
  };
  using Arguments = std::vector<Argument>;

  RowTracer(const GraphIr& graph, SymbolicSizes& sizes)
      : graph_(graph), sizes_(sizes), values_(graph.values), roles_(graph.values.size()) {}

  absl::Status Trace(const Arguments& arguments) {
    for (size_t i = 0; i < arguments.size(); ++i) Pass(arguments[i], graph_.inputs[i].value);
    for (const Node& node : graph_.nodes) {
      TROUPE_RETURN_IF_ERROR(InferSymbolically(node));
      const std::optional<Roles> batched = RolesIfBatched(node);
      per_call_.push_back(!batched);
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        const ValueId id = node.outputs[i];
        roles_[id] = batched ? (*batched)[i] : RoleAfterEachCall(values_[id]);
        NameRemainingSizes(values_[id], roles_[id]);
      }
    }
    return absl::OkStatus();
  }

  RowAnalysis TakeResult() && {
    std::vector<bool> has_elements;
    for (const ValueInfo& value : values_) has_elements.push_back(value.elements.has_value());
    return {std::move(roles_), std::move(has_elements), std::move(per_call_)};
  }

 private:
  using Roles = std::vector<BatchRole>;

  void Pass(const Argument& argument, ValueId id) {
    ValueInfo& input = values_[id];
    const std::optional<Dims> declared = std::exchange(input.type.dims, argument.value.type.dims);
    input.constant = argument.value.constant;
    input.elements = argument.value.elements;
    NameRemainingSizes(input, roles_[id] = argument.role);
    if (!declared || !input.type.dims || declared->size() != input.type.dims->size()) return;
    for (size_t axis = 0; axis < declared->size(); ++axis) {
      if (!(*declared)[axis].is_named()) continue;
      Dim& size = (*input.type.dims)[axis];
      const Dim& earlier = input_sizes_.try_emplace((*declared)[axis].name(), size).first->second;
      if (sizes_.IsFixed(size) && sizes_.IsFixed(earlier)) size = BetterKnown(earlier, size);
    }
  }

  absl::Status InferSymbolically(const Node& node) {
    if (node.stage) {
      for (const ValueId id : node.outputs) {
        for (size_t axis = 0; values_[id].type.dims && axis < values_[id].type.dims->size();
             ++axis) {
          Dim& size = (*values_[id].type.dims)[axis];
          if (size.is_named()) size = input_sizes_[size.name()];
        }
      }
      return absl::OkStatus();
    }
    TROUPE_RETURN_IF_ERROR(Reinfer(node, values_, graph_.limits));
    const NodeView view = NodeView::In(values_, node);
    ValueInfo& output = values_[node.outputs[0]];
    if (node.op->view && view.input(0).dims && output.type.dims)
      CompleteView(view, *output.type.dims);
    if (node.Is(OpId::kSlice) && view.input(0).dims) CompleteSlice(view, *output.type.dims);
    for (size_t i = 0; output.elements && i < output.elements->size(); ++i) {
      Element& element = (*output.elements)[i];
      if (!element.number && element.name.empty()) element = Element::Of(ComputedSize(view, i));
    }
    return absl::OkStatus();
  }

  // Inference cannot multiply names, so it leaves the sizes of merged axes unknown.
  void CompleteView(const NodeView& view, Dims& to) {
    const absl::Span<const Dim> from = *view.input(0).dims;
    if (view.node().Is(OpId::kFlatten)) {
      const int64_t given = attr::kAxis.Of(view);
      const size_t axis = given < 0 ? given + from.size() : given;
      to = {sizes_.Multiply(from.first(axis)), sizes_.Multiply(from.subspan(axis))};
    } else if (std::ranges::count(to, Dim()) == 1) {
      Dim& unknown = *std::ranges::find(to, Dim());
      unknown = 1;
      unknown = sizes_.DivideEvenly(sizes_.Multiply(from), sizes_.Multiply(to));
    }
  }

  // Some exporters end a whole axis at a mere billion, which inference takes for a real bound. No
  // tensor within the limit can reach past such an end.
  void CompleteSlice(const NodeView& slice, Dims& to) const {
    const auto starts = slice.ints(1);
    const auto ends = slice.ints(2);
    const auto axes = slice.ints(3);
    const auto steps = slice.ints(4);
    if (!starts || !ends || (slice.has_input(3) && !axes) || (slice.has_input(4) && !steps)) return;
    const int64_t most_elements =
        graph_.limits.max_tensor_bytes / static_cast<int64_t>(SizeOf(slice.input(0).dtype));
    for (size_t i = 0; i < starts->size(); ++i) {
      const size_t axis = axes ? ((*axes)[i] + to.size()) % to.size() : i;
      if ((*starts)[i] == 0 && (*ends)[i] >= most_elements && (!steps || (*steps)[i] == 1))
        to[axis] = (*slice.input(0).dims)[axis];
    }
  }

  // Inference cannot multiply the sizes in a shape either. This gives element `index` of the result
  // of arithmetic on sizes.
  Dim ComputedSize(const NodeView& view, size_t index) {
    const Node& node = view.node();
    if (node.Is(OpId::kSize))
      return view.input(0).dims ? sizes_.Multiply(*view.input(0).dims) : Dim();
    Elements operands;
    if (node.Is(OpId::kReduceProd)) operands = view.elements(0).value_or(Elements(1));
    for (int i = 0; node.op->elementwise && i < view.num_inputs(); ++i) {
      const Elements elements = view.elements(i).value_or(Elements(1));
      operands.push_back(elements[index % elements.size()]);
    }
    Dims factors;
    for (const Element& operand : operands) factors.push_back(operand.AsDim());
    Dim size;
    if (node.Is(OpId::kMul) || node.Is(OpId::kReduceProd)) size = sizes_.Multiply(factors);
    if (node.Is(OpId::kDiv) || node.Is(OpId::kFloorDiv))
      size = sizes_.DivideExactly(factors[0], factors[1]);
    return size == Dim() && !operands.empty() && AreFixed(operands) ? sizes_.NewFixed() : size;
  }

  bool AreFixed(const Elements& elements) const {
    return std::ranges::all_of(elements, [&](const Element& e) { return sizes_.IsFixed(e); });
  }

  // The roles of the node's outputs, if it can run once for the whole batch.
  std::optional<Roles> RolesIfBatched(const Node& node) {
    Roles operands;
    for (const ValueId id : node.inputs)
      operands.push_back(id == kNoValue ? BatchRole() : roles_[id]);
    const auto any_is = [&](BatchRole::Kind kind) {
      return std::ranges::count(operands, kind, &BatchRole::kind) > 0;
    };
    // Calls must not share their noise.
    if (any_is(BatchRole::kPerCall) || DrawsNoise(node)) return std::nullopt;
    if (!any_is(BatchRole::kJoined) && !any_is(BatchRole::kFromSizes))
      return Roles(node.outputs.size());
    if (node.stage || node.custom) return RolesAfterUsersCode(node, operands);
    if (node.HasSubgraphs()) return RolesAfterSubgraphs(node);
    const NodeView view = NodeView::In(values_, node);
    if (FollowRowNumbers(view)) return Roles{{BatchRole::kFromSizes}};
    if (LooksUpOwnRows(view)) return Roles{kJoinedByRows};
    Roles roles;
    if (const auto axes = BatchAxesOfOutputs(view, operands, sizes_)) {
      for (const int axis : *axes) roles.push_back({BatchRole::kJoined, axis});
      return roles;
    }
    if (any_is(BatchRole::kJoined) && !node.op->reads_shape_only) return std::nullopt;
    for (const ValueId id : node.outputs) {
      const bool is_fixed = values_[id].elements && AreFixed(*values_[id].elements);
      roles.push_back({is_fixed ? BatchRole::kShared : BatchRole::kFromSizes});
    }
    return roles;
  }

  bool HasOneIndexPerRow(const TensorType& type) {
    return type.dims && !type.dims->empty() && type.dims->front() == sizes_.Rows();
  }

  // PyTorch exports x[arange(rows), ...] as a GatherND whose first coordinates come from a Range.
  // Those differ between a batch and a lone call, yet pick the same elements. Returns whether the
  // node makes such row numbers, or such coordinates.
  bool FollowRowNumbers(const NodeView& view) {
    const Node& node = view.node();
    if (!HasOneIndexPerRow(view.output(0))) return false;
    if (node.Is(OpId::kRange)) {
      return view.ints(0) == std::vector<int64_t>{0} && view.ints(2) == std::vector<int64_t>{1} &&
             row_numbers_.insert(node.outputs[0]).second;
    }
    if (!row_numbers_.contains(node.input(0))) return false;
    const Dims& from = *view.input(0).dims;
    if (node.op->view || (node.Is(OpId::kExpand) && view.output(0).dims->size() == from.size()))
      return row_numbers_.insert(node.outputs[0]).second;
    const auto is_joined = [&](ValueId id) { return roles_[id] == kJoinedByRows; };
    return node.Is(OpId::kConcat) && from.back().size() == 1 &&
           (attr::kAxis.Of(node) == -1 || attr::kAxis.Of(node) == std::ssize(from) - 1) &&
           std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_joined) &&
           own_row_coordinates_.insert(node.outputs[0]).second;
  }

  bool LooksUpOwnRows(const NodeView& view) {
    const Node& node = view.node();
    return node.Is(OpId::kGatherND) && attr::kBatchDims.Of(node) == 0 &&
           own_row_coordinates_.contains(node.inputs[1]) &&
           roles_[node.inputs[0]] == kJoinedByRows && HasOneIndexPerRow(view.input(0));
  }

  std::optional<Roles> RolesAfterUsersCode(const Node& node, const Roles& operands) const {
    for (const BatchRole& role : operands) {
      if (role != kJoinedByRows && role != BatchRole()) return std::nullopt;
    }
    for (const ValueId id : node.outputs) {
      const std::optional<Dims>& dims = values_[id].type.dims;
      if (dims && (dims->empty() || sizes_.IsFixed(dims->front()))) return std::nullopt;
    }
    return Roles(node.outputs.size(), kJoinedByRows);
  }

  Arguments ArgumentsFrom(const Node& node, size_t first) const {
    Arguments arguments;
    for (size_t i = first; i < node.inputs.size(); ++i)
      arguments.push_back({values_[node.inputs[i]], roles_[node.inputs[i]]});
    return arguments;
  }

  bool IsShared(ValueId id) const { return id == kNoValue || roles_[id] == BatchRole(); }

  // A node with subgraphs stays batched only if all of them can, whole.
  std::optional<Roles> RolesAfterSubgraphs(const Node& node) {
    switch (node.op_id()) {
      case OpId::kCall:
        return RolesOfResults(attr::kCallee.Of(node), ArgumentsFrom(node, 0));
      case OpId::kBatch:
        return RolesOfResults(attr::kBody.Of(node), ArgumentsFrom(node, 0));
      case OpId::kIf: {
        if (!IsShared(node.inputs[0])) return std::nullopt;
        const Arguments arguments = ArgumentsFrom(node, 1);
        const std::optional<Roles> roles = RolesOfResults(attr::kThen.Of(node), arguments);
        return roles == RolesOfResults(attr::kElse.Of(node), arguments) ? roles : std::nullopt;
      }
      case OpId::kMap: {
        const bool maps_rows = roles_[node.inputs[0]] == kJoinedByRows &&
                               std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                                           [&](ValueId id) { return IsShared(id); });
        if (!maps_rows) return std::nullopt;
        return Roles(node.outputs.size(), kJoinedByRows);
      }
      case OpId::kLoop:
        return RolesAfterLoop(node);
      default:
        return std::nullopt;
    }
  }

  // All calls must take the same number of iterations, and each carried value must keep its role.
  std::optional<Roles> RolesAfterLoop(const Node& node) {
    if (!IsShared(node.input(0)) || !IsShared(node.input(1))) return std::nullopt;
    const int64_t carried = attr::kCarried.Of(node);
    Arguments arguments = ArgumentsFrom(node, 2);
    for (int64_t i = 0; i < carried; ++i)
      arguments[i].value = {.type = values_[node.outputs[i]].type};
    arguments.insert(arguments.begin(),
                     {{{.type = {DType::kInt64, {}}}, {}}, {{.type = {DType::kBool, {}}}, {}}});
    std::optional<Roles> roles = RolesOfResults(attr::kBody.Of(node), arguments);
    if (!roles || roles->front() != BatchRole()) return std::nullopt;
    roles->erase(roles->begin());
    for (int64_t i = 0; i < std::ssize(*roles); ++i) {
      BatchRole& role = (*roles)[i];
      if (i < carried && role != arguments[2 + i].role) return std::nullopt;
      if (i >= carried && role.kind == BatchRole::kJoined) ++role.axis;  // Iterations are stacked.
    }
    return roles;
  }

  std::optional<Roles> RolesOfResults(const Graph& subgraph, const Arguments& arguments) {
    RowTracer inner(GraphAccess::Ir(subgraph), sizes_);
    if (!inner.Trace(arguments).ok() || std::ranges::count(inner.per_call_, true) > 0)
      return std::nullopt;
    Roles roles;
    for (const GraphOutput& output : inner.graph_.outputs) {
      roles.push_back(inner.roles_[output.value]);
      if (roles.back().kind == BatchRole::kFromSizes) return std::nullopt;
    }
    return roles;
  }

  BatchRole RoleAfterEachCall(const ValueInfo& value) const {
    const bool has_type = value.type.dtype != DType::kUnknown && value.type.dims;
    const std::optional<int> axis =
        has_type ? sizes_.OnlyProportionalAxis(*value.type.dims) : std::nullopt;
    return axis ? BatchRole{BatchRole::kJoined, *axis} : BatchRole{BatchRole::kPerCall};
  }

  // The role tells how the sizes that inference left open depend on the rows.
  void NameRemainingSizes(ValueInfo& value, BatchRole role) {
    const bool is_joined = role.kind == BatchRole::kJoined;
    if (!value.type.dims || (!is_joined && role.kind != BatchRole::kShared)) return;
    for (int axis = 0; axis < std::ssize(*value.type.dims); ++axis) {
      Dim& size = (*value.type.dims)[axis];
      if (is_joined && axis == role.axis) {
        if (!sizes_.IsProportional(size)) size = sizes_.NewProportional();
      } else if (!sizes_.IsFixed(size)) {
        size = sizes_.NewFixed();
      }
    }
    const int64_t count = sizes_.Multiply(*value.type.dims).size();
    const bool holds_sizes = value.type.dtype == DType::kInt32 || value.type.dtype == DType::kInt64;
    if (!holds_sizes || value.is_constant() || count < 0 || count > kMaxTrackedElements) return;
    if (!value.elements) value.elements.emplace(count);
    for (Element& element : *value.elements) {
      if (!sizes_.IsFixed(element)) element = Element::Of(sizes_.NewFixed());
    }
  }

  const GraphIr& graph_;
  SymbolicSizes& sizes_;
  std::vector<ValueInfo> values_;
  Roles roles_;
  std::vector<bool> per_call_;
  absl::flat_hash_set<ValueId> row_numbers_;  // Each element is its own index along the first axis.
  absl::flat_hash_set<ValueId> own_row_coordinates_;  // The same holds of each first coordinate.
  // The symbolic sizes of the dimensions that the graph's inputs name.
  absl::flat_hash_map<std::string, Dim> input_sizes_;
};

}  // namespace

absl::StatusOr<RowAnalysis> AnalyzeRows(const GraphIr& body) {
  SymbolicSizes sizes;
  RowTracer::Arguments arguments;
  for (const GraphInput& input : body.inputs) {
    TensorType type = WithoutNames(body.values[input.value].type);
    if (type.dims) type.dims->front() = sizes.Rows();
    arguments.push_back({{.type = std::move(type)}, kJoinedByRows});
  }
  RowTracer tracer(body, sizes);
  TROUPE_RETURN_IF_ERROR(tracer.Trace(arguments));
  return std::move(tracer).TakeResult();
}

}  // namespace troupe
