#include <mutex>
#include <shared_mutex>
#include <utility>

#include "actor/threads/scheduler.h"
#include "actor/threads/shutdown_latch.h"

namespace troupe::actor {
namespace {

class HostScheduler final : public Scheduler {
 public:
  HostScheduler(int threads, std::function<void(std::function<void()>)> enqueue)
      : Scheduler(threads), enqueue_(std::move(enqueue)) {}

  bool Borrow(Task task) override {
    const std::shared_lock lock(mutex_);
    if (may_borrow_) enqueue_([latch = latch_, task] { latch->RunUnlessClosed(task); });
    return may_borrow_;
  }

  bool prefers_borrowing() const override { return true; }

  void StopBorrowing() override {
    const std::lock_guard lock(mutex_);
    may_borrow_ = false;
  }

  void Stop() override {
    latch_->Close();
    Scheduler::Stop();
  }

 private:
  const std::function<void(std::function<void()>)> enqueue_;
  const std::shared_ptr<ShutdownLatch> latch_ = std::make_shared<ShutdownLatch>();
  std::shared_mutex mutex_;
  bool may_borrow_ = true;
};

}  // namespace

std::unique_ptr<Scheduler> MakeHostScheduler(int threads,
                                             std::function<void(std::function<void()>)> enqueue) {
  return std::make_unique<HostScheduler>(threads, std::move(enqueue));
}

}  // namespace troupe::actor
