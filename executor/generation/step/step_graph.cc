#include "executor/generation/step/step_graph.h"

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "executor/generation/step/paged_ops.h"
#include "executor/generation/step/positional.h"
#include "executor/generation/step/stateless_model.h"
#include "executor/interpreter/evaluate.h"
#include "graph/base/dims.h"
#include "graph/base/status.h"
#include "graph/ir/infer.h"
#include "graph/ir/op_def.h"
#include "graph/ir/topological_sort.h"
#include "graph/ops/layers/attention.h"
#include "graph/passes/editing/node_adder.h"
#include "graph/passes/passes.h"
#include "graph/passes/tokens/hoist_picks.h"

namespace troupe {
namespace {

// After it, attention is one node and the layers around it are fused.
constexpr std::string_view kLastPassBeforePaging = "merge-products";

// What a value depends on. Each kind may also depend on those before it.
enum class Dependence : uint8_t { kNothing, kLengths, kSource, kTokens };

std::vector<Dependence> DependencesOf(const GraphIr& graph) {
  std::vector<Dependence> dependences(graph.values.size(), Dependence::kNothing);
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    dependences[graph.inputs[i].value] =
        i == kTokensInput ? Dependence::kTokens : Dependence::kSource;
  }
  for (const Node& node : graph.nodes) {
    Dependence most = Dependence::kNothing;
    for (const ValueId id : node.inputs) {
      if (id != kNoValue) most = std::max(most, dependences[id]);
    }
    if (node.op->reads_shape_only) most = std::min(most, Dependence::kLengths);
    for (const ValueId id : node.outputs) dependences[id] = most;
  }
  return dependences;
}

// Dynamic quantisation gives a whole tensor one scale, which would make the rows of a step depend
// on each other. This gives each row its own, as a step of one token has in the file itself.
absl::Status QuantizeEachRow(GraphIr& graph) {
  if (std::ranges::count(graph.nodes, OpId::kDynamicQuantize, &Node::op_id) == 0)
    return absl::OkStatus();
  TROUPE_RETURN_IF_ERROR(RunPassesThrough(kScaleIntegerProductsPass, graph, EvaluateConstants));
  const std::vector<Dependence> dependences = DependencesOf(graph);
  Editor editor(graph);
  for (NodeId id = 0, end = editor.num_nodes(); id < end; ++id) {
    if (!editor.is_live(id) || !editor.node(id).Is(OpId::kDequantize)) continue;
    const ValueId rounded = editor.node(id).outputs[0];
    const Node* const found = editor.ProducedBy(editor.node(id).inputs[0], OpId::kDynamicQuantize);
    if (found == nullptr || found->outputs != editor.node(id).inputs ||
        attr::kBatchAxes.Of(*found) != 0 || dependences[rounded] != Dependence::kTokens) {
      continue;
    }
    Node quantize = *found;
    const std::optional<Dims>& dims = editor.value(rounded).type.dims;
    if (!dims || dims->empty()) continue;
    quantize.attributes.Set({attr::kBatchAxes, std::ssize(*dims) - 1});
    TROUPE_ASSIGN_OR_RETURN(const ValueId bytes,
                            editor.AddNode(quantize.name, OpId::kDynamicQuantize, quantize.inputs,
                                           quantize.attributes));
    const std::vector<ValueId> parts = editor.node(editor.producer(bytes)).outputs;
    TROUPE_ASSIGN_OR_RETURN(const ValueId by_rows,
                            editor.AddNode(quantize.name, OpId::kDequantize, parts));
    editor.Replace(rounded, by_rows);
  }
  return std::move(editor).Finish();
}

// Drops the nodes that no output needs, and then input `index`, which nothing may read.
absl::Status DropInput(GraphIr& graph, size_t index) {
  Editor editor(graph);
  if (const std::vector<NodeId> readers = editor.readers(graph.inputs[index].value);
      !readers.empty()) {
    return Unsupported(editor.node(readers[0]).Describe(), " ties the lengths of the decoder's ",
                       "tokens and the encoder's together");
  }
  TROUPE_RETURN_IF_ERROR(std::move(editor).Finish());
  graph.inputs.erase(graph.inputs.begin() + static_cast<ptrdiff_t>(index));
  DropUnusedValues(graph);
  return absl::OkStatus();
}

// Reads the stateless model, and writes the step's graph into a copy of it.
class StepRewriter {
 public:
  StepRewriter(const GraphIr& model, Probes& probes, const StepGraphOptions& options, Isa isa)
      : model_(model),
        dependences_(DependencesOf(model)),
        probes_(probes),
        isa_(isa),
        cache_dtype_(CacheDType(model, options)),
        step_(model),
        positions_(AddInput("positions", {DType::kInt64, {"tokens"}})),
        segments_(AddInput("segments", SegmentsType(options.max_segments))),
        picks_(AddInput("picks", {DType::kInt64, {"picks"}})) {}

