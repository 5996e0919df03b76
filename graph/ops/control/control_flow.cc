// Call, If and Loop.
#include <algorithm>
#include <vector>

#include "graph/base/dims.h"
#include "graph/base/dtype.h"
#include "graph/ops/control/subgraphs.h"
#include "graph/ops/layers/conversion.h"
#include "graph/ops/registry.h"

namespace troupe::ops {
namespace {

// The type of a value that may be either `a` or `b`. It keeps only the dimensions on which they
// agree.
TensorType Either(TensorType a, const TensorType& b) {
  if (!a.dims || !b.dims || a.dims->size() != b.dims->size()) {
    a.dims.reset();
    return a;
  }
  std::ranges::transform(*a.dims, *b.dims, a.dims->begin(),
                         [](const Dim& x, const Dim& y) { return x == y ? x : Dim(); });
  return a;
}

absl::Status CheckCondition(const TensorType& type) {
  const bool may_be_one = std::ranges::all_of(type.dims.value_or(Dims()),
                                              [](const Dim& dim) { return MaybeEqual(dim, 1); });
  return type.dtype == DType::kBool && may_be_one
             ? absl::OkStatus()
             : Invalid("the condition must be one bool, not ", type);
}

absl::Status CheckOnTensors(const Graph& graph, std::string_view name,
                            absl::Span<const ValueInfo> arguments) {
  TROUPE_RETURN_IF_ERROR(CheckSubgraph(graph, name, arguments));
  for (const Port& port : graph.outputs()) TROUPE_RETURN_IF_ERROR(CheckIsTensor(port, name));
  return absl::OkStatus();
}

absl::Status InferCall(Inference& node) {
  std::vector<ValueInfo> arguments;
  TROUPE_RETURN_IF_ERROR(AddArguments(node, 0, arguments));
  const Graph& callee = attr::kCallee.Of(node);
  TROUPE_RETURN_IF_ERROR(CheckOnTensors(callee, "callee", arguments));
  for (TensorType& type : BestKnownResults(callee, arguments)) node.AddOutput(std::move(type));
  return absl::OkStatus();
}

// A branch that cannot run on these shapes is not an error yet, because the condition may never
// choose it with them.
absl::Status InferIf(Inference& node) {
  TROUPE_RETURN_IF_ERROR(CheckCondition(node.input(0)));
  std::vector<ValueInfo> arguments;
  TROUPE_RETURN_IF_ERROR(AddArguments(node, 1, arguments));
  const Graph& then_graph = attr::kThen.Of(node);
  const Graph& else_graph = attr::kElse.Of(node);
  TROUPE_RETURN_IF_ERROR(CheckOnTensors(then_graph, "then", arguments));
  TROUPE_RETURN_IF_ERROR(CheckOnTensors(else_graph, "else", arguments));
  if (!std::ranges::equal(then_graph.outputs(), else_graph.outputs(), SameElements, &Port::type,
                          &Port::type)) {
    return Invalid("the branches differ in the number or dtypes of their outputs");
  }

  const std::optional<Elements> known = node.elements(0);
  const std::optional<int64_t> condition = known ? known->front().number : std::nullopt;
  std::optional<Types> if_true = condition != 0 ? ResultsFor(then_graph, arguments) : std::nullopt;
  std::optional<Types> if_false =
      condition.value_or(0) == 0 ? ResultsFor(else_graph, arguments) : std::nullopt;
  if (!if_true && !if_false) {
    if_true = DeclaredResults(then_graph);
    if_false = DeclaredResults(else_graph);
  }
  const Types& one = if_true ? *if_true : *if_false;
  const Types& other = if_false ? *if_false : *if_true;
  for (size_t i = 0; i < one.size(); ++i) node.AddOutput(Either(one[i], other[i]));
  return absl::OkStatus();
}

absl::Status InferLoop(Inference& node) {
  if (node.has_input(0) && !IsInteger(node.input(0).dtype))
    return Invalid("the trip count must be an integer, not ", node.input(0));
  if (node.has_input(1)) TROUPE_RETURN_IF_ERROR(CheckCondition(node.input(1)));
  std::vector<ValueInfo> arguments = {{.type = {DType::kInt64, {}}}, {.type = {DType::kBool, {}}}};
  TROUPE_RETURN_IF_ERROR(AddArguments(node, 2, arguments));
  const Graph& body = attr::kBody.Of(node);
  TROUPE_RETURN_IF_ERROR(CheckOnTensors(body, "body", arguments));
  const Types declared = DeclaredResults(body);
  TROUPE_RETURN_IF_ERROR(CheckCondition(declared[0]));
  const int64_t carried = attr::kCarried.Of(node);
  if (carried < 0 || carried > std::ssize(arguments) - 2 || carried >= std::ssize(declared) ||
      declared.size() == 1) {
    return Invalid("it cannot carry ", carried, " values with ", arguments.size(), " inputs and ",
                   declared.size(), " outputs of 'body'");
  }

  // If the first iteration leaves the types of all carried values unchanged, so does every later
  // one, and the outputs have the initial types.
  for (int64_t i = 0; i < carried; ++i) arguments[2 + i].elements.reset();
  const std::optional<Types> first = ResultsFor(body, arguments);
  bool invariant = first.has_value();
  for (int64_t i = 0; i < carried; ++i) {
    const TensorType& initial = arguments[2 + i].type;
    if (!SameElements(initial, declared[1 + i]))
      return Invalid("carried value ", i, " goes from ", initial, " to ", declared[1 + i]);
    invariant = invariant && Either(initial, (*first)[1 + i]) == initial;
  }
  for (int64_t i = 0; i < carried; ++i) {
    const TensorType& initial = arguments[2 + i].type;
    node.AddOutput(invariant ? initial : Either(initial, declared[1 + i]));
  }
  for (TensorType scanned : absl::MakeConstSpan(declared).subspan(1 + carried)) {
    if (scanned.dims) scanned.dims->insert(scanned.dims->begin(), Dim());
    node.AddOutput(std::move(scanned));
  }
  return absl::OkStatus();
}

constexpr OpDef kControlFlowOps[] = {
    {.id = OpId::kCall,
     .summary = "arguments...: The outputs of the graph `callee`, which is planned for the shapes "
                "that the arguments turn out to have.",
     .min_inputs = 0,
     .max_inputs = kVariadic,
     .attributes = {RequiredAttribute(attr::kCallee)},
     .infer = InferCall,
     .data_dependent = true},
    {.id = OpId::kIf,
     .summary = "condition, arguments...: The outputs of the graph `then` or `else` on the "
                "arguments. Only that one runs.",
     .max_inputs = kVariadic,
     .attributes = {RequiredAttribute(attr::kThen), RequiredAttribute(attr::kElse)},
     .infer = InferIf,
     .data_dependent = true},
    {.id = OpId::kLoop,
     .summary = "[max_trips], [condition], carried..., captured...: Runs `body` while the "
                "condition holds. It takes (iteration, "
                "condition, carried..., captured...) and gives (condition, carried..., "
                "scanned...). The outputs are the last carried "
                "values, then the scanned ones stacked on a new first axis.",
     .min_inputs = 0,
     .max_inputs = kVariadic - 1,
     .attributes = {RequiredAttribute(attr::kBody), IntAttribute(attr::kCarried)},
     .infer = InferLoop,
     .data_dependent = true},
};

}  // namespace

absl::Span<const OpDef> ControlFlowOps() { return kControlFlowOps; }

}  // namespace troupe::ops
