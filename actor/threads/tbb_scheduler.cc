#include <algorithm>
#include <chrono>
#include <exception>
#include <mutex>
#include <vector>

#include "actor/base/spin.h"
#include "actor/threads/gate.h"
#include "actor/threads/scheduler.h"
#include "actor/threads/timer.h"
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

// The host, or another engine, may keep all of oneTBB's workers for any time. A task that none has
// picked up after this long goes to a plain thread.
constexpr std::chrono::milliseconds kPatience(4);

class TbbScheduler final : public Scheduler, private Timer::Alarm {
 public:
  explicit TbbScheduler(int threads)
      : workers_(std::min(threads, TbbWorkersAllowed())),
        arena_(std::max(workers_, 1), /*reserved_for_masters=*/0),
        // A task that is leaving still counts as in the arena, so the shortfall can briefly be any.
        shortfall_(MakeThreadScheduler(threads)) {
    unclaimed_.reserve(threads);
  }

  void Launch(Task task) override {
    std::unique_lock lock(mutex_);
    if (in_arena_ >= workers_) {
      lock.unlock();
      return shortfall_->Launch(task);
    }
    Watch();
    unclaimed_.push_back(task);
    ++in_arena_;
    lock.unlock();
    try {
      arena_.enqueue([this, gate = gate_] { gate->Pass([&] { RunUnclaimed(); }); });
    } catch (const std::exception&) {  // The alarm will see to it.
    }
  }

  void Stop() override {
    gate_->Close();
    {
      std::lock_guard lock(mutex_);
      unclaimed_.clear();
    }
    timer_.Disarm(*this);
    timer_.Shutdown();
    shortfall_->Stop();
  }

 private:
  void RunUnclaimed() {
    std::unique_lock lock(mutex_);
    if (!unclaimed_.empty()) {
      const Task task = unclaimed_.back();
      unclaimed_.pop_back();
      claimed_since_arming_ = true;
      lock.unlock();
      task();
      lock.lock();
    }
    --in_arena_;
  }

  void Watch() {
    if (watching_) return;
    timer_.Arm(*this, Timer::Clock::now() + kPatience);
    watching_ = true;
    claimed_since_arming_ = false;
  }

  void Ring() override {
    std::lock_guard lock(mutex_);
    watching_ = false;
    try {
      for (; !claimed_since_arming_ && !unclaimed_.empty(); unclaimed_.pop_back())
        shortfall_->Launch(unclaimed_.back());
    } catch (const std::exception&) {  // There may be a thread next time.
    }
    if (!unclaimed_.empty()) Watch();
  }

  const int workers_;
  tbb::task_arena arena_;  // Starts nothing until the first task.
  std::unique_ptr<Scheduler> shortfall_;
  std::shared_ptr<Gate> gate_ = std::make_shared<Gate>();
  Timer timer_;

  BriefMutex mutex_;
  std::vector<Task> unclaimed_;
  int in_arena_ = 0;
  bool watching_ = false;
  bool claimed_since_arming_ = false;
};

}  // namespace

std::unique_ptr<Scheduler> MakeTbbScheduler(int threads) {
  return std::make_unique<TbbScheduler>(threads);
}

}  // namespace troupe::actor