  absl::StatusOr<StepGraphs> Run() && {
    for (size_t index = 0; index < model_.nodes.size(); ++index) {
      const Node& node = model_.nodes[index];
      if (dependences_[node.outputs[0]] != Dependence::kTokens) continue;
      TROUPE_RETURN_IF_ERROR(Annotate(Rewrite(index), node.Describe()));
    }
    const ValueId logits = model_.outputs[0].value;
    const Shape shape = probes_.few.ShapeOf(logits);
    if (shape.size() != 3 || shape[0] != 1 || shape[1] != probes_.few.tokens() || shape[2] < 1 ||
        dependences_[logits] != Dependence::kTokens) {
      return Unsupported("its output '", model_.outputs[0].name, "' is ", shape, " for ",
                         probes_.few.tokens(), " tokens, and so not the logits of each");
    }
    sizes_.vocabulary = shape[2];
    std::optional<Graph> source;
    if (!source_layers_.empty()) {
      TROUPE_ASSIGN_OR_RETURN(source, SourceGraph());
    }
    TROUPE_RETURN_IF_ERROR(PickRows());
    if (model_.inputs.size() > kSourceInput) TROUPE_RETURN_IF_ERROR(DropInput(step_, kSourceInput));
    return StepGraphs{GraphAccess::Wrap(std::move(step_)), std::move(source), sizes_};
  }

 private:
  static DType CacheDType(const GraphIr& model, const StepGraphOptions& options) {
    if (options.cache_dtype != DType::kUnknown) return options.cache_dtype;
    return std::ranges::count(model.nodes, OpId::kBlockMatMul, &Node::op_id) > 0 ? DType::kFloat16
                                                                                 : DType::kFloat32;
  }

  ValueId AddInput(const std::string& name, TensorType type) {
    step_.inputs.push_back({name, step_.AddValue({.name = name, .type = std::move(type)})});
    return step_.inputs.back().value;
  }

  // Adds a node whose output is inferred later, with all the others.
  ValueId AddNode(const std::string& name, OpId op, std::vector<ValueId> inputs,
                  Attributes attributes) {
    const ValueId output = step_.AddValue({.name = name, .type = step_.values[inputs[0]].type});
    step_.nodes.push_back(
        {name, &DefOf(op), WithDefaults(op, std::move(attributes)), std::move(inputs), {output}});
    return output;
  }

  absl::Status Rewrite(size_t index) {
    const Node& original = model_.nodes[index];
    for (const ValueId id : original.outputs) {
      if (probes_.TokenAxisOf(id)) continue;
      return Unsupported("it mixes tokens, and is no attention that can be cached: it gives ",
                         probes_.few.ShapeOf(id), " for ", probes_.few.tokens(), " tokens and ",
                         probes_.more.ShapeOf(id), " for ", probes_.more.tokens());
    }
    Node node = original;
    if (node.Is(OpId::kAttention)) TROUPE_RETURN_IF_ERROR(PageAttention(node));
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      ValueId& operand = node.inputs[i];
      if (operand == kNoValue || operand == segments_) continue;
      if (dependences_[operand] == Dependence::kSource)
        return Unsupported("it reads the encoder's result, and is no attention that can be cached");
      if (dependences_[operand] != Dependence::kLengths) continue;
      TROUPE_ASSIGN_OR_RETURN(operand, HasOperand(node.op->shape_operands, i)
                                           ? ShapeOperand(node, operand)
                                           : ForEachRow(operand));
    }
    step_.nodes[index] = std::move(node);
    return absl::OkStatus();
  }

  absl::Status PageAttention(Node& node) {
    TROUPE_ASSIGN_OR_RETURN(const AttentionAxes axes, AttentionAxes::Of(node, probes_.few));
    const ValueId key = node.inputs[kAttentionKey];
    const ValueId value = node.inputs[kAttentionValue];
    const ValueId mask = node.input(kAttentionMask);
    if (dependences_[key] == Dependence::kSource && dependences_[value] == Dependence::kSource) {
      TROUPE_RETURN_IF_ERROR(CheckIsBlank(probes_, mask));
      if (probes_.more.ShapeOf(key)[axes.key.token_axis] !=
          probes_.more.ShapeOf(model_.inputs[kSourceInput].value)[1]) {
        return Unsupported("it does not have a key for each of the encoder's tokens");
      }
      const PagedLayer layer = axes.LayerAt(sizes_.source_page_bytes, cache_dtype_);
      sizes_.source_page_bytes = layer.end();
      source_layers_.push_back({axes, layer, key, value});
      MakePaged(node, axes, layer, nullptr, segments_, isa_);
      return absl::OkStatus();
    }
    if (probes_.TokenAxisOf(key) != axes.key.token_axis ||
        probes_.few.ShapeOf(key)[axes.key.token_axis] != probes_.few.tokens()) {
      return Unsupported("it does not have a key for each token");
    }
    if (!masks_.contains(mask)) {
      TROUPE_ASSIGN_OR_RETURN(masks_[mask], AsDistanceMask(probes_, mask));
    }
    const PagedLayer layer = axes.LayerAt(sizes_.page_bytes, cache_dtype_);
    sizes_.page_bytes = layer.end();
    MakePaged(node, axes, layer, &masks_[mask], segments_, isa_);
    return absl::OkStatus();
  }

