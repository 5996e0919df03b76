#include "executor/nnapi/execution.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "executor/nnapi/result.h"
#include "graph/base/dims.h"
#include "graph/base/guarded.h"

namespace troupe::nnapi {
namespace {

absl::Duration TimeoutOf(uint64_t nanoseconds) {
  if (nanoseconds == 0 || nanoseconds > INT64_MAX) return absl::InfiniteDuration();
  return absl::Nanoseconds(static_cast<int64_t>(nanoseconds));
}

// The status for a run that failed after it started. NNAPI has codes for a missed deadline and for
// a lack of memory, and anything else is OP_FAILED.
absl::Status AsRunFailure(const absl::Status& status) {
  const bool is_own_code = absl::IsDeadlineExceeded(status) || absl::IsResourceExhausted(status);
  return is_own_code ? status : OpFailed(Cat(status));
}

}  // namespace

Execution::Execution(std::shared_ptr<const Compilation> compilation)
    : compilation_(std::move(compilation)),
      inputs_(compilation_->model().ports(Side::kInput).size()),
      outputs_(compilation_->model().ports(Side::kOutput).size()) {}

absl::Status Execution::CheckUnstarted() const {
  return state_ == State::kUnstarted ? absl::OkStatus() : BadState("the execution has started");
}

absl::Status Execution::CheckUnbound() const {
  const auto is_set = [](const std::optional<Argument>& argument) { return argument.has_value(); };
  const bool is_bound =
      std::ranges::any_of(inputs_, is_set) || std::ranges::any_of(outputs_, is_set);
  return is_bound ? BadState("an input or output is set already") : absl::OkStatus();
}

absl::Status Execution::CheckLength(Side side, const Argument& argument) const {
  const std::optional<size_t> needed = argument.type.size_bytes();
  const size_t length = argument.buffer.bytes.size();
  if (argument.is_omitted() || (!needed && side == Side::kOutput)) return absl::OkStatus();
  if (!needed) return Invalid("it is ", argument.type, ", so a type must give its sizes");
  if (settings_.allows_padding ? length >= *needed : length == *needed) return absl::OkStatus();
  return Invalid(argument.type, " takes ", *needed, " bytes, not ", length);
}

absl::Status Execution::Bind(Side side, int32_t position, const ANeuralNetworksOperandType* stated,
                             SharedBytes buffer, const std::optional<OperandType>& held) {
  TROUPE_RETURN_IF_ERROR(CheckUnstarted());
  TROUPE_ASSIGN_OR_RETURN(OperandType declared, compilation_->model().PortType(side, position));
  std::optional<Argument>& bound = (side == Side::kInput ? inputs_ : outputs_)[position];
  Argument argument = {std::move(declared), std::move(buffer)};
  const absl::Status status = [&]() -> absl::Status {
    if (bound) return BadState("it is set already");
    if (held) TROUPE_RETURN_IF_ERROR(argument.type.Narrow(*held));
    if (stated != nullptr) {
      TROUPE_ASSIGN_OR_RETURN(const OperandType given, OperandType::From(*stated));
      TROUPE_RETURN_IF_ERROR(argument.type.Narrow(given));
    }
    // NNAPI's types cannot state a rank of 0. onert's clients give such a tensor as one of unknown
    // rank with a single element.
    if (side == Side::kInput && !argument.type.dims &&
        argument.buffer.bytes.size() == SizeOf(argument.type.dtype))
      argument.type.dims = Dims();
    return CheckLength(side, argument);
  }();
  if (!status.ok()) return Annotate(status, Cat(NameOf(side), " ", position));
  bound = std::move(argument);
  return absl::OkStatus();
}

// A result is written straight into the caller's buffer if it is sure to fit. The others are copied
// afterwards, so that their shapes can be reported even if they do not fit.
absl::StatusOr<std::vector<WantedOutput>> Execution::RequestOutputs(
    const Executor& executor) const {
  std::vector<WantedOutput> requests;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (!outputs_[i]) return Invalid("output ", i, " is not set");
    if (outputs_[i]->is_omitted()) continue;
    WantedOutput& request = requests.emplace_back(WantedOutput{i});
    const TensorType& type = executor.outputs()[i].type;
    const std::optional<Shape> shape = type.shape();
    const absl::Span<const std::byte> bytes = outputs_[i]->buffer.bytes;
    const size_t element = SizeOf(type.dtype);
    if (shape && Product(*shape) * element <= bytes.size() &&
        reinterpret_cast<uintptr_t>(bytes.data()) % element == 0) {
      request.buffer = Tensor::Wrap(type.dtype, *shape, bytes.data());
    }
  }
  return requests;
}

