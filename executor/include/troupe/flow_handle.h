#ifndef TROUPE_FLOW_HANDLE_H_
#define TROUPE_FLOW_HANDLE_H_

#include <coroutine>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "troupe/metrics.h"

namespace troupe {

namespace flow_internal {
class FlowCore;
}

// A flow that has been started. Copies share it, any thread may use it, and dropping it changes
// nothing. It may outlive the engine, whose destruction cancels the flow.
//
// A flow is *done* once all its functions have returned and been destroyed, with the items that it
// still had, and its channels are closed.
class FlowHandle {
 public:
  FlowHandle() = default;  // Like one that is done.

  // These two return at once. Cancel ends the flow with kCancelled, and drops the items that are
  // under way. Drain only ends its sources: what they have given, and what its channels hold, goes
  // through, and every batch and window is flushed. A push may still succeed until its source next
  // fires, and that item goes through too.
  void Cancel() const;
  void Drain() const;

  // Returns how it ended. Any thread may wait, in a stage, step or callback too. A wait that the
  // flow itself is waiting for returns kFailedPrecondition.
  absl::Status Wait() const;
  // The same for a limited time. They return done().
  bool WaitFor(absl::Duration timeout) const;
  bool WaitUntil(absl::Time time) const { return WaitFor(time - absl::Now()); }

  bool done() const;
  // How it ended, once it is done; OK until then.
  absl::Status status() const;

  // While it runs, and afterwards. They are empty if it could not be started.
  FlowMetrics metrics() const;

  // `co_await handle` is Wait without a thread. The coroutine goes on as a callback of the engine,
  // and must not be destroyed while it waits.
  auto operator co_await() const {
    struct Awaiter {
      bool await_ready() const { return handle.done(); }
      bool await_suspend(std::coroutine_handle<> coroutine) { return handle.Suspend(coroutine); }
      absl::Status await_resume() const { return handle.status(); }

      FlowHandle handle;
    };
    return Awaiter{*this};
  }

 private:
  friend class flow_internal::FlowCore;

  explicit FlowHandle(absl::Status refusal) : refusal_(std::move(refusal)) {}
  explicit FlowHandle(std::shared_ptr<flow_internal::FlowCore> flow) : flow_(std::move(flow)) {}

  // False if it is done already.
  bool Suspend(std::coroutine_handle<> coroutine) const;

  std::shared_ptr<flow_internal::FlowCore> flow_;
  absl::Status refusal_;  // If it could not be started.
};

}  // namespace troupe

#endif  // TROUPE_FLOW_HANDLE_H_
