#include "executor/flow/step_firing.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "actor/base/clock.h"
#include "actor/threads/os_thread.h"
#include "executor/scope/user_code_frame.h"
#include "executor/trace/tracer.h"
#include "graph/base/guarded.h"
#include "graph/base/status.h"
#include "troupe/internal/element_type_check.h"

namespace troupe::flow_internal {
namespace {

// Whether this thread has lately faulted in as much memory as allocators return to the system at
// once. Asking the kernel takes time, so only slow firings do, and each compares with the last.
bool KeepsFaulting(int64_t now_ns) {
  constexpr int64_t kLately = 5 * actor::kMillisecond;
  constexpr int64_t kPages = 32;
  static thread_local int64_t asked_ns = 0;
  static thread_local int64_t faults = 0;
  const int64_t before = std::exchange(faults, actor::PageFaultsOfThisThread());
  return now_ns - std::exchange(asked_ns, now_ns) < kLately && faults - before >= kPages;
}

}  // namespace

void StepFiring::Perform() {
  RequestScope& scope = flow_.scope();
  if (assignment.closes) return CallStep([&] { node().step().Close(node().error); });

  std::optional<actor::BlockingScope> blocking;
  if (node().options().blocks && inputs[0].count > 0) blocking.emplace();
  assignment.start_ns = actor::NowNs();
  if (node().inputs.empty()) origin_ns = assignment.start_ns;
  for (size_t port = 0; port < node().outputs.size(); ++port) outputs[port]->Clear();
  // An error that reaches a step with two inputs ends the flow, and the step need not hear of it.
  if (node().inputs.size() < 2 || assignment.error.ok())
    CallStep([&] { node().step().Fire(*this); });
  assignment.end_ns = actor::NowNs();
  if (static_cast<double>(assignment.end_ns - assignment.start_ns) > assignment.suspect_ns)
    assignment.has_faulted = KeepsFaulting(assignment.end_ns);
  if (has_failed_) is_last = true;
  flow_.meter().Update(node().index, [this](auto&... totals) { AddToMetrics(totals...); });
  if (const std::optional<Trace>& trace = scope.options().trace)
    scope.Attempt([&] { AddToTrace(*trace); });
}

// Steps catch the errors of their items. Whatever else goes wrong stops the flow.
void StepFiring::CallStep(absl::FunctionRef<void()> call) const {
  const UserCodeFrame frame(flow_.scope(), UserCodeFrame::Kind::kStage);
  internal::ElementTypeCheck check;
  flow_.scope().Attempt([&] {
    const absl::Status status = check.MistakeOr(Guarded(call));
    return status.ok() ? status : Annotate(status, node().wired.Describe());
  });
}

// A source or a join that has failed cannot go on, so their errors go to no handler.
bool StepFiring::Fail(int64_t item, const absl::Status& error) {
  if (stopped()) return false;
  flow_.meter().Update(node().index, [](FlowTotals& flow, FlowMeter::StepTotals& step) {
    ++flow.items_failed;
    ++step.items_failed;
  });
  const std::string place = item == kEndOfInput ? "at the end of its input" : Cat("item ", item);
  const absl::Status located = Annotate(error, Cat(node().wired.Describe(), ", ", place));
  const ErrorHandler& handler =
      node().options().on_error ? node().options().on_error : flow_.on_error;
  if (handler && node().inputs.size() == 1) {
    Handle(handler, located);
    return true;
  }
  assignment.error = located;
  has_failed_ = true;
  return false;
}

// The thread that has the mutex may be waiting for a permit, so this one must not keep its own.
void StepFiring::Handle(const ErrorHandler& handler, const absl::Status& error) {
  std::optional<actor::BlockingScope> blocking;
  std::unique_lock lock(flow_.handler_mutex, std::try_to_lock);
  if (!lock.owns_lock()) {
    blocking.emplace();
    lock.lock();
  }
  handler(error);
}

absl::Status StepFiring::CurrentException() const { return CurrentExceptionAsStatus(); }

void StepFiring::SetAlarm(absl::Duration delay) {
  if (delay != absl::InfiniteDuration()) flow_.SetAlarm(node(), NsAfter(delay));
}

bool StepFiring::IsAlarmDue() const { return flow_.alarm_ns(node()) <= actor::NowNs(); }

void StepFiring::ParallelFor(int64_t count, absl::FunctionRef<void(int64_t, int64_t)> body) {
  if (count == 0) return;
  const double total_ns = assignment.item_ns * static_cast<double>(inputs[0].count);
  const auto share = [&](int64_t begin, int64_t end) { CallStep([&] { body(begin, end); }); };
  worker_.ParallelFor(count, total_ns / static_cast<double>(count), share);
}

// Items travel in chunks, and the pace needs each firing's times anyway, so this reads no clock.
void StepFiring::AddToMetrics(FlowTotals& flow, FlowMeter::StepTotals& step) const {
  const bool is_sink = node().outputs.empty();
  for (const Delivery& delivery : assignment.deliveries) {
    for (size_t i = 0; i < delivery.size; ++i) {
      const Chunk& chunk = *delivery.chunks[i];
      const auto items = static_cast<int64_t>(delivery.slices[i].end - delivery.slices[i].begin);
      flow.tallies.queue_wait.Add(assignment.start_ns - chunk.sent_ns, items);
      if (is_sink) flow.tallies.latency.Add(assignment.end_ns - chunk.origin_ns, items);
    }
  }
  const auto taken = static_cast<int64_t>(inputs[0].count + inputs[1].count);
  int64_t given = 0;
  for (size_t port = 0; port < node().outputs.size(); ++port)
    given += static_cast<int64_t>(outputs[port]->size());
  if (taken > 0) flow.tallies.batch_size.Add(taken);
  if (node().inputs.empty()) flow.items_in += given;
  if (is_sink) flow.items_out += taken;
  step.items_in += taken;
  step.items_out += given;
  step.busy_ns += assignment.end_ns - assignment.start_ns;
}

void StepFiring::AddToTrace(const Trace& trace) const {
  const bool has_results = !node().outputs.empty() && outputs[0]->size() > 0;
  if (inputs[0].count + inputs[1].count == 0 && !has_results) return;
  // The serial numbers of graphs' actors count from 0, and stay clear of these.
  const uint64_t request = flow_.scope().trace_id();
  const auto serial = [&](const Node& of) { return uint64_t{1} << 63 | request << 24 | of.index; };
  int64_t ready_ns = assignment.start_ns;
  for (const Delivery& delivery : assignment.deliveries) {
    if (delivery.size > 0) ready_ns = std::min(ready_ns, delivery.chunks[0]->sent_ns);
  }
  const auto describe = [&] {
    Tracer::NodeFacts facts = {.graph = &flow_};
    facts.total.name = node().options().name;
    facts.total.op = node().wired.spec.kind;
    for (const Edge* edge : node().outputs) facts.successors.push_back(serial(edge->receiver));
    return facts;
  };
  Tracer(trace).AddFiring({.actor = serial(node()),
                           .request = request,
                           .ready_ns = ready_ns,
                           .start_ns = assignment.start_ns,
                           .end_ns = assignment.end_ns},
                          describe);
}

}  // namespace troupe::flow_internal
