#include "troupe/trace.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <mutex>

#include "absl/container/flat_hash_map.h"
#include "actor/base/clock.h"
#include "actor/threads/os_thread.h"
#include "executor/trace/speedup_model.h"
#include "executor/trace/tracer.h"
#include "nlohmann/json.hpp"

namespace troupe {

class Trace::Log {
 public:
  struct FiringSlice {
    size_t node;  // In `totals`.
    uint64_t request;
    pid_t thread;
    int64_t ready_ns;
    int64_t start_ns;
    int64_t end_ns;
  };
  struct RequestSlice {
    uint64_t request;
    int64_t opened_ns;
    int64_t started_ns;
    int64_t end_ns;
    absl::StatusCode outcome;
  };

  struct Branch {
    Trace trace;
    uint64_t request;
  };

  explicit Log(size_t max_slices) : max_slices(max_slices) {}

  bool has_room() const { return firings.size() + requests.size() < max_slices; }

  const size_t max_slices;
  const int64_t origin_ns = actor::NowNs();
  std::atomic<uint64_t> requests_begun = 0;
  std::vector<Branch> branches;  // Of a tee, which records nothing itself.

  std::mutex mutex;
  std::vector<NodeTotal> totals;
  absl::flat_hash_map<uint64_t, size_t> nodes_by_actor;
  SpeedupModel model;
  std::deque<FiringSlice> firings;
  std::deque<RequestSlice> requests;
};

Trace::Trace(size_t max_slices) : log_(std::make_shared<Log>(max_slices)) {}

std::string Trace::ToJson() const {
  // Firings wait for the mutex, so it is held only for copying, which is far quicker than writing.
  std::unique_lock lock(log_->mutex);
  const std::vector<NodeTotal> totals = log_->totals;
  const std::deque<Log::FiringSlice> firings = log_->firings;
  const std::deque<Log::RequestSlice> requests = log_->requests;
  lock.unlock();

  std::string text = R"({"displayTimeUnit":"ns","traceEvents":[)";
  const auto add = [&](const nlohmann::json& event) {
    // Names come from files, and need not be UTF-8.
    text += (text.back() == '[' ? "\n" : ",\n") +
            event.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  };
  const auto us = [](int64_t ns) { return static_cast<double>(ns) / 1000; };
  for (const Log::FiringSlice& slice : firings) {
    const NodeTotal& node = totals[slice.node];
    add({{"ph", "X"},
         {"name", node.name},
         {"cat", node.op},
         {"pid", 1},
         {"tid", slice.thread},
         {"ts", us(slice.start_ns - log_->origin_ns)},
         {"dur", us(slice.end_ns - slice.start_ns)},
         {"args",
          {{"request", slice.request}, {"waited_us", us(slice.start_ns - slice.ready_ns)}}}});
  }
  for (const Log::RequestSlice& slice : requests) {
    const auto add_phase = [&](const char* name, int64_t from_ns, int64_t to_ns) {
      for (const auto& [edge, ns] : {std::pair("b", from_ns), std::pair("e", to_ns)}) {
        add({{"ph", edge},
             {"name", name},
             {"cat", "request"},
             {"id", slice.request},
             {"pid", 1},
             {"ts", us(ns - log_->origin_ns)},
             {"args",
              {{"request", slice.request}, {"outcome", absl::StatusCodeToString(slice.outcome)}}}});
      }
    };
    add_phase("queued", slice.opened_ns, slice.started_ns != 0 ? slice.started_ns : slice.end_ns);
    if (slice.started_ns != 0) add_phase("running", slice.started_ns, slice.end_ns);
  }
  return text + "\n]}\n";
}

std::vector<Trace::NodeTotal> Trace::Totals() const {
  std::lock_guard lock(log_->mutex);
  return log_->totals;
}

double Trace::SpeedupBound(int cores) const {
  const std::lock_guard lock(log_->mutex);
  return log_->model.Bound(std::max(cores, 1));
}

Trace Tracer::Tee(absl::Span<const Trace> traces) {
  const Trace tee;
  std::vector<Trace::Log::Branch>& branches = tee.log_->branches;
  for (const Trace& trace : traces) {
    const auto is_same = [&](const auto& branch) { return branch.trace.log_ == trace.log_; };
    if (std::ranges::none_of(branches, is_same))
      branches.push_back({trace, Tracer(trace).NewRequestId()});
  }
  return tee;
}

uint64_t Tracer::NewRequestId() { return ++log_.requests_begun; }

void Tracer::AddFiring(const FiringRecord& firing, absl::FunctionRef<NodeFacts()> describe) {
  for (const Trace::Log::Branch& branch : log_.branches) {
    FiringRecord own = firing;
    own.request = branch.request;
    Tracer(branch.trace).AddFiring(own, describe);
  }
  if (!log_.branches.empty()) return;
  const std::lock_guard lock(log_.mutex);
  if (!log_.nodes_by_actor.contains(firing.actor)) {
    NodeFacts facts = describe();
    log_.model.AddNode(firing.actor, facts.graph, std::move(facts.successors));
    log_.totals.push_back(std::move(facts.total));
    log_.nodes_by_actor[firing.actor] = log_.totals.size() - 1;
  }
  log_.model.AddFiring(firing.actor, firing.end_ns - firing.start_ns);
  const size_t node = log_.nodes_by_actor[firing.actor];
  Trace::NodeTotal& total = log_.totals[node];
  ++total.firings;
  total.running += absl::Nanoseconds(firing.end_ns - firing.start_ns);
  total.waiting += absl::Nanoseconds(firing.start_ns - firing.ready_ns);
  total.operations += firing.operations;
  if (log_.has_room()) {
    log_.firings.push_back({node, firing.request, actor::CurrentThreadId(), firing.ready_ns,
                            firing.start_ns, firing.end_ns});
  }
}

void Tracer::AddLoop(uint64_t actor, int64_t items, int64_t elapsed_ns, int64_t work_ns) {
  for (const Trace::Log::Branch& branch : log_.branches)
    Tracer(branch.trace).AddLoop(actor, items, elapsed_ns, work_ns);
  if (!log_.branches.empty()) return;
  const std::lock_guard lock(log_.mutex);
  log_.model.AddLoop(actor, items, elapsed_ns, work_ns);
}

void Tracer::AddRequest(uint64_t request, int64_t opened_ns, int64_t started_ns,
                        const absl::Status& outcome) {
  const int64_t end_ns = actor::NowNs();
  std::lock_guard lock(log_.mutex);
  if (log_.has_room())
    log_.requests.push_back({request, opened_ns, started_ns, end_ns, outcome.code()});
}

}  // namespace troupe
