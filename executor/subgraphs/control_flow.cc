#include "executor/subgraphs/control_flow.h"

#include <algorithm>
#include <utility>

#include "graph/base/dtype.h"
#include "graph/base/size_limits.h"
#include "graph/base/tensor_access.h"

namespace troupe {
namespace {

// A Loop's operands start with the trip count and the condition, and its body's inputs with the
// iteration and the condition.
constexpr size_t kLoopControls = 2;

absl::StatusOr<bool> IsTrue(const Tensor& condition) {
  if (condition.dtype() != DType::kBool || condition.size() != 1)
    return Invalid("the condition must be one bool, not ", condition.type());
  return *condition.data<uint8_t>() != 0;
}

}  // namespace

ControlFlow::ControlFlow(const Node& node, const Limits& limits)
    : node_(node),
      limits_(limits),
      body_(node.Is(OpId::kLoop) ? &attr::kBody.Of(node).get() : nullptr),
      num_carried_(node.Is(OpId::kLoop) ? attr::kCarried.Of(node) : 0) {
  if (node.Is(OpId::kForEachCall)) calls_.emplace(node);
}

absl::Status ControlFlow::Begin(absl::Span<OpData* const> operands) {
  operands_ = operands;
  if (calls_) {
    calls_->Begin(operands);
    results_.resize(node_.outputs.size());
    return MoveToNextCall();
  }
  if (body_ == nullptr) {
    next_ = attr::kCallee;
    if (node_.Is(OpId::kIf)) {
      TROUPE_ASSIGN_OR_RETURN(const bool condition, IsTrue(operands[0]->tensor()));
      next_ = condition ? attr::kThen : attr::kElse;
      operands.remove_prefix(1);
    }
    for (OpData* const operand : operands) arguments_.push_back(Lend(*operand));
    results_.resize(node_.outputs.size());
    return absl::OkStatus();
  }
  const auto control = [&](size_t index) {
    return index < operands.size() ? operands[index]->Get<Tensor>() : nullptr;
  };
  max_trips_ = INT64_MAX;
  if (const Tensor* trips = control(0)) {
    if (trips->size() != 1)
      return Invalid("the trip count must be one integer, not ", trips->type());
    max_trips_ = ToInt64s(*trips)[0];
  }
  iteration_ = 0;
  results_.resize(body_->outputs().size());
  results_[0] = control(1) != nullptr ? *control(1) : Tensor::Scalar(true);
  for (size_t i = 0; i < num_carried_; ++i) results_[1 + i] = operands[kLoopControls + i]->tensor();
  scanned_.resize(results_.size() - 1 - num_carried_);
  return Iterate();
}

absl::Status ControlFlow::Accept() {
  next_.reset();
  if (calls_) {
    calls_->Accept(results());
    return calls_->done() ? absl::OkStatus() : MoveToNextCall();
  }
  if (body_ == nullptr) return absl::OkStatus();
  ++iteration_;
  for (size_t scan = 0; scan < scanned_.size(); ++scan) {
    const Tensor& item =
        scanned_[scan].emplace_back(std::move(results_[1 + num_carried_ + scan].tensor()));
    if (item.shape() != scanned_[scan].front().shape()) {
      return Invalid("scanned output ", scan, " changed from ", scanned_[scan].front().type(),
                     " to ", item.type());
    }
    TROUPE_RETURN_IF_ERROR(CheckCharacters(scanned_characters_ += CharactersIn(item), limits_));
    TROUPE_RETURN_IF_ERROR(CheckCollectable(iteration_, sizeof(Tensor), limits_));
    TROUPE_RETURN_IF_ERROR(CheckedSize(item.dtype(), {iteration_ * item.size()}, limits_).status());
  }
  return Iterate();
}

absl::Status ControlFlow::Iterate() {
  TROUPE_ASSIGN_OR_RETURN(const bool condition, IsTrue(results_[0].tensor()));
  next_.reset();
  if (!condition || iteration_ >= max_trips_) return absl::OkStatus();
  next_ = attr::kBody;
  arguments_.clear();
  arguments_.emplace_back(Tensor::Scalar(iteration_));
  TROUPE_ASSIGN_OR_RETURN(arguments_.emplace_back(), results_[0].tensor().Reshaped({}));
  for (size_t i = 0; i < num_carried_; ++i) arguments_.push_back(std::move(results_[1 + i]));
  for (size_t i = kLoopControls + num_carried_; i < operands_.size(); ++i)
    arguments_.push_back(Lend(*operands_[i]));
  return absl::OkStatus();
}

absl::Status ControlFlow::MoveToNextCall() {
  next_ = attr::kBody;
  return calls_->TakeArguments(arguments_);
}

absl::Status ControlFlow::End(absl::Span<OpData> outputs, AllocateTensor allocate) {
  if (calls_) {
    TROUPE_RETURN_IF_ERROR(calls_->End(outputs, allocate));
    Clear();
    return absl::OkStatus();
  }
  const size_t first = body_ != nullptr ? 1 : 0;
  const size_t passed_on = outputs.size() - scanned_.size();
  for (size_t i = 0; i < passed_on; ++i) {
    // After a loop of no iterations, the result is the operand itself, which is only borrowed.
    TROUPE_ASSIGN_OR_RETURN(outputs[i], Owned(results_[first + i].tensor(), allocate));
  }
  for (size_t scan = 0; scan < scanned_.size(); ++scan) {
    const TensorType& declared = body_->outputs()[1 + num_carried_ + scan].type;
    TROUPE_ASSIGN_OR_RETURN(outputs[passed_on + scan],
                            StackRows(scanned_[scan], declared, allocate));
  }
  Clear();
  return absl::OkStatus();
}

void ControlFlow::Clear() {
  arguments_.clear();
  results_.clear();
  scanned_.clear();
  if (calls_) calls_->Clear();
  scanned_characters_ = 0;
}

}  // namespace troupe
