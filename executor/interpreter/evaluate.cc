#include "executor/interpreter/evaluate.h"

#include <condition_variable>
#include <functional>
#include <mutex>
#include <utility>

#include "actor/worker.h"
#include "executor/interpreter/late_node.h"
#include "executor/io/port_checks.h"
#include "executor/io/stage_results.h"
#include "graph/base/constant_memory.h"
#include "graph/base/guarded.h"
#include "graph/base/size_limits.h"
#include "graph/base/tensor_access.h"
#include "graph/ir/user_code.h"
#include "kernels/common/kernel.h"
#include "kernels/common/string_allowance.h"
#include "kernels/selection.h"

namespace troupe {
namespace {

// If a node's operands total fewer bytes than this, choosing and packing a fast kernel takes longer
// than the reference kernel does.
constexpr size_t kBytesWorthFastKernel = 2048;

struct alignas(64) CacheLine {
  std::byte bytes[64];
};

std::vector<CacheLine> MakeScratch(size_t bytes) { return std::vector<CacheLine>(bytes / 64 + 1); }

absl::Status EvaluateStage(const NodeView& node, absl::Span<OpData* const> inputs,
                           absl::Span<OpData> outputs, const Limits& limits, uint64_t seed) {
  SerialContext context(node.node(), inputs, outputs, nullptr, limits, seed);
  TROUPE_RETURN_IF_ERROR(node.node().stage->function->Invoke(context));
  TROUPE_RETURN_IF_ERROR(context.AwaitResults());
  for (int i = 0; i < node.num_outputs(); ++i) {
    if (const Tensor* tensor = outputs[i].Get<Tensor>()) {
      TROUPE_RETURN_IF_ERROR(CheckStageOutput(i, *tensor, node.output(i)));
    }
  }
  return SecureResults(inputs, outputs, std::mem_fn(&Tensor::Clone));
}

class HeapPacking final : public PackContext {
 public:
  HeapPacking(NodeView node, Isa isa) : PackContext(std::move(node), isa) {}

  absl::StatusOr<Weights> Pack(uint32_t, std::string_view, size_t bytes,
                               absl::FunctionRef<void(std::byte*)> fill) override {
    const auto memory = std::make_shared<std::vector<CacheLine>>(MakeScratch(bytes));
    fill(memory->front().bytes);
    return Weights(memory, memory->front().bytes);
  }
};

absl::StatusOr<std::unique_ptr<Kernel>> FastKernel(const NodeView& node) {
  TROUPE_ASSIGN_OR_RETURN(const Isa isa, ChooseIsa());
  HeapPacking packing(node, isa);
  return PackKernel(packing);
}

// Runs the operator on `fast`, or on its reference kernel if that is null.
absl::Status EvaluateOp(const LateNode& late, const Kernel* fast, absl::Span<OpData* const> inputs,
                        absl::Span<OpData> outputs, const Limits& limits, uint64_t seed,
                        MakeZeros zeros) {
  const NodeView node = late.view();
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = late.BlankOutput(i);
  if (node.node().op->view) {
    TensorAccess::Alias(outputs[0].tensor(), inputs[0]->tensor());
    return absl::OkStatus();
  }
  for (OpData& output : outputs) {
    TROUPE_ASSIGN_OR_RETURN(output, zeros(output.tensor().dtype(), output.tensor().shape()));
  }
  if (HasOnlyEmptyOutputs(node)) return absl::OkStatus();
  TROUPE_ASSIGN_OR_RETURN(const std::unique_ptr<BoundKernel> kernel,
                          fast != nullptr ? BindKernel(*fast, node) : BindReferenceKernel(node));
  std::vector<CacheLine> scratch = MakeScratch(kernel->scratch_bytes);
  SerialContext context(node.node(), inputs, outputs, scratch[0].bytes, limits, seed);
  const StringAllowance strings(limits);
  TROUPE_RETURN_IF_ERROR(kernel->Run(context));
  return strings.status();
}

}  // namespace

absl::StatusOr<Tensor> ZerosWithin(const Limits& limits, DType dtype, Shape shape) {
  TROUPE_RETURN_IF_ERROR(CheckedSize(dtype, shape, limits).status());
  return Tensor::Zeros(dtype, std::move(shape));
}

class SerialContext::Awaited final : public internal::Suspension {
 public:
  bool stopped() const override { return false; }

