#include "executor/run/op_actor.h"

#include <algorithm>

#include "executor/io/port_checks.h"
#include "executor/trace/tracer.h"
#include "graph/base/guarded.h"

namespace troupe {
namespace {

// The lesser of the last two samples, so that one interrupted firing does not make an actor look
// long. A sample that would change its treatment is confirmed in the next run.
void RecordSample(Firing& firing, int64_t elapsed_ns) {
  const auto sample = static_cast<uint32_t>(std::min<int64_t>(elapsed_ns, actor::kUnknownCost - 1));
  const uint32_t before = std::exchange(firing.last_sample_ns, sample);
  firing.cost_ns = std::min(sample, before);
  if (sample >= actor::kHandOffNs && (before == actor::kUnknownCost || sample / 2 > before))
    firing.context.Resample();
}

}  // namespace

void OpActor::Fail(const Firing& firing, const absl::Status& status) const {
  firing.context.request().Attempt([&] { return Annotate(status, node_.Describe()); });
}

absl::Status OpActor::CheckGiven(const Firing& firing) {
  const absl::Span<const OpData> outputs = firing.context.outputs(firing.step);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (const Tensor* tensor = outputs[i].Get<Tensor>()) {
      TROUPE_RETURN_IF_ERROR(CheckStageOutput(
          i, *tensor, firing.context.plan().cells[firing.step.first_cell + i].type));
    }
  }
  return absl::OkStatus();
}

void OpActor::PerformWatched(Firing& firing, absl::FunctionRef<absl::Status()> work) const {
  Notify(firing, /*after=*/false);
  if (firing.job->stopped()) return;
  const int64_t start_ns = Tracer::NowNs();
  const absl::Status status = Guarded(work);
  const int64_t end_ns = Tracer::NowNs();
  if (!status.ok()) Fail(firing, status);

  RequestCore& request = firing.context.request();
  if (firing.context.sampling() && firing.step.sampled && !request.stopped())
    RecordSample(firing, end_ns - start_ns);
  if (const std::optional<Trace>& trace = request.options().trace) {
    request.Attempt([&] {
      Tracer(*trace).AddFiring(firing, start_ns, end_ns);
      return absl::OkStatus();
    });
  }
}

void OpActor::Notify(const Firing& firing, bool after) const {
  const RunOptions& options = firing.context.request().options();
  const auto& observer = after ? options.after_kernel : options.before_kernel;
  if (!observer || firing.job->stopped()) return;
  const absl::Span<OpData* const> inputs = firing.context.inputs(firing.step);
  KernelEvent event{node_.name, node_.op_name(),
                    absl::Span<const OpData* const>(inputs.data(), inputs.size())};
  if (after) event.outputs = firing.context.outputs(firing.step);
  if (const absl::Status status = Guarded([&] { return observer(event); }); !status.ok())
    Fail(firing, status);
}

}  // namespace troupe
