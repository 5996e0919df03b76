// Call, If, Loop and Try.
#include <algorithm>
#include <string>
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

const ValueInfo& ResultOf(const Graph& graph, size_t output) {
  const GraphIr& ir = GraphAccess::Ir(graph);
  return ir.values[ir.outputs[output].value];
}

bool IsSameKind(const ValueInfo& a, const ValueInfo& b) {
  return *a.cpp_type == *b.cpp_type && SameElements(a.type, b.type);
}

std::string KindOf(const ValueInfo& value) {
  if (*value.cpp_type == typeid(void)) return "nothing";
  return value.is_tensor() ? Cat(value.type) : Cat(*value.cpp_type);
}

// Adds an output like a subgraph's `result`, which has `type` if it is a tensor.
void AddResult(Inference& node, const ValueInfo& result, TensorType type) {
  if (result.is_tensor()) {
    node.AddOutput(std::move(type));
  } else {
    node.AddOutput(*result.cpp_type, result.copy);
  }
}

absl::Status CheckCondition(const ValueInfo& condition) {
  const bool may_be_one = std::ranges::all_of(condition.type.dims.value_or(Dims()),
                                              [](const Dim& dim) { return MaybeEqual(dim, 1); });
  if (*condition.cpp_type == typeid(bool) || (condition.type.dtype == DType::kBool && may_be_one))
    return absl::OkStatus();
  return Invalid("the condition must be one bool, not ", KindOf(condition));
}

absl::Status CheckTyped(const Graph& graph, std::string_view name,
                        absl::Span<const ValueInfo> arguments, size_t first_lent) {
  TROUPE_RETURN_IF_ERROR(CheckSubgraph(graph, name, arguments, first_lent));
  for (const Port& port : graph.outputs()) {
    if (port.is_tensor()) TROUPE_RETURN_IF_ERROR(CheckIsTensor(port, name));
  }
  return absl::OkStatus();
}

// For two subgraphs of which either may give the node's outputs.
absl::Status CheckAlike(const Graph& a, const Graph& b, std::string_view both) {
  const std::string problem = Cat(both, " differ in the number or dtypes of their outputs");
  if (a.outputs().size() != b.outputs().size()) return Invalid(problem);
  for (size_t i = 0; i < a.outputs().size(); ++i) {
    if (IsSameKind(ResultOf(a, i), ResultOf(b, i))) continue;
    return Invalid(problem, ": result ", i, " is ", KindOf(ResultOf(a, i)), " or ",
                   KindOf(ResultOf(b, i)));
  }
  return absl::OkStatus();
}

absl::Status InferCall(Inference& node) {
  std::vector<ValueInfo> arguments;
  TROUPE_RETURN_IF_ERROR(AddArguments(node, 0, arguments));
  const Graph& callee = attr::kCallee.Of(node);
  TROUPE_RETURN_IF_ERROR(CheckTyped(callee, "callee", arguments, /*first_lent=*/0));
  const Types results = BestKnownResults(callee, arguments);
  for (size_t i = 0; i < results.size(); ++i) AddResult(node, ResultOf(callee, i), results[i]);
  return absl::OkStatus();
}

// A branch that cannot run on these shapes is not an error yet, because the condition may never
// choose it with them.
absl::Status InferIf(Inference& node) {
  TROUPE_RETURN_IF_ERROR(CheckCondition(node.input_info(0)));
  std::vector<ValueInfo> arguments;
  TROUPE_RETURN_IF_ERROR(AddArguments(node, 1, arguments));
  const Graph& then_graph = attr::kThen.Of(node);
  const Graph& else_graph = attr::kElse.Of(node);
  TROUPE_RETURN_IF_ERROR(CheckTyped(then_graph, "then", arguments, kNoneLent));
  TROUPE_RETURN_IF_ERROR(CheckTyped(else_graph, "else", arguments, kNoneLent));
  TROUPE_RETURN_IF_ERROR(CheckAlike(then_graph, else_graph, "the branches"));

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
  for (size_t i = 0; i < one.size(); ++i)
    AddResult(node, ResultOf(then_graph, i), Either(one[i], other[i]));
  return absl::OkStatus();
}