  void Finish(absl::Status status, absl::Span<OpData> outputs) override {
    if (status.ok()) status = SecureResults({}, outputs, std::mem_fn(&Tensor::Clone));
    std::lock_guard lock(mutex_);
    status_ = std::move(status);
    outputs_.assign(std::make_move_iterator(outputs.begin()),
                    std::make_move_iterator(outputs.end()));
    finished_.notify_one();
  }

  absl::Status Await(absl::Span<OpData> outputs) {
    std::unique_lock lock(mutex_);
    finished_.wait(lock, [&] { return status_.has_value(); });
    std::move(outputs_.begin(), outputs_.end(), outputs.begin());
    return *status_;
  }

 private:
  std::mutex mutex_;
  std::condition_variable finished_;
  std::optional<absl::Status> status_;
  std::vector<OpData> outputs_;
};

absl::StatusOr<Tensor> SerialContext::Allocate(DType dtype, Shape shape) {
  return ZerosWithin(limits_, dtype, std::move(shape));
}

absl::Status SerialContext::AllocateOutput(int index, Shape shape) {
  if (index < 0 || index >= num_outputs()) return Invalid("there is no output ", index);
  TROUPE_ASSIGN_OR_RETURN(output(index), Allocate(output(index).dtype(), std::move(shape)));
  return absl::OkStatus();
}

void SerialContext::ParallelFor(int64_t count, double,
                                absl::FunctionRef<void(int64_t, int64_t)> body) {
  if (count > 0) body(0, count);
}

void SerialContext::ParallelForWithScratch(
    int64_t count, double, size_t bytes,
    absl::FunctionRef<void(int64_t, int64_t, std::byte*)> body) {
  if (count > 0) body(0, count, MakeScratch(bytes)[0].bytes);
}

std::shared_ptr<internal::Suspension> SerialContext::Suspend() {
  return awaited_ = std::make_shared<Awaited>();
}

absl::Status SerialContext::AwaitResults() {
  if (!awaited_) return absl::OkStatus();
  const actor::BlockingScope blocking;  // The interpreter may be running within a stage.
  return awaited_->Await(outputs_);
}

absl::StatusOr<std::vector<OpData>> EvaluateNode(const NodeView& node,
                                                 absl::Span<OpData* const> inputs,
                                                 const Limits& limits, const Kernel* fast,
                                                 uint64_t seed, MakeZeros zeros) {
  std::vector<OpData> outputs(node.num_outputs());
  absl::Status status;
  if (node.node().stage) {
    status =
        Guarded([&] { return EvaluateStage(node, inputs, absl::MakeSpan(outputs), limits, seed); });
  } else {
    TROUPE_ASSIGN_OR_RETURN(const LateNode late, LateNode::Infer(node, inputs, limits));
    status = Guarded([&] {
      return EvaluateOp(late, fast, inputs, absl::MakeSpan(outputs), limits, seed, zeros);
    });
  }
  if (!status.ok()) return Annotate(status, node.node().Describe());
  return outputs;
}

absl::StatusOr<std::vector<Tensor>> EvaluateConstants(const NodeView& node, const Limits& limits) {
  std::vector<OpData> operands(node.num_inputs());
  std::vector<OpData*> inputs;
  size_t bytes = 0;
  for (int i = 0; i < node.num_inputs(); ++i) {
    inputs.push_back(&operands[i]);
    if (!node.has_input(i)) continue;
    operands[i] = *node.constant(i);
    bytes += node.constant(i)->size_bytes();
  }
  std::unique_ptr<Kernel> fast;
  // Fast kernels with a window may make a padded copy of their input, which can be huge. Folding
  // cannot be cancelled and has no limit on scratch memory, so it uses the reference kernel for
  // them.
  const OpDef& op = *node.node().op;
  if (bytes >= kBytesWorthFastKernel && !op.has_window && !op.view) {
    TROUPE_ASSIGN_OR_RETURN(fast, FastKernel(node));
  }
  TROUPE_ASSIGN_OR_RETURN(
      std::vector<OpData> outputs,
      EvaluateNode(node, inputs, limits, fast.get(), /*seed=*/0, ZerosForConstant));
  std::vector<Tensor> tensors;
  tensors.reserve(outputs.size());
  for (OpData& output : outputs) tensors.push_back(std::move(output.tensor()));
  return tensors;
}

}  // namespace troupe
