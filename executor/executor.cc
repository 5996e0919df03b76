#include "troupe/executor.h"

#include <cstddef>

#include "executor/awaited_request.h"
#include "executor/executor_core.h"
#include "executor/signature.h"
#include "executor/submitted_request.h"

namespace troupe {
namespace {

absl::Status CheckCounts(const Graph& graph, absl::Span<const Tensor> inputs,
                         absl::Span<const Tensor> outputs) {
  if (inputs.size() > graph.inputs().size())
    return Invalid("too many inputs: got ", inputs.size(), " for ", graph.inputs().size());
  if (outputs.size() != graph.outputs().size())
    return Invalid("got ", outputs.size(), " buffers for ", graph.outputs().size(), " outputs");
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].dtype() == DType::kUnknown)
      return Invalid("output '", graph.outputs()[i].name, "' has no buffer");
  }
  return absl::OkStatus();
}

// Inputs that have shapes and no elements.
class Rehearsal final : public RunIo {
 public:
  absl::Status Warm(const Program& program, absl::Span<const Shape> shapes) {
    const absl::Span<const Port> ports = program.graph().inputs();
    if (shapes.size() != ports.size())
      return Invalid("got ", shapes.size(), " shapes for ", ports.size(), " inputs");
    static constexpr std::max_align_t kNeverRead = {};
    std::vector<OpData> blanks(ports.size());
    for (size_t i = 0; i < ports.size(); ++i) {
      blanks[i] = ports[i].is_tensor()
                      ? OpData(Tensor::Wrap(ports[i].type.dtype, shapes[i], &kNeverRead))
                      : OpData(true);
      if (!ports[i].is_tensor()) continue;
      DimSizes sizes;
      TROUPE_RETURN_IF_ERROR(CheckInput(ports[i], typeid(Tensor), &blanks[i].tensor(), sizes));
    }
    inputs = absl::MakeSpan(blanks);
    return program.contexts().Warm(*this);
  }

 private:
  void OnRunEnd(actor::Worker&) override {}
};

}  // namespace

void Request::Cancel() const {
  if (request_) request_->Cancel(absl::CancelledError("the request was cancelled"));
}

void Request::Wait() const {
  if (request_) request_->Wait();
}

bool Request::done() const { return !request_ || request_->done(); }

absl::Span<const Port> Executor::inputs() const { return core_->program->graph().inputs(); }
absl::Span<const Port> Executor::outputs() const { return core_->program->graph().outputs(); }

absl::StatusOr<Outputs> Executor::Run(Inputs inputs, const RunOptions& options) const {
  AwaitedRequest request(*core_, options);
  return request.RunForOutputs(Guarded([&] { return request.SetInputs(std::move(inputs)); }));
}

absl::Status Executor::RunInto(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs,
                               const RunOptions& options) const {
  AwaitedRequest request(*core_, options);
  request.lent_inputs = inputs;
  request.buffers = outputs;
  return request.Run(
      Guarded([&] { return CheckCounts(core_->program->graph(), inputs, outputs); }));
}

Request Executor::Submit(Inputs inputs, RunOptions options, Callback done) const {
  // The callback may destroy this executor, and even before Submit returns.
  const std::shared_ptr<ExecutorCore> core = core_;
  return Request(SubmittedRequest::Submit(core, std::move(inputs), std::move(options),
                                          std::move(done), [] { return nullptr; }));
}

absl::Status Executor::Resize(absl::Span<const Shape> shapes) const {
  const actor::DefaultFloatMode float_mode;
  return Guarded([&] { return Rehearsal().Warm(*core_->program, shapes); });
}

Counters Executor::counters() const {
  Counters counters = core_->engine->admission.counters(&core_->account);
  counters.bytes_held = core_->program->bytes_held();
  return counters;
}

void Executor::Trim() const {
  core_->program->Trim();
  core_->engine->allocator->Trim();
}

}  // namespace troupe
