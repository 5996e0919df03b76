#include "executor/engine/engine_core.h"

#include <chrono>
#include <utility>

#include "executor/engine/executor_version.h"
#include "executor/request/request.h"
#include "executor/request/submitted_request.h"

namespace troupe {

EngineCore::EngineCore(const EngineOptions& options, int threads,
                       std::unique_ptr<actor::Scheduler> scheduler)
    : pool(threads, std::move(scheduler)),
      admission({options.max_requests, options.max_input_bytes}),
      allocator(std::make_shared<Allocator>(options.max_pooled_bytes)),
      scratch(*allocator, threads),
      weights(*allocator) {}

bool EngineCore::IsCurrent() const {
  return actor::Worker::Current(pool) != nullptr || IsInCallback(*this);
}

void EngineCore::Register(const std::shared_ptr<ExecutorCore>& executor) {
  std::lock_guard lock(mutex_);
  std::erase_if(executors_, [](const auto& known) { return known.expired(); });
  executors_.push_back(executor);
}

void EngineCore::Trim() {
  // No lock is held while an executor is, since dropping it may run users' destructors.
  for (size_t i = 0;; ++i) {
    std::unique_lock lock(mutex_);
    if (i >= executors_.size()) break;
    const std::shared_ptr<ExecutorCore> executor = executors_[i].lock();
    lock.unlock();
    if (executor) executor->program->Trim();
  }
  scratch.Trim();
  allocator->Trim();
}

void EngineCore::CancelAll() { RequestCore::CancelAll(admission); }

void EngineCore::Shutdown() {
  // The host may never get to the tasks that would drain the cancelled requests.
  while (!admission.AwaitEmpty(std::chrono::milliseconds(1))) pool.Help();
  timer.Shutdown();
  pool.Shutdown();
  allocator->Close();
  Trim();
}

}  // namespace troupe
