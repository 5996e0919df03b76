// Operations that run other models.
#include <utility>
#include <vector>

#include "executor/nnapi/lowering.h"
#include "executor/nnapi/translate.h"

namespace troupe::nnapi {
namespace {

// The outputs of the model that input `index` holds.
std::vector<Value> CallModel(Operator& op, size_t index, absl::Span<const Value> arguments) {
  const Model* const model = op.operand(index).model.get();
  if (model == nullptr) op.Fail(Invalid("input ", index, " must be a model"));
  if (model == nullptr || !op.status().ok()) return {};
  absl::StatusOr<std::vector<Value>> results = Inline(*model, op.builder(), arguments);
  if (results.ok()) return *std::move(results);
  op.Fail(Annotate(results.status(), Cat("the model of input ", index)));
  return {};
}

// The inputs are the condition, the two branches and their arguments.
Values LowerIf(Operator& op) {
  const absl::Span<const Value> arguments = op.inputs().subspan(3);
  return op.builder().If(
      op.input(0), [&] { return CallModel(op, 1, arguments); },
      [&] { return CallModel(op, 2, arguments); });
}

// The inputs are the condition model, the body model and their arguments. The body gives new values
// for the leading arguments, and the operation's outputs are the leading ones among those.
Values LowerWhile(Operator& op) {
  const absl::Span<const Value> arguments = op.inputs().subspan(2);
  const Model* const body = op.operand(1).model.get();
  const size_t carried = body != nullptr ? body->ports(Side::kOutput).size() : 0;
  if (carried < op.num_outputs() || carried > arguments.size()) {
    return op.Fail(Invalid("input 1 must be a model with ", op.num_outputs(), " to ",
                           arguments.size(), " outputs"));
  }
  const auto call = [&](size_t index, const Values& state) {
    std::vector<Value> all(state.begin(), state.end());
    all.insert(all.end(), arguments.begin() + carried, arguments.end());
    return CallModel(op, index, all);
  };
  const Values last = op.builder().While(
      arguments.first(carried),
      [&](const Values& state) -> Value { return Values(call(0, state)); },
      [&](const Values& state) { return call(1, state); });
  if (!op.status().ok()) return {};
  return Values(std::vector<Value>(last.begin(), last.begin() + op.num_outputs()));
}

constexpr Lowering kControlFlowLowerings[] = {
    {TROUPE_NN(IF), 3, kAnyNumber, LowerIf},
    {TROUPE_NN(WHILE), 3, kAnyNumber, LowerWhile},
};

}  // namespace

absl::Span<const Lowering> ControlFlowLowerings() { return kControlFlowLowerings; }

}  // namespace troupe::nnapi
