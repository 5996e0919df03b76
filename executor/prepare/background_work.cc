#include "executor/prepare/background_work.h"

#include <chrono>
#include <climits>
#include <thread>

#include "actor/base/clock.h"
#include "actor/base/interrupt_check.h"
#include "executor/scope/request_scope.h"
#include "graph/base/guarded.h"

namespace troupe {
namespace {

constexpr int64_t kSliceLength = 2 * actor::kMillisecond;
// So background work takes at most a fifth of one thread from requests that want it.
constexpr int kRestPerWork = 4;

class Slice final : public RequestScope, public actor::Activation, private actor::Actor {
 public:
  Slice(Resources& resources, const RunOptions& options, BackgroundWork::Step step)
      : RequestScope(resources, options, {.priority = INT_MAX, .arrival_ns = actor::NowNs()}),
        Activation{.actor = this, .job = this},
        step_(step) {}

  absl::StatusOr<bool> more;
  int64_t length_ns = 0;
  bool has_begun = false;

 private:
  void Fire(actor::Activation& activation, actor::Worker& worker) const override {
    auto& slice = static_cast<Slice&>(activation);
    const int64_t start_ns = actor::NowNs();
    slice.has_begun = true;
    slice.more = true;
    while (!stopped() && slice.more.value_or(false) && slice.length_ns < kSliceLength) {
      slice.more = Guarded([&] { return step_(worker); });
      slice.length_ns = actor::NowNs() - start_ns;
    }
    actor::Pool::Finish(slice);
  }

  const BackgroundWork::Step step_;
};

}  // namespace

absl::Status BackgroundWork::Do(Step step) const {
  const RunOptions options;
  while (AdmissionControl::Hold hold = admission_.TryHold()) {
    Slice slice(resources_, options, step);
    // A slice is stopped only while it waits, since a stop would cut its loops short.
    const auto on_interrupt = [&] {
      if (!slice.has_begun) slice.Stop(Interrupted());
    };
    resources_.pool.Run(
        slice, /*on_long_wait=*/[] {}, on_interrupt);
    const bool rests = resources_.pool.has_waiting_work();
    hold = {};
    if (rests) {
      const actor::BlockingScope blocking;
      std::this_thread::sleep_for(std::chrono::nanoseconds(kRestPerWork * slice.length_ns));
    }
    if (!slice.more.value_or(false)) return slice.more.status();
    if (actor::InterruptCheck::IsInterrupted()) return Interrupted();
  }
  return EngineIsGone();
}

}  // namespace troupe
