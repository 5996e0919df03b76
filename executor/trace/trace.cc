#include "troupe/trace.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <mutex>

#include "absl/container/flat_hash_map.h"
#include "executor/run/op_actor.h"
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

  explicit Log(size_t max_slices) : max_slices(max_slices) {}

  bool has_room() const { return firings.size() + requests.size() < max_slices; }

  const size_t max_slices;
  const int64_t origin_ns = Tracer::NowNs();
  std::mutex mutex;
  std::vector<NodeTotal> totals;
  absl::flat_hash_map<uint64_t, size_t> nodes_by_actor;
  std::deque<FiringSlice> firings;
  std::deque<RequestSlice> requests;
};

namespace {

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

}  // namespace

Trace::Trace(size_t max_slices) : log_(std::make_shared<Log>(max_slices)) {}

std::string Trace::ToJson() const {
  // Firings and the timer wait for the mutex, and writing takes far longer than copying.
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

int64_t Tracer::NowNs() {
  return std::chrono::duration_cast<std::chrono::nanoseconds>(
             std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

void Tracer::AddFiring(const Firing& firing, int64_t start_ns, int64_t end_ns) {
  static thread_local const pid_t thread = gettid();
  const OpActor& actor = *firing.step.actor;
  const int64_t ready_ns = std::min(firing.context.ready_ns(firing), start_ns);
  const double operations = actor.OperationsOf(firing);

  std::lock_guard lock(log_.mutex);
  if (!log_.nodes_by_actor.contains(actor.serial())) {
    log_.totals.push_back(
        {actor.node().name, std::string(actor.node().op_name()), ShapesOf(firing)});
    log_.nodes_by_actor[actor.serial()] = log_.totals.size() - 1;
  }
  const size_t node = log_.nodes_by_actor[actor.serial()];
  Trace::NodeTotal& total = log_.totals[node];
  ++total.firings;
  total.running += absl::Nanoseconds(end_ns - start_ns);
  total.waiting += absl::Nanoseconds(start_ns - ready_ns);
  total.operations += operations;
  if (log_.has_room())
    log_.firings.push_back({node, firing.job->age(), thread, ready_ns, start_ns, end_ns});
}

void Tracer::AddRequest(uint64_t request, int64_t opened_ns, int64_t started_ns,
                        const absl::Status& outcome) {
  const int64_t end_ns = NowNs();
  std::lock_guard lock(log_.mutex);
  if (log_.has_room())
    log_.requests.push_back({request, opened_ns, started_ns, end_ns, outcome.code()});
}

}  // namespace troupe
