#include "executor/prepare/background_work.h"

#include <chrono>
#include <climits>
#include <thread>

#include "executor/engine/engine_core.h"
#include "executor/request/engine_job.h"
#include "graph/base/guarded.h"
#include "graph/base/status.h"

namespace troupe {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kTurnLength(2);
// So a chore takes at most a fifth of one thread from requests that want it.
constexpr int kRestPerWork = 4;

class Turn final : public EngineJob, public actor::Activation, private actor::Actor {
 public:
  Turn(actor::Pool& pool, ChoreStep step)
      : EngineJob(pool, /*priority=*/INT_MAX, /*age=*/0),
        Activation{.actor = this, .job = this},
        step_(step) {}

  absl::StatusOr<bool> more;
  Clock::duration length{};

 private:
  void Fire(actor::Activation& activation, actor::Worker& worker) const override {
    auto& turn = static_cast<Turn&>(activation);
    const Clock::time_point start = Clock::now();
    do {
      turn.more = Guarded([&] { return step_(worker); });
      turn.length = Clock::now() - start;
    } while (turn.more.value_or(false) && turn.length < kTurnLength);
    pool().Finish(turn);
  }

  const ChoreStep step_;
};

}  // namespace

absl::Status DoChore(EngineCore& engine, ChoreStep step) {
  while (engine.admission.ExpectCallback()) {
    Turn turn(engine.pool, step);
    engine.pool.Run(turn);
    const bool rests = engine.pool.has_queued_work() && !engine.IsCurrent();
    engine.admission.CallbackReturned();
    if (rests) std::this_thread::sleep_for(kRestPerWork * turn.length);
    if (!turn.more.value_or(false)) return turn.more.status();
  }
  return absl::UnavailableError("the engine has been destroyed");
}

}  // namespace troupe
