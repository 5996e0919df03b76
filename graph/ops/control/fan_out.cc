// Map, which runs a subgraph for each of many items; Batch, which runs one subgraph for many calls;
// and ForEachCall, which separates the calls of a batch again.
#include <algorithm>
#include <functional>
#include <vector>

#include "graph/base/dims.h"
#include "graph/base/dtype.h"
#include "graph/ir/user_code.h"
#include "graph/ops/control/for_each_call.h"
#include "graph/ops/control/subgraphs.h"
#include "graph/ops/registry.h"
#include "troupe/internal/listing.h"

namespace troupe::ops {
namespace {

constexpr int64_t kMaxDelayUs = int64_t{3600} * 1'000'000;

// Checks that a tensor can be cut or joined along its first axis. It must have a single scale,
// since otherwise rows could differ in type while one body serves them all.
absl::Status CheckHasRows(const TensorType& type, std::string_view role) {
  if (type.dims && type.dims->empty()) return Invalid(role, " has no rows: it is ", type);
  if (type.quantization && type.quantization->scales.size() > 1)
    return Unsupported(role, " is quantised per channel");
  return absl::OkStatus();
}

// Whether it is an Emit node or has one. Unlike those, a PartialSender waits for no other item.
bool WaitsToEmit(const Node& node) {
  return node.stage ? node.stage->role == StageDef::Role::kEmits : node.AnySubgraphHas(WaitsToEmit);
}

// In a Map, one slow item would then time out all those after it.
bool EmitsUnderTimeout(const Node& node) {
  if (node.Is(OpId::kTry) && attr::kTimeoutUs.Of(node) > 0 &&
      std::ranges::any_of(GraphAccess::Ir(attr::kBody.Of(node)).nodes, WaitsToEmit))
    return true;
  return node.AnySubgraphHas(EmitsUnderTimeout);
}

absl::Status InferMap(Inference& node) {
  const Graph& body = attr::kBody.Of(node);
  if (std::ranges::any_of(GraphAccess::Ir(body).nodes, EmitsUnderTimeout)) {
    return Invalid(
        "an Emit waits for earlier items, so it cannot be in a Try with a timeout; emit the Try's "
        "result instead");
  }
  if (attr::kMaxConcurrency.Of(node) < 0) return Invalid("max_concurrency is negative");
  std::vector<ValueInfo> arguments(1);
  Dim count;
  if (node.input_info(0).is_tensor()) {
    TensorType& row = arguments[0].type = node.input(0);
    TROUPE_RETURN_IF_ERROR(CheckHasRows(row, "the tensor of items"));
    if (row.dims) {
      count = row.dims->front();
      row.dims->erase(row.dims->begin());
    }
  } else if (*node.input_info(0).cpp_type != typeid(internal::List)) {
    return Invalid("its items are ", *node.input_info(0).cpp_type);
  } else if (!body.inputs().empty()) {
    arguments[0].cpp_type = body.inputs()[0].cpp_type;
  }
  TROUPE_RETURN_IF_ERROR(AddArguments(node, 1, arguments));
  TROUPE_RETURN_IF_ERROR(CheckSubgraph(body, "body", arguments, /*first_lent=*/1));

  Types results = BestKnownResults(body, arguments);
  for (int64_t i = 0; i < std::ssize(results); ++i) {
    const Port& port = body.outputs()[i];
    if (std::ranges::count(attr::kListed.Of(node), i) > 0) {
      node.AddOutput(typeid(internal::List));
    } else if (*port.cpp_type == typeid(void)) {
      node.AddOutput(typeid(void), internal::CppType::Of<void>().copy);
    } else if (port.type.dtype == DType::kUnknown || !results[i].dims) {
      // A Map over no items still gives an empty tensor, whose dtype and rank must come from here.
      return Invalid(
          "result ", i,
          " is not a tensor of known dtype and rank; give its type in the stage's output_types, or "
          "a std::vector of it in Map's template arguments");
    } else {
      results[i].dims->insert(results[i].dims->begin(), count);
      TROUPE_RETURN_IF_ERROR(CheckHasRows(results[i], Cat("result ", i)));
      node.AddOutput(std::move(results[i]));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckBatchSettings(const Inference& node) {
  const Attributes& settings = node.attributes();
  if (attr::kMaxRows.Of(settings) < 1) return Invalid("max_rows must be at least 1");
  if (attr::kMaxDelayUs.Of(settings) < 0 || attr::kMaxDelayUs.Of(settings) > kMaxDelayUs)
    return Invalid("max_delay must be between zero and an hour");
  if (attr::kPadAxis.Of(settings) < 1) return Invalid("pad_axis must be at least 1");
  const absl::Span<const int64_t> buckets = attr::kBuckets.Of(settings);
  if (std::ranges::adjacent_find(buckets, std::greater_equal()) != buckets.end())
    return Invalid("the buckets must rise: ", buckets);
  const absl::Span<const float> pad_values = attr::kPadValues.Of(settings);
  if (std::ssize(pad_values) != node.num_inputs()) return Invalid("each operand needs a pad value");
  for (int i = 0; i < node.num_inputs(); ++i) {
    const DType dtype = node.input(i).dtype;
    if (pad_values[i] != 0 && !IsInteger(dtype) && dtype != DType::kBool &&
        dtype != DType::kFloat32)
      return Unsupported("an input of ", dtype, " can be padded only with 0");
  }
  return absl::OkStatus();
}

bool Emits(const Node& node) {
  return node.stage ? node.stage->function->emits : node.HasEffects() && node.AnySubgraphHas(Emits);
}

absl::Status InferBatch(Inference& node) {
  if (Emits(node.node())) return Unsupported("a batch has many callers, so nothing in it may emit");
  TROUPE_RETURN_IF_ERROR(CheckBatchSettings(node));
  const Graph& body = attr::kBody.Of(node);
  std::vector<ValueInfo> arguments;
  TROUPE_RETURN_IF_ERROR(AddArguments(node, 0, arguments));
  TROUPE_RETURN_IF_ERROR(CheckSubgraph(body, "body", arguments));
  for (const Port& port : body.inputs()) {
    if (port.type.dtype == DType::kUnknown)
      return Invalid("input '", port.name, "' must be a tensor with a dtype");
    TROUPE_RETURN_IF_ERROR(CheckHasRows(port.type, Cat("input '", port.name, "'")));
  }
  for (size_t i = 0; i < body.outputs().size(); ++i) {
    const TensorType& type = body.outputs()[i].type;
    TROUPE_RETURN_IF_ERROR(CheckIsTensor(body.outputs()[i], "body"));
    if (type.dims && (type.dims->empty() || type.dims->front().is_constant()))
      return Invalid("output ", i, " has no free first dimension to split on: it is ", type);
  }
  for (TensorType& type : BestKnownResults(body, arguments)) node.AddOutput(std::move(type));
  return absl::OkStatus();
}

// Joined results have sizes in proportion to the rows, so they have the shapes that the body would
// give if the whole batch were one call.
absl::Status InferForEachCall(Inference& node) {
  const Graph& body = attr::kBody.Of(node);
  std::vector<ValueInfo> arguments;
  TROUPE_RETURN_IF_ERROR(AddArguments(node, 1, arguments));
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Port& port = body.inputs()[i];
    if (attr::kInputAxes.Of(node)[i] == kListedByCall)
      arguments[i] = {.cpp_type = port.cpp_type, .type = WithoutNames(port.type)};
  }
  TROUPE_RETURN_IF_ERROR(CheckSubgraph(body, "body", arguments));
  Types results = BestKnownResults(body, arguments);
  for (size_t i = 0; i < results.size(); ++i) {
    if (attr::kOutputAxes.Of(node)[i] == kListedByCall) {
      node.AddOutput(typeid(internal::List));
    } else {
      node.AddOutput(std::move(results[i]));
    }
  }
  return absl::OkStatus();
}

constexpr OpDef kFanOutOps[] = {
    {.id = OpId::kMap,
     .summary = "items, captured...: Runs `body` on (row, captured...) for each row, at most "
                "`max_concurrency` at once unless that is 0, and stacks its outputs on a new first "
                "axis. `listed` is for the builder's vectors.",
     .max_inputs = kVariadic,
     .attributes = {RequiredAttribute(attr::kBody), IntAttribute(attr::kMaxConcurrency, 16),
                    OptionalAttribute(attr::kListed)},
     .infer = InferMap,
     .data_dependent = true},
    {.id = OpId::kBatch,
     .summary = "arguments...: The outputs of `body`, in a run that concurrent firings share. See "
                "`troupe/node_options.h`. `Prepare` sets `ragged` if it can make the body ignore "
                "any padding; calls of all lengths are then joined.",
     .max_inputs = kVariadic,
     .attributes = {RequiredAttribute(attr::kBody), IntAttribute(attr::kMaxRows, 8),
                    IntAttribute(attr::kMaxDelayUs, 1000), IntAttribute(attr::kPadAxis, 1),
                    OptionalAttribute(attr::kBuckets), RequiredAttribute(attr::kPadValues),
                    OptionalAttribute(attr::kRagged)},
     .infer = InferBatch,
     .data_dependent = true},
    {.id = OpId::kForEachCall,
     .summary = "positions, arguments...: Runs `body` on each call's part of the arguments, and "
                "joins the results. `positions` has each row's position within its call.",
     .max_inputs = kVariadic,
     .attributes = {RequiredAttribute(attr::kBody), RequiredAttribute(attr::kInputAxes),
                    RequiredAttribute(attr::kOutputAxes)},
     .infer = InferForEachCall,
     .data_dependent = true,
     .fused = true},
};

}  // namespace

absl::Span<const OpDef> FanOutOps() { return kFanOutOps; }

}  // namespace troupe::ops