  ValueId AddConstant(const Tensor& tensor) {
    return step_.AddValue(ValueInfo::OfConstant(tensor));
  }

  // Sizes that follow the number of tokens go on to follow the number of rows.
  absl::StatusOr<ValueId> ShapeOperand(const Node& node, ValueId operand) {
    TROUPE_ASSIGN_OR_RETURN(const std::optional<Tensor> invariant, AsInvariant(probes_, operand));
    if (invariant) return AddConstant(*invariant);
    if (!node.Is(OpId::kReshape)) return operand;
    Shape shape = probes_.few.ShapeOf(node.outputs[0]);
    shape[*probes_.TokenAxisOf(node.outputs[0])] = -1;
    return AddConstant(Tensor::FromVector(std::vector<int64_t>(shape.begin(), shape.end())));
  }

  // A value that depends on lengths alone, with each row's entry by its position.
  absl::StatusOr<ValueId> ForEachRow(ValueId id) {
    if (const auto known = by_position_.find(id); known != by_position_.end()) return known->second;
    TROUPE_ASSIGN_OR_RETURN(const std::optional<Tensor> invariant, AsInvariant(probes_, id));
    if (invariant) return by_position_[id] = AddConstant(*invariant);
    TROUPE_ASSIGN_OR_RETURN(const PositionTable table, AsPositionTable(probes_, id));
    return by_position_[id] =
               AddNode(model_.values[id].name, OpId::kGather,
                       {AddConstant(table.entries), positions_}, {{attr::kAxis, table.axis}});
  }

  absl::StatusOr<Graph> SourceGraph() {
    GraphIr graph = model_;
    Node& pages = graph.nodes.emplace_back(SourcePagesNode(std::move(source_layers_), isa_));
    pages.outputs = {graph.AddValue({.name = pages.name})};
    graph.outputs = {{"pages", pages.outputs[0]}};
    TROUPE_RETURN_IF_ERROR(Reinfer(pages, graph.values, graph.limits));
    TROUPE_RETURN_IF_ERROR(DropInput(graph, kTokensInput));
    return GraphAccess::Wrap(std::move(graph));
  }

  // Only the last row of a sequence needs logits, or anything else after the last attention.
  absl::Status PickRows() {
    const ValueId picked =
        AddNode("pick", OpId::kGather, {step_.outputs[0].value, picks_}, {{attr::kAxis, 1}});
    const ValueId logits = AddNode("pick", OpId::kCast, {picked}, {{attr::kTo, DType::kFloat32}});
    const ValueId likeliest = AddNode("likeliest", OpId::kArgMax, {logits}, {{attr::kAxis, 2}});
    step_.outputs = {{"logits", logits}, {"likeliest", likeliest}};
    TROUPE_RETURN_IF_ERROR(SortNodes(step_));
    Editor editor(step_);
    TROUPE_RETURN_IF_ERROR(NameUnknownSizes(editor));
    TROUPE_RETURN_IF_ERROR(HoistGather(editor, editor.producer(picked)));
    TROUPE_RETURN_IF_ERROR(ForgetInventedNames(editor));
    return std::move(editor).Finish();
  }

  const GraphIr& model_;
  const std::vector<Dependence> dependences_;
  Probes& probes_;
  const Isa isa_;
  const DType cache_dtype_;
  GraphIr step_;
  const ValueId positions_;
  const ValueId segments_;
  const ValueId picks_;

  StepSizes sizes_;
  std::vector<SourceLayer> source_layers_;
  std::map<ValueId, DistanceMask> masks_;
  std::map<ValueId, ValueId> by_position_;
};

}  // namespace

absl::StatusOr<StepGraphs> MakeStepGraphs(Graph decoder, const StepGraphOptions& options) {
  TROUPE_ASSIGN_OR_RETURN(const Isa isa, ChooseIsa());
  TROUPE_ASSIGN_OR_RETURN(GraphIr model, MakeStateless(std::move(decoder)));
  TROUPE_RETURN_IF_ERROR(QuantizeEachRow(model));
  TROUPE_RETURN_IF_ERROR(RunPassesThrough(kLastPassBeforePaging, model, EvaluateConstants));
  TROUPE_ASSIGN_OR_RETURN(Probes probes, Probes::Of(model, options.context));
  return StepRewriter(model, probes, options, isa).Run();
}

}  // namespace troupe
