#include "test/support/ops.h"

#include <utility>

#include "executor/interpreter/evaluate.h"
#include "graph/base/dims.h"
#include "graph/ir/file_constants.h"
#include "graph/ir/op_def.h"
#include "graph/passes/passes.h"
#include "test/support/seeds.h"
#include "troupe/interpreter.h"

namespace troupe::test {
namespace {

// How much the builder is told about an operand that is not a constant.
enum class Knowledge { kShape, kRank, kDType };

struct OneNode {
  absl::StatusOr<Graph> graph;
  std::vector<Tensor> inputs;
};

OneNode BuildOneNode(std::string_view op, const std::vector<Tensor>& operands,
                     const Attributes& attributes, uint32_t constant_operands,
                     Knowledge knowledge) {
  GraphBuilder b;
  OneNode built;
  std::vector<Value> values;
  for (const Tensor& operand : operands) {
    if (operand.dtype() == DType::kUnknown) {
      values.emplace_back();
    } else if (HasOperand(constant_operands, values.size())) {
      values.push_back(b.Constant(operand));
    } else {
      TensorType type = operand.type();
      if (knowledge == Knowledge::kRank) type.dims = Dims(operand.rank());
      if (knowledge == Knowledge::kDType) type.dims.reset();
      values.push_back(b.Input(Cat("x", values.size()), type));
      built.inputs.push_back(operand);
    }
  }
  const Values outputs = b.Op(op, values, attributes);
  for (size_t i = 0; i < outputs.size(); ++i) b.Output(Cat("y", i), outputs[i]);
  built.graph = b.Finish();
  return built;
}

}  // namespace

absl::StatusOr<std::vector<Tensor>> TryOp(std::string_view op, const std::vector<Tensor>& inputs,
                                          const Attributes& attributes) {
  const auto attempt = [&](uint32_t constants,
                           Knowledge knowledge) -> absl::StatusOr<std::vector<Tensor>> {
    const OneNode built = BuildOneNode(op, inputs, attributes, constants, knowledge);
    TROUPE_RETURN_IF_ERROR(built.graph.status());
    TROUPE_ASSIGN_OR_RETURN(std::vector<Tensor> outputs, Interpret(*built.graph, built.inputs));
    for (size_t i = 0; i < outputs.size(); ++i) {
      const TensorType& inferred = built.graph->outputs()[i].type;
      if (!Merge(inferred, outputs[i].type()))
        FAIL_CHECK(Cat(op, " inferred ", inferred, " but gave ", outputs[i].type()));
    }
    return outputs;
  };
  absl::StatusOr<std::vector<Tensor>> first = attempt(~0u, Knowledge::kShape);
  for (const Knowledge knowledge : {Knowledge::kShape, Knowledge::kRank, Knowledge::kDType}) {
    const auto other = attempt(0, knowledge);
    if (other.ok() != first.ok()) {
      FAIL_CHECK(Cat(op, " with constants: ", first.status().ToString(), "; knowing less (",
                     static_cast<int>(knowledge), "): ", other.status().ToString()));
    } else if (first.ok()) {
      REQUIRE(other->size() == first->size());
      for (size_t i = 0; i < first->size(); ++i) CHECK_CLOSE((*other)[i], (*first)[i]);
    }
  }
  return first;
}

Tensor Eval(std::string_view op, const std::vector<Tensor>& inputs, const Attributes& attributes) {
  return Must(TryOp(op, inputs, attributes)).at(0);
}

absl::StatusOr<std::vector<Tensor>> Interpret(const Graph& graph,
                                              const std::vector<Tensor>& inputs) {
  KeepSeed(graph, inputs);
  TROUPE_ASSIGN_OR_RETURN(const Outputs outputs,
                          Interpreter(graph).Run(Inputs(absl::MakeConstSpan(inputs))));
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < outputs.size(); ++i) tensors.push_back(outputs[i]);
  return tensors;
}

GraphIr Optimized(const Graph& graph) {
  GraphIr optimized = GraphAccess::Ir(Must(WithResidentConstants(graph)));
  for (size_t pass = 0; Must(RunPass(pass, optimized, EvaluateConstants));) ++pass;
  return optimized;
}

std::string OpNames(const GraphIr& graph) {
  std::string names;
  for (const Node& node : graph.nodes) names += Cat(names.empty() ? "" : " ", node.op_name());
  return names;
}

void CheckKernels(std::string_view op, const std::vector<Tensor>& inputs,
                  const Attributes& attributes, double tolerance, uint32_t constant_operands) {
  OneNode built = BuildOneNode(op, inputs, attributes, constant_operands, Knowledge::kShape);
  CheckKernels(Must(std::move(built.graph)), built.inputs, tolerance);
}

}  // namespace troupe::test
