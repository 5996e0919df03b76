#include <algorithm>
#include <atomic>

#include "absl/cleanup/cleanup.h"
#include "actor/threads/scheduler.h"
#include "actor/threads/shutdown_latch.h"
#include "oneapi/tbb/global_control.h"
#include "oneapi/tbb/task_arena.h"

namespace troupe::actor {
namespace {

// oneTBB has one worker fewer than there are CPUs. Asking it for more makes it print a warning.
int TbbWorkersAllowed() {
  const size_t threads =
      tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism);
  return static_cast<int>(threads) - 1;
}

class TbbScheduler final : public Scheduler {
 public:
  explicit TbbScheduler(int threads)
      : Scheduler(threads),
        workers_(std::min(threads, TbbWorkersAllowed())),
        arena_(std::max(workers_, 1), /*reserved_for_masters=*/0) {}

  bool Borrow(Task task) override {
    const int earlier = tasks_in_arena_.fetch_add(1);
    absl::Cleanup undo = [this] { tasks_in_arena_.fetch_sub(1); };
    if (earlier >= workers_) return false;
    arena_.enqueue([this, latch = latch_, task] {
      latch->RunUnlessClosed([&] {
        task();
        tasks_in_arena_.fetch_sub(1);
      });
    });
    std::move(undo).Cancel();
    return true;
  }

  void Stop() override {
    latch_->Close();
    Scheduler::Stop();
  }

 private:
  const int workers_;
  tbb::task_arena arena_;  // It starts nothing until the first task.
  const std::shared_ptr<ShutdownLatch> latch_ = std::make_shared<ShutdownLatch>();
  std::atomic<int> tasks_in_arena_ = 0;  // Queued or running.
};

}  // namespace

std::unique_ptr<Scheduler> MakeTbbScheduler(int threads) {
  return std::make_unique<TbbScheduler>(threads);
}

}  // namespace troupe::actor
