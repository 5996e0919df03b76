// Operators that run other subgraphs.
#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "graph/formats/tflite/lowering.h"
#include "graph/formats/tflite/translator.h"

namespace troupe::tflite {
namespace {

using schema::Code;

absl::StatusOr<Graph> BranchGraph(Operator& op, int subgraph) {
  GraphBuilder builder = op.translator().NewBuilder();
  const std::vector<Value> arguments = Emitter(builder).Inputs(op.TypesOf(op.inputs().subspan(1)));
  TROUPE_ASSIGN_OR_RETURN(const Values results,
                          op.translator().Inline(subgraph, builder, arguments));
  return FinishWith(builder, results);
}

Lowered LowerIf(Operator& op) {
  if (!op.stored().options_as_IfOptions()) return Invalid("it names no subgraphs");
  const auto& options = op.options<schema::IfOptions>();
  TROUPE_ASSIGN_OR_RETURN(const Graph then_graph, BranchGraph(op, options.then_subgraph()));
  TROUPE_ASSIGN_OR_RETURN(const Graph else_graph, BranchGraph(op, options.else_subgraph()));
  std::vector<Value> operands(op.inputs().begin(), op.inputs().end());
  operands[0] = op.AsScalar(operands[0]);
  return op.Op("If", operands, {{"then", then_graph}, {"else", else_graph}});
}

// The types of a loop's carried values, whose shapes may change between iterations. A size counts
// as fixed only if the initial value has it and the body's signature states it too.
std::vector<TensorType> CarriedTypes(Operator& op, const std::vector<Port>& stated) {
  std::vector<TensorType> types = op.TypesOf(op.inputs());
  for (size_t i = 0; i < std::min(types.size(), stated.size()); ++i) {
    std::optional<Dims>& dims = types[i].dims;
    if (dims && dims->size() != stated[i].type.dims->size()) dims.reset();
    for (size_t axis = 0; dims && axis < dims->size(); ++axis) {
      if ((*dims)[axis] != (*stated[i].type.dims)[axis]) (*dims)[axis] = Dim();
    }
  }
  return types;
}

absl::StatusOr<Value> EmitLoopCondition(Operator& op, GraphBuilder& builder,
                                        absl::Span<const Value> carried) {
  const int subgraph = op.options<schema::WhileOptions>().condition_subgraph();
  TROUPE_ASSIGN_OR_RETURN(const Values results, op.translator().Inline(subgraph, builder, carried));
  if (results.size() != 1) return Invalid("the condition has ", results.size(), " outputs");
  return Emitter(builder).AsScalar(results[0]);
}

// WHILE tests its condition before each iteration, so the body of Loop ends by computing the test
// for the next one.
absl::StatusOr<Graph> LoopBodyGraph(Operator& op) {
  const int subgraph = op.options<schema::WhileOptions>().body_subgraph();
  TROUPE_ASSIGN_OR_RETURN(const std::vector<Port> stated, op.translator().StatedInputs(subgraph));
  // The body's inputs keep the file's names, for the error about one that changes its size.
  std::vector<TensorType> types = CarriedTypes(op, stated);
  types.insert(types.begin(), {{DType::kInt64, Dims()}, {DType::kBool, Dims()}});
  std::vector<std::string> names = {"iteration", "condition"};
  for (const Port& port : stated) names.push_back(port.name);
  GraphBuilder builder = op.translator().NewBuilder();
  const std::vector<Value> inputs = Emitter(builder).Inputs(types, names);
  TROUPE_ASSIGN_OR_RETURN(
      const Values next,
      op.translator().Inline(subgraph, builder, absl::MakeSpan(inputs).subspan(2)));
  TROUPE_ASSIGN_OR_RETURN(const Value again, EmitLoopCondition(op, builder, next));
  std::vector<Value> results = {again};
  results.insert(results.end(), next.begin(), next.end());
  return FinishWith(builder, results);
}

Lowered LowerWhile(Operator& op) {
  if (!op.stored().options_as_WhileOptions()) return Invalid("it names no subgraphs");
  TROUPE_ASSIGN_OR_RETURN(const Graph body, LoopBodyGraph(op));
  TROUPE_ASSIGN_OR_RETURN(const Value enter, EmitLoopCondition(op, op.builder(), op.inputs()));
  std::vector<Value> operands = {/*max_trips=*/Value(), enter};
  operands.insert(operands.end(), op.inputs().begin(), op.inputs().end());
  return op.Op("Loop", operands, {{"body", body}, {"carried", op.inputs().size()}});
}

// A composite names a fusion that a runtime may know, and carries its meaning as a subgraph.
Lowered LowerComposite(Operator& op) {
  const schema::CompositeOptions* options = op.stored().more_options_as_CompositeOptions();
  if (!options) return Invalid("it names no subgraph");
  return op.translator().Inline(options->decomposition_subgraph(), op.builder(), op.inputs());
}

constexpr Lowering kControlFlowLowerings[] = {
    {Code::IF, 1, kAnyNumber, LowerIf},
    {Code::STABLEHLO_COMPOSITE, 0, kAnyNumber, LowerComposite},
    {Code::WHILE, 1, kAnyNumber, LowerWhile},
};

}  // namespace

absl::Span<const Lowering> ControlFlowLowerings() { return kControlFlowLowerings; }

}  // namespace troupe::tflite
