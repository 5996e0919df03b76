// The public ways to start a flow and to reach one that runs.
#include <memory>
#include <utility>

#include "executor/flow/flow_core.h"
#include "graph/base/guarded.h"
#include "troupe/flow_handle.h"
#include "troupe/internal/flow_core.h"

namespace troupe {

using flow_internal::FlowCore;

FlowHandle flow_internal::Outlet::Start(Engine& engine, FlowOptions options) const {
  return FlowCore::Start(*this, EngineAccess::Core(engine), std::move(options));
}

absl::Status flow_internal::Outlet::Run(Engine& engine, FlowOptions options) const {
  return FlowCore::Run(*this, EngineAccess::Core(engine), std::move(options));
}

void FlowHandle::Cancel() const {
  if (const std::shared_ptr<FlowCore> flow = flow_) flow->Cancel();
}

void FlowHandle::Drain() const {
  if (const std::shared_ptr<FlowCore> flow = flow_) flow->Drain();
}

absl::Status FlowHandle::Wait() const {
  const std::shared_ptr<FlowCore> flow = flow_;
  if (!flow) return refusal_;
  if (flow->WaitFor(absl::InfiniteDuration())) return flow->outcome();
  return Guarded([] {
    return absl::FailedPreconditionError(
        "deadlock: the flow waits for the thread that waits for it");
  });
}

bool FlowHandle::WaitFor(absl::Duration timeout) const {
  const std::shared_ptr<FlowCore> flow = flow_;
  return !flow || flow->WaitFor(timeout);
}

bool FlowHandle::done() const { return !flow_ || flow_->done(); }

absl::Status FlowHandle::status() const { return flow_ ? flow_->outcome() : refusal_; }

FlowMetrics FlowHandle::metrics() const { return flow_ ? flow_->metrics() : FlowMetrics(); }

bool FlowHandle::Suspend(std::coroutine_handle<> coroutine) const {
  const std::shared_ptr<FlowCore> flow = flow_;  // The coroutine may destroy this handle.
  return flow && flow->Suspend(coroutine);
}

}  // namespace troupe
