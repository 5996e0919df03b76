#include "troupe/executor.h"

#include <cstddef>

#include "executor/api/future_state.h"
#include "executor/engine/versioned_executor.h"
#include "executor/io/port_checks.h"
#include "executor/request/awaited_request.h"
#include "executor/request/submitted_request.h"
#include "graph/base/guarded.h"

namespace troupe {
namespace {

absl::Status CheckCounts(const Graph& graph, const RunIo& io) {
  const absl::Span<const Port> outputs = graph.outputs();
  if (io.lent_inputs.size() > graph.inputs().size()) {
    return Invalid("too many inputs: got ", io.lent_inputs.size(), " for ", graph.inputs().size());
  }
  if (io.buffers.size() != outputs.size())
    return Invalid("got ", io.buffers.size(), " buffers for ", outputs.size(), " outputs");
  if (!io.shapes.empty() && io.shapes.size() != outputs.size())
    return Invalid("got ", io.shapes.size(), " shapes for ", outputs.size(), " outputs");
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (io.buffer(i) == nullptr) return Invalid("output '", outputs[i].name, "' has no buffer");
  }
  return absl::OkStatus();
}

// Inputs that have shapes and no elements.
class ShapeOnlyIo final : public RunIo {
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
    return program.contexts.Warm(*this);
  }

 private:
  void OnRunEnd(actor::Worker&) override {}
};

}  // namespace

absl::Span<const Port> Executor::inputs() const { return versions_->inputs(); }

absl::Span<const Port> Executor::outputs() const { return versions_->outputs(); }

absl::StatusOr<Outputs> Executor::Run(Inputs inputs, const RunOptions& options) const {
  const std::shared_ptr<ExecutorVersion> version = versions_->current();
  if (!version) return EngineCore::InheritedError();
  AwaitedRequest request(*version, options);
  return request.RunForOutputs(Guarded([&] { return request.SetInputs(std::move(inputs)); }));
}

absl::Status Executor::RunInto(absl::Span<const Tensor> inputs, absl::Span<const Tensor> buffers,
                               const RunOptions& options, absl::Span<Shape> shapes) const {
  const std::shared_ptr<ExecutorVersion> version = versions_->current();
  if (!version) return EngineCore::InheritedError();
  AwaitedRequest request(*version, options);
  request.lent_inputs = inputs;
  request.buffers = buffers;
  request.shapes = shapes;
  return request.Run(Guarded([&] { return CheckCounts(version->program->graph(), request); }));
}

Request Executor::Submit(Inputs inputs, RunOptions options, AnyCallback done) const {
  return SubmittedRequest::Submit(versions_->current(), std::move(inputs), std::move(options),
                                  std::move(done), [] { return nullptr; });
}

Future Executor::RunAsync(Inputs inputs, RunOptions options) const {
  return FutureState::Submit(versions_->current(), std::move(inputs), std::move(options),
                             [] { return nullptr; });
}

absl::Status Executor::Resize(absl::Span<const Shape> shapes) const {
  const std::shared_ptr<ExecutorVersion> version = versions_->current();
  if (!version) return EngineCore::InheritedError();
  const actor::DefaultFloatMode float_mode;
  return Guarded([&] { return ShapeOnlyIo().Warm(*version->program, shapes); });
}

absl::Status Executor::Replace(Graph graph) const {
  return Guarded([&, versions = versions_] { return versions->Install(std::move(graph)); });
}

Metrics Executor::metrics() const {
  const std::shared_ptr<ExecutorVersion> version = versions_->current();
  if (!version) return {};
  Metrics metrics = version->engine.admission.metrics(&version->executor->account);
  metrics.bytes_held = version->program->bytes_held();
  return metrics;
}

Counters Executor::counters() const {
  const std::shared_ptr<ExecutorVersion> version = versions_->current();
  if (!version) return {};
  Counters counters = version->engine.admission.counters(&version->executor->account);
  counters.bytes_held = version->program->bytes_held();
  return counters;
}

void Executor::Trim() const {
  const std::shared_ptr<ExecutorVersion> version = versions_->current();
  if (!version) return;
  version->program->Trim();
  version->engine.resources.allocator->Trim();
}

}  // namespace troupe
