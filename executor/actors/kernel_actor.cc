// The actor of an operator: a kernel, or a view.
#include <algorithm>
#include <utility>

#include "executor/actors/actors.h"
#include "executor/actors/custom_outputs.h"
#include "executor/interpreter/late_node.h"
#include "executor/run/firing.h"
#include "executor/run/firing_context.h"
#include "graph/base/dims.h"
#include "graph/base/status.h"
#include "graph/ir/user_code.h"
#include "kernels/common/string_allowance.h"
#include "kernels/selection.h"

namespace troupe {
namespace {

// Roughly one core of a current server. Only orders of magnitude matter to the scheduler.
constexpr double kOperationsPerNs = 100;
constexpr double kElementsPerNs = 8;

double ElementsTouched(const NodeView& node) {
  double elements = 0;
  for (int i = 0; i < node.num_inputs(); ++i) {
    if (node.has_input(i) && node.constant(i) == nullptr)
      elements += static_cast<double>(Product(node.input_shape(i)));
  }
  for (int i = 0; i < node.num_outputs(); ++i)
    elements += static_cast<double>(Product(node.output_shape(i)));
  return elements;
}

double OperationsIn(const NodeView& node) {
  const OpDef& op = *node.node().op;
  return op.operations != nullptr ? op.operations(node) : 0;
}

bool HasKnownOutputs(const NodeView& node) {
  for (int i = 0; i < node.num_outputs(); ++i) {
    if (!node.output(i).shape()) return false;
  }
  return true;
}

bool CanBindAhead(const NodeView& node) {
  for (int i = 0; i < node.num_inputs(); ++i) {
    if (!node.has_input(i)) continue;
    if (!node.input(i).shape()) return false;
    if (HasOperand(node.node().op->shape_operands, i) && node.constant(i) == nullptr) return false;
  }
  return HasKnownOutputs(node);
}

// A late step's binding, kept for as long as the same shapes arrive.
struct LateBinding final : FiringState {
  explicit LateBinding(LateNode node) : node(std::move(node)) {}

  KernelWork late_work() const override {
    return {kernel.get(), HasKnownOutputs(node.view()) ? OperationsIn(node.view()) : 0};
  }

  LateNode node;
  std::unique_ptr<BoundKernel> kernel;
  std::vector<Tensor> blanks;
};

class KernelActor final : public OpActor {
 public:
  KernelActor(const Node& node, std::unique_ptr<Kernel> kernel, absl::Span<const ValueInfo> values)
      : OpActor(node), custom_(node.custom.get()), kernel_(std::move(kernel)), values_(values) {}

  bool gives_outputs() const override { return false; }

  absl::Status BindStep(const NodeView& node, Step& step) const override {
    step.late = !CanBindAhead(node);
    step.sampled = step.late || custom_ != nullptr;
    if (step.late) return absl::OkStatus();
    TROUPE_ASSIGN_OR_RETURN(step.kernel, Bind(node));
    if (!step.kernel) return absl::OkStatus();
    step.operations = OperationsIn(node);
    step.cost_ns = static_cast<uint32_t>(
        std::min(step.operations / kOperationsPerNs + ElementsTouched(node) / kElementsPerNs, 1e9));
    return absl::OkStatus();
  }

  void Fire(actor::Activation& activation, actor::Worker& worker) const override {
    auto& firing = static_cast<Firing&>(activation);
    // The step after this in the plan, of which there always is one, is the likeliest to fire next.
    // Prefetching a null pointer would walk the page tables each time.
    if (const Step& next = (&firing.step)[1]; next.kernel) {
      __builtin_prefetch(next.actor);
      __builtin_prefetch(next.kernel.get());
    }
    Perform(
        firing, [&]() __attribute__((always_inline)) {
          const Step& step = firing.step;
          if (step.late) [[unlikely]]
            return RunLate(firing);
          if (step.allocates)
            return RunAllocating(firing, step.kernel.get(), step.allocates_scratch);
          return RunBound(firing, step.kernel.get(), firing.context.in_arena(step.scratch_offset));
        });
    Complete(firing, worker);
  }

 private:
  absl::StatusOr<std::unique_ptr<BoundKernel>> Bind(const NodeView& node) const {
    if (!kernel_ || HasOnlyEmptyOutputs(node)) return nullptr;
    return BindKernel(*kernel_, node);
  }

  [[gnu::always_inline]] absl::Status RunBound(Firing& firing, const BoundKernel* kernel,
                                               std::byte* scratch, bool shares_loops = true) const {
    FiringContext context(firing, scratch, shares_loops);
    if (kernel != nullptr) [[likely]] {
      return custom_ != nullptr ? RunCustom(firing, context) : kernel->Run(context);
    }
    if (!kernel_) TensorAccess::Alias(context.output(0), context.input(0));
    return absl::OkStatus();
  }

  [[gnu::always_inline]] absl::Status RunCustom(Firing& firing, FiringContext& context) const {
    const Tensor& first = context.output(0);
    const std::pair place(first.data(), first.size());
    absl::Status status = custom_->Run(context);
    // The usual case, which needs no look at the plan.
    const bool is_untouched = context.num_outputs() == 1 && !firing.step.allocates &&
                              place == std::pair(first.data(), first.size());
    if (!is_untouched && !OutputsAreInPlace(firing)) [[unlikely]]
      status = RestoreOutputs(firing);
    return status;
  }

