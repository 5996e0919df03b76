#include <algorithm>
#include <atomic>

#include "actor/gate.h"
#include "actor/scheduler.h"
#include "oneapi/tbb/global_control.h"
#include "oneapi/tbb/task_arena.h"

namespace troupe::actor {
namespace {

// Asking oneTBB for more makes it print a warning.
int TbbWorkersAllowed() {
  return static_cast<int>(
             tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism)) -
         1;
}

class TbbScheduler final : public Scheduler {
 public:
  explicit TbbScheduler(int threads)
      : workers_(std::min(threads, TbbWorkersAllowed())),
        arena_(std::max(workers_, 1), /*reserved_for_masters=*/0),
        // A task that is leaving still counts as in the arena, so the shortfall can briefly be any.
        shortfall_(MakeThreadScheduler(threads)) {}

  void Launch(Task task) override {
    if (in_arena_.fetch_add(1, std::memory_order_relaxed) >= workers_) {
      in_arena_.fetch_sub(1, std::memory_order_relaxed);
      return shortfall_->Launch(task);
    }
    arena_.enqueue([this, gate = gate_, task] {
      gate->Pass([&] {
        task();
        in_arena_.fetch_sub(1, std::memory_order_relaxed);
      });
    });
  }

  void Stop() override {
    gate_->Close();
    shortfall_->Stop();
  }

 private:
  const int workers_;
  tbb::task_arena arena_;  // Starts nothing until the first task.
  std::unique_ptr<Scheduler> shortfall_;
  std::shared_ptr<Gate> gate_ = std::make_shared<Gate>();
  std::atomic<int> in_arena_ = 0;
};

}  // namespace

std::unique_ptr<Scheduler> MakeTbbScheduler(int threads) {
  return std::make_unique<TbbScheduler>(threads);
}

}  // namespace troupe::actor
