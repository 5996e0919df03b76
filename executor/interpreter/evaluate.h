// Running a single node on the caller's thread, without an engine. The interpreter and constant
// folding both use this.
#ifndef TROUPE_EXECUTOR_INTERPRETER_EVALUATE_H_
#define TROUPE_EXECUTOR_INTERPRETER_EVALUATE_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/ir/node_view.h"
#include "troupe/stage.h"

namespace troupe {

class Kernel;

// Tensor::Zeros, within limits.
absl::StatusOr<Tensor> ZerosWithin(const Limits& limits, DType dtype, Shape shape);

// A context that needs no engine. Its loops run on the calling thread, its tensors come from the
// heap, and it is never stopped.
class SerialContext : public internal::Call {
 public:
  SerialContext(const Node& node, absl::Span<OpData* const> inputs, absl::Span<OpData> outputs,
                std::byte* scratch = nullptr, const Limits& limits = {}, uint64_t seed = 0)
      : Call(inputs, outputs, scratch), node_(node), limits_(limits), seed_(seed) {}
  virtual ~SerialContext() = default;

  bool stopped() const override { return false; }
  absl::Time deadline() const override { return absl::InfiniteFuture(); }
  uint64_t random_seed() const override { return seed_; }
  const Attributes& attributes() const override { return node_.attributes; }
  absl::StatusOr<Tensor> Allocate(DType dtype, Shape shape) override;
  absl::Status AllocateOutput(int index, Shape shape) override;
  void ParallelFor(int64_t count, double item_ns,
                   absl::FunctionRef<void(int64_t, int64_t)> body) override;
  void ParallelForWithScratch(int64_t count, double item_ns, size_t bytes,
                              absl::FunctionRef<void(int64_t, int64_t, std::byte*)> body) override;
  std::shared_ptr<internal::Suspension> Suspend() override;

  // If the stage took a Promise, blocks until that is set.
  absl::Status AwaitResults();

 private:
  class Awaited;

  const Node& node_;
  const Limits limits_;
  const uint64_t seed_;
  std::shared_ptr<Awaited> awaited_;
};

using MakeZeros = absl::StatusOr<Tensor> (*)(DType, Shape);

// Runs a stage or an operator, and returns its outputs. An operator runs on `fast`, or on its
// reference kernel if that is null. A view's output shares its operand's elements. `seed` is what
// Context::random_seed gives, and `zeros` makes an operator's outputs. Errors name the node.
absl::StatusOr<std::vector<OpData>> EvaluateNode(const NodeView& node,
                                                 absl::Span<OpData* const> inputs,
                                                 const Limits& limits, const Kernel* fast = nullptr,
                                                 uint64_t seed = 0,
                                                 MakeZeros zeros = Tensor::Zeros);

// An Evaluator for the passes.
absl::StatusOr<std::vector<Tensor>> EvaluateConstants(const NodeView& node, const Limits& limits);

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_INTERPRETER_EVALUATE_H_