  // For a step that has counted outputs, or whose scratch is not in the arena.
  [[gnu::noinline]] absl::Status RunAllocating(Firing& firing, const BoundKernel* kernel,
                                               bool allocates_scratch) const {
    OpContext& context = firing.context;
    Allocator::Buffer scratch;
    if (allocates_scratch) {
      TROUPE_ASSIGN_OR_RETURN(scratch, context.allocator().Allocate(kernel->scratch_bytes));
    }
    std::byte* const memory =
        scratch ? scratch.get() : context.in_arena(firing.step.scratch_offset);
    // A state's initial value is borrowed from the graph, and must stay as it is.
    if (firing.step.overwrites_state && context.inputs(firing.step)[0]->tensor().is_owned() &&
        !MustKeepInputs(firing)) {
      return RunInState(firing, kernel, memory);
    }
    TROUPE_RETURN_IF_ERROR(FillCounted(firing));
    const absl::Span<const OpData> outputs = context.outputs(firing.step);
    const auto has_strings = [](const OpData& output) {
      return output.tensor().dtype() == DType::kString;
    };
    if (std::ranges::none_of(outputs, has_strings)) return RunBound(firing, kernel, memory);

    // The allowance is this thread's, so the kernel must stay on it.
    const StringAllowance strings(context.plan().limits);
    TROUPE_RETURN_IF_ERROR(RunBound(firing, kernel, memory, /*shares_loops=*/custom_ != nullptr));
    TROUPE_RETURN_IF_ERROR(strings.status());
    for (const OpData& output : outputs)
      TROUPE_RETURN_IF_ERROR(context.allocator().ChargeForStrings(output.tensor()));
    return absl::OkStatus();
  }

  // A scatter that fails in place has written nothing, so the stream stays intact.
  absl::Status RunInState(Firing& firing, const BoundKernel* kernel, std::byte* scratch) const {
    TensorAccess::Alias(firing.context.outputs(firing.step)[0].tensor(),
                        firing.context.inputs(firing.step)[0]->tensor());
    TROUPE_RETURN_IF_ERROR(RunBound(firing, kernel, scratch));
    NoteStateConsumed(firing);
    return absl::OkStatus();
  }

  static absl::Status FillCounted(Firing& firing) {
    const Step& step = firing.step;
    for (uint32_t id = step.first_cell; id < step.first_cell + step.num_outputs; ++id) {
      if (firing.context.plan().cells[id].storage == Cell::Storage::kCounted)
        TROUPE_RETURN_IF_ERROR(firing.context.Fill(id));
    }
    return absl::OkStatus();
  }

  [[gnu::noinline]] absl::Status RunLate(Firing& firing) const {
    const auto* binding = static_cast<const LateBinding*>(firing.state.get());
    if (binding == nullptr || !binding->node.Matches(firing.context.inputs(firing.step))) {
      TROUPE_ASSIGN_OR_RETURN(firing.state, BindLate(firing));
      binding = static_cast<const LateBinding*>(firing.state.get());
    }
    const absl::Span<OpData> outputs = firing.context.outputs(firing.step);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Tensor& blank = binding->blanks[i];
      if (outputs[i].tensor().dtype() != blank.dtype() ||
          outputs[i].tensor().shape() != blank.shape())
        outputs[i].tensor() = blank;
    }
    const BoundKernel* const kernel = binding->kernel.get();
    if (!kernel_) return RunBound(firing, nullptr, nullptr);  // A view has no memory of its own.
    return RunAllocating(firing, kernel, kernel != nullptr && kernel->scratch_bytes > 0);
  }

  absl::StatusOr<std::unique_ptr<LateBinding>> BindLate(Firing& firing) const {
    absl::StatusOr<LateNode> actual =
        LateNode::Infer(NodeView::In(values_, node()), firing.context.inputs(firing.step),
                        firing.context.plan().limits);
    if (!actual.ok()) {
      // The error names the node already, so it does not go through Fail.
      const std::string message = firing.context.Locate(std::string(actual.status().message()));
      firing.context.request().Stop(absl::Status(actual.status().code(), message));
      return actual.status();
    }
    auto binding = std::make_unique<LateBinding>(*std::move(actual));
    for (uint32_t i = 0; i < firing.step.num_outputs; ++i) {
      const Tensor& planned = firing.context.plan().cells[firing.step.first_cell + i].blank;
      const Tensor blank = binding->node.BlankOutput(i);
      // Only a stage that breaks its word on a named dimension can cause this.
      if (planned.dtype() != DType::kUnknown && binding->node.has_shape(i) &&
          planned.shape() != blank.shape()) {
        return Invalid("output ", i, " is ", blank.type(), " but was planned as ", planned.type());
      }
      binding->blanks.push_back(planned.dtype() != DType::kUnknown ? planned : blank);
    }
    TROUPE_ASSIGN_OR_RETURN(binding->kernel, Bind(binding->node.view()));
    return binding;
  }

  const CustomDef* const custom_;  // Copied, so that a firing need not touch the node.
  const std::unique_ptr<Kernel> kernel_;
  const absl::Span<const ValueInfo> values_;
};

}  // namespace

std::unique_ptr<OpActor> MakeKernelActor(const Node& node, std::unique_ptr<Kernel> kernel,
                                         absl::Span<const ValueInfo> values) {
  return std::make_unique<KernelActor>(node, std::move(kernel), values);
}

}  // namespace troupe
