#include "executor/chore.h"

#include <chrono>
#include <climits>
#include <thread>
#include <utility>

#include "executor/engine_core.h"
#include "graph/status.h"

namespace troupe {
namespace {

using Clock = std::chrono::steady_clock;

// So a chore takes at most a fifth of one thread from requests that want it.
constexpr int kRestPerWork = 4;

thread_local const actor::Job* innermost_turn = nullptr;

class Turn final : public actor::Job, public actor::Activation, private actor::Actor {
 public:
  Turn(actor::Pool& pool, absl::FunctionRef<absl::Status(actor::Worker&)> work)
      : Job(pool, /*priority=*/INT_MAX, /*age=*/0),
        Activation{.actor = this, .job = this},
        work_(work) {}

  absl::Status status;
  Clock::duration length{};

 private:
  void Fire(actor::Activation& activation, actor::Worker& worker) const override {
    auto& turn = static_cast<Turn&>(activation);
    const actor::Job* const outer = std::exchange(innermost_turn, &turn);
    const Clock::time_point start = Clock::now();
    turn.status = Guarded([&] { return work_(worker); });
    turn.length = Clock::now() - start;
    innermost_turn = outer;
    pool().Finish(turn);
  }

  const absl::FunctionRef<absl::Status(actor::Worker&)> work_;
};

}  // namespace

absl::Status TakeTurn(EngineCore& engine, absl::FunctionRef<absl::Status(actor::Worker&)> work) {
  if (!engine.admission.ExpectCallback())
    return absl::UnavailableError("the engine has been destroyed");
  Turn turn(engine.pool, work);
  engine.pool.Run(turn);
  const bool rests = engine.pool.has_queued_work() && !engine.IsCurrent();
  engine.admission.CallbackReturned();
  if (rests) std::this_thread::sleep_for(kRestPerWork * turn.length);
  return turn.status;
}

bool IsTurn(const actor::Job& job) { return innermost_turn == &job; }

}  // namespace troupe