absl::StatusOr<Execution::Launch> Execution::Begin(uint64_t timeout_ns) {
  if (state_ == State::kRunning) return BadState("the execution is running");
  if (state_ == State::kEnded && !settings_.is_reusable) {
    return BadState("the execution has run, and is not reusable");
  }
  Inputs inputs;
  std::vector<uint32_t> omitted;
  for (uint32_t i = 0; i < inputs_.size(); ++i) {
    if (!inputs_[i]) return Invalid("input ", i, " is not set");
    const Argument& input = *inputs_[i];
    if (input.is_omitted()) {
      omitted.push_back(i);
      continue;
    }
    TROUPE_ASSIGN_OR_RETURN(Tensor tensor,
                            input.buffer.AsTensor(input.type.dtype, *input.type.shape()));
    inputs.Add(std::move(tensor));
  }
  TROUPE_ASSIGN_OR_RETURN(const Executor executor, compilation_->ExecutorWithout(omitted));
  RunOptions options = {.priority = compilation_->priority(), .when_full = WhenFull::kWait};
  TROUPE_ASSIGN_OR_RETURN(options.outputs, RequestOutputs(executor));

  absl::Duration timeout = std::min(TimeoutOf(timeout_ns), TimeoutOf(settings_.timeout_ns));
  if (compilation_->model().has_loop()) {
    timeout = std::min(timeout, absl::Nanoseconds(static_cast<int64_t>(settings_.loop_timeout_ns)));
  }
  start_ = absl::Now();
  options.deadline = start_ + timeout;
  state_ = State::kRunning;
  return Launch{executor, std::move(inputs), std::move(options)};
}

absl::Status Execution::Deliver(const Outputs& results) {
  absl::Status all_fit;
  for (int32_t i = 0; i < std::ssize(outputs_); ++i) {
    Argument& output = *outputs_[i];
    Shape& shape = output.result_shape;
    if (output.is_omitted()) {
      shape.clear();
      for (const Dim& dim : output.type.dims.value_or(Dims()))
        shape.push_back(std::max<int64_t>(dim.size(), 0));
      continue;
    }
    const Tensor result = results[i];
    shape = result.rank() == 0 && !output.type.is_scalar() ? Shape{1} : result.shape();
    if (!Merge(output.type, {result.dtype(), ToDims(shape)})) {
      return OpFailed(
          Cat("output ", i, " is declared as ", output.type, " but is ", result.type()));
    }
    const absl::Status fits = CheckOutputFits(i);
    if (fits.ok()) Overwrite(output.buffer, result.data(), result.size_bytes());
    all_fit.Update(fits);
  }
  return all_fit;
}

absl::Status Execution::End(const absl::StatusOr<Outputs>& results) {
  absl::Status outcome =
      Guarded([&] { return results.ok() ? Deliver(*results) : AsRunFailure(results.status()); });
  outcome_ = outcome;
  duration_ = absl::Now() - start_;
  state_ = State::kEnded;
  return outcome;
}

absl::Status Execution::Compute() {
  TROUPE_ASSIGN_OR_RETURN(Launch launch, Begin(0));
  return End(launch.executor.Run(std::move(launch.inputs), launch.options));
}

absl::Status Execution::Start(Event& event, uint64_t timeout_ns) {
  Executor::Callback done = [self = shared_from_this(),
                             &event](const absl::StatusOr<Outputs>& results) {
    event.status_ = self->End(results);
  };
  TROUPE_ASSIGN_OR_RETURN(Launch launch, Begin(timeout_ns));
  event.request_ =
      launch.executor.Submit(std::move(launch.inputs), std::move(launch.options), std::move(done));
  return absl::OkStatus();
}

absl::StatusOr<Shape> Execution::OutputShape(int32_t position) const {
  if (state_ != State::kEnded) return BadState("the execution has not ended");
  if (!outcome_.ok() && !absl::IsOutOfRange(outcome_)) return BadState("the execution failed");
  TROUPE_RETURN_IF_ERROR(CheckIndex(position, outputs_.size(), "output"));
  return outputs_[position]->result_shape;
}

absl::Status Execution::CheckOutputFits(int32_t position) const {
  const Argument& output = *outputs_[position];
  const size_t needed = Product(output.result_shape) * SizeOf(output.type.dtype);
  if (output.is_omitted() || needed <= output.buffer.bytes.size()) return absl::OkStatus();
  return InsufficientSize(Cat("output ", position, " has the shape ", output.result_shape,
                              ", which takes ", needed, " bytes, not ",
                              output.buffer.bytes.size()));
}

absl::StatusOr<absl::Duration> Execution::Duration() const {
  if (state_ != State::kEnded || !outcome_.ok()) return BadState("the execution has not succeeded");
  if (!settings_.is_timed) return BadState("the execution was not timed");
  return duration_;
}

}  // namespace troupe::nnapi
