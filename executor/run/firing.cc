#include "executor/run/firing.h"

#include <algorithm>
#include <utility>

#include "actor/base/clock.h"
#include "executor/io/port_checks.h"
#include "executor/scope/stream_order.h"
#include "executor/trace/tracer.h"
#include "graph/base/status.h"

namespace troupe {
namespace {

// The lesser of the last two samples, so that one interrupted firing does not make an actor look
// long. A sample that would change how the actor is scheduled is confirmed in the next run.
void RecordSample(Firing& firing, int64_t elapsed_ns) {
  const auto sample = static_cast<uint32_t>(std::min<int64_t>(elapsed_ns, actor::kUnknownCost - 1));
  const uint32_t before = std::exchange(firing.last_sample_ns, sample);
  firing.cost_ns = std::min(sample, before);
  if (sample >= actor::kHandOffNs && (before == actor::kUnknownCost || sample / 2 > before))
    firing.context.Resample();
}

std::string ShapesOf(const Firing& firing) {
  std::string text;
  const auto add = [&](const OpData& data) {
    if (const Tensor* tensor = data.Get<Tensor>())
      text += Cat(text.empty() ? "" : " ", tensor->shape());
  };
  for (const OpData* input : firing.context.inputs(firing.step)) add(*input);
  text += text.empty() ? "->" : " ->";
  for (const OpData& output : firing.context.outputs(firing.step)) add(output);
  return text;
}

void AddToTrace(const Trace& trace, const Firing& firing, int64_t start_ns, int64_t end_ns) {
  const OpContext& context = firing.context;
  const Step& step = firing.step;
  const KernelWork work = step.late && firing.state
                              ? firing.state->late_work()
                              : KernelWork{step.kernel.get(), step.operations};
  const auto describe = [&] {
    const Node& node = step.actor->node();
    Tracer::NodeFacts facts = {.graph = &context.graph()};
    facts.total.name = node.name;
    facts.total.op = node.op_name();
    facts.total.shapes = ShapesOf(firing);
    if (work.kernel != nullptr) facts.total.kernel = work.kernel->name();
    for (const DataArrow& arrow : step.arrows) {
      if (const OpActor* const next = context.plan().steps[arrow.to].actor)
        facts.successors.push_back(next->serial());
    }
    return facts;
  };
  Tracer(trace).AddFiring({.actor = step.actor->serial(),
                           .request = context.request().trace_id(),
                           .ready_ns = std::min(context.ready_ns(firing), start_ns),
                           .start_ns = start_ns,
                           .end_ns = end_ns,
                           .operations = work.operations},
                          describe);
}

void StopBecauseOf(const Firing& firing, const absl::Status& status, RequestScope& scope) {
  scope.Attempt([&] {
    return Annotate(status, firing.context.Locate(firing.step.actor->node().Describe()));
  });
}

}  // namespace

void Fail(const Firing& firing, const absl::Status& status) {
  StopBecauseOf(firing, status, firing.context.request());
}

void NoteInterrupted(const Firing& firing, const char* when) {
  firing.context.request().NoteInterrupted(
      [&] { return Cat(when, " ", firing.context.Locate(firing.step.actor->node().Describe())); });
}

void NoteStateConsumed(const Firing& firing) {
  if (StreamMember* const stream = firing.context.request().stream();
      stream != nullptr && firing.step.depends_on_state)
    stream->NoteStateConsumed();
}

absl::Status CheckGiven(const Firing& firing) {
  const absl::Span<const OpData> outputs = firing.context.outputs(firing.step);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (const Tensor* tensor = outputs[i].Get<Tensor>()) {
      TROUPE_RETURN_IF_ERROR(CheckStageOutput(
          i, *tensor, firing.context.plan().cells[firing.step.first_cell + i].type));
    }
  }
  return absl::OkStatus();
}

void PerformWatched(Firing& firing, absl::FunctionRef<absl::Status()> work) {
  CallHook(firing, /*after=*/false);
  if (firing.job->stopped()) return;
  const int64_t start_ns = actor::NowNs();
  const absl::Status status = Guarded(work);
  const int64_t end_ns = actor::NowNs();
  if (!status.ok()) Fail(firing, status);

  RequestScope& request = firing.context.request();
  if (firing.context.sampling() && firing.step.sampled && !request.stopped())
    RecordSample(firing, end_ns - start_ns);
  if (const std::optional<Trace>& trace = request.options().trace) {
    request.Attempt([&] { AddToTrace(*trace, firing, start_ns, end_ns); });
  }
}

void CallHook(const Firing& firing, bool after) {
  const RunOptions& options = firing.context.request().options();
  const auto& hook = after ? options.after_kernel : options.before_kernel;
  if (!hook || firing.job->stopped()) return;
  const Node& node = firing.step.actor->node();
  const absl::Span<OpData* const> inputs = firing.context.inputs(firing.step);
  KernelEvent event{node.name, node.op_name(),
                    absl::Span<const OpData* const>(inputs.data(), inputs.size())};
  if (after) event.outputs = firing.context.outputs(firing.step);
  // A hook is the caller's, so no Try catches its error.
  if (const absl::Status status = Guarded([&] { return hook(event); }); !status.ok())
    StopBecauseOf(firing, status, firing.context.request().whole());
}

}  // namespace troupe