absl::Status InferLoop(Inference& node) {
  if (node.has_input(0) && !IsInteger(node.input(0).dtype))
    return Invalid("the trip count must be an integer, not ", node.input(0));
  if (node.has_input(1)) TROUPE_RETURN_IF_ERROR(CheckCondition(node.input_info(1)));
  std::vector<ValueInfo> arguments = {{.type = {DType::kInt64, {}}}, {.type = {DType::kBool, {}}}};
  TROUPE_RETURN_IF_ERROR(AddArguments(node, 2, arguments));
  const Graph& body = attr::kBody.Of(node);
  const int64_t carried = attr::kCarried.Of(node);
  TROUPE_RETURN_IF_ERROR(CheckTyped(body, "body", arguments, 2 + static_cast<size_t>(carried)));
  const Types declared = DeclaredResults(body);
  TROUPE_RETURN_IF_ERROR(CheckCondition(ResultOf(body, 0)));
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
    if (!IsSameKind(arguments[2 + i], ResultOf(body, 1 + i))) {
      return Invalid("carried value ", i, " goes from ", KindOf(arguments[2 + i]), " to ",
                     KindOf(ResultOf(body, 1 + i)));
    }
    if (*arguments[2 + i].cpp_type == typeid(void))
      return Invalid("carried value ", i, " is the output of a node without a result");
    invariant = invariant && Either(initial, (*first)[1 + i]) == initial;
  }
  for (int64_t i = 0; i < carried; ++i) {
    const TensorType& initial = arguments[2 + i].type;
    AddResult(node, ResultOf(body, 1 + i), invariant ? initial : Either(initial, declared[1 + i]));
  }
  for (const Port& scanned : body.outputs().subspan(1 + carried))
    TROUPE_RETURN_IF_ERROR(CheckIsTensor(scanned, "body"));
  for (TensorType scanned : absl::MakeConstSpan(declared).subspan(1 + carried)) {
    if (scanned.dims) scanned.dims->insert(scanned.dims->begin(), Dim());
    node.AddOutput(std::move(scanned));
  }
  return absl::OkStatus();
}

// The body may run again, so it is only lent its arguments. The fallback runs last, and once.
absl::Status InferTry(Inference& node) {
  if (attr::kAttempts.Of(node) < 1) return Invalid("attempts must be at least 1");
  if (attr::kTimeoutUs.Of(node) < 0) return Invalid("the timeout must be positive");
  if (attr::kBackoffUs.Of(node) < 0) return Invalid("the backoff is negative");
  std::vector<ValueInfo> arguments;
  TROUPE_RETURN_IF_ERROR(AddArguments(node, 0, arguments));
  const Graph& body = attr::kBody.Of(node);
  TROUPE_RETURN_IF_ERROR(CheckTyped(body, "body", arguments, /*first_lent=*/0));
  Types results = BestKnownResults(body, arguments);
  if (const auto fallback = attr::kFallback.Find(node)) {
    if (FallbackReadsError(node.node()))
      arguments.insert(arguments.begin(), {.cpp_type = &typeid(absl::Status)});
    TROUPE_RETURN_IF_ERROR(CheckTyped(*fallback, "fallback", arguments, kNoneLent));
    TROUPE_RETURN_IF_ERROR(CheckAlike(body, *fallback, "the body and the fallback"));
    std::ranges::transform(results, BestKnownResults(*fallback, arguments), results.begin(),
                           Either);
  }
  for (size_t i = 0; i < results.size(); ++i) AddResult(node, ResultOf(body, i), results[i]);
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
                "condition holds. It takes (iteration, condition, carried..., captured...) and "
                "gives (condition, carried..., scanned...). The outputs are the last carried "
                "values, then the scanned ones stacked on a new first axis.",
     .min_inputs = 0,
     .max_inputs = kVariadic - 1,
     .attributes = {RequiredAttribute(attr::kBody), IntAttribute(attr::kCarried)},
     .infer = InferLoop,
     .data_dependent = true},
    {.id = OpId::kTry,
     .summary = "arguments...: The outputs of the first of `attempts` runs of `body` that "
                "succeeds, within `timeout_us` unless that is 0; or else those of `fallback`. The "
                "wait between attempts doubles from `backoff_us`.",
     .min_inputs = 0,
     .max_inputs = kVariadic,
     .attributes = {RequiredAttribute(attr::kBody), OptionalAttribute(attr::kFallback),
                    IntAttribute(attr::kAttempts, 1), IntAttribute(attr::kTimeoutUs),
                    IntAttribute(attr::kBackoffUs)},
     .infer = InferTry,
     .data_dependent = true},
};

}  // namespace

absl::Span<const OpDef> ControlFlowOps() { return kControlFlowOps; }

}  // namespace troupe::ops
