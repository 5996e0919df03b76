#include <utility>

#include "actor/threads/gate.h"
#include "actor/threads/scheduler.h"

namespace troupe::actor {
namespace {

class HostScheduler final : public Scheduler {
 public:
  explicit HostScheduler(std::function<void(std::function<void()>)> enqueue)
      : enqueue_(std::move(enqueue)) {}

  void Launch(Task task) override {
    enqueue_([gate = gate_, task] { gate->Pass(task); });
  }

  void Stop() override { gate_->Close(); }

 private:
  std::function<void(std::function<void()>)> enqueue_;
  std::shared_ptr<Gate> gate_ = std::make_shared<Gate>();
};

}  // namespace

std::unique_ptr<Scheduler> MakeHostScheduler(std::function<void(std::function<void()>)> enqueue) {
  return std::make_unique<HostScheduler>(std::move(enqueue));
}

}  // namespace troupe::actor
