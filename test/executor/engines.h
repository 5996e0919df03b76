// Engines under a test's control, and small helpers for tests with threads.
#ifndef TROUPE_TEST_EXECUTOR_ENGINES_H_
#define TROUPE_TEST_EXECUTOR_ENGINES_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "executor/engine/engine_core.h"
#include "graph/base/status.h"
#include "test/support/seeded_scheduler.h"
#include "test/support/tensors.h"
#include "test/support/threads.h"
#include "troupe/builder.h"
#include "troupe/engine.h"

namespace troupe::test {

// An engine with no threads, whose firings happen in an order that the seed decides.
class SeededEngine {
 public:
  explicit SeededEngine(uint64_t seed, const EngineOptions& options = {.threads = 2})
      : scheduler_(new actor::SeededScheduler(seed)),
        engine_(EngineAccess::Make(options, std::unique_ptr<actor::Scheduler>(scheduler_))) {}

  Engine* operator->() { return engine_.get(); }
  EngineCore& core() { return EngineAccess::Core(*engine_); }
  bool Step() { return scheduler_->Step(); }
  void RunUntilIdle() { scheduler_->RunUntilIdle(); }

 private:
  actor::SeededScheduler* scheduler_;  // The engine owns it.
  std::unique_ptr<Engine> engine_;
};

// An empty tensor after an error. For other threads than the test's, where Catch must not be
// called.
inline Tensor FirstOutput(const absl::StatusOr<Outputs>& result) {
  return result.ok() ? (*result)[0] : Tensor();
}

// A graph from the int "x" through one stage to the output "y".
template <class Function>
Graph OneStage(const StageOptions& options, Function function) {
  GraphBuilder b;
  const Value x = b.Input<int>("x");
  b.Output("y", b.Stage(options, std::move(function), x));
  return Must(b.Finish());
}

// The int that a run gave, or -1.
inline int IntOf(absl::StatusOr<Outputs> result) {
  return result.ok() && result->Get<int>(0) != nullptr ? *result->Get<int>(0) : -1;
}

// Keeps how a submitted request ended.
struct Ending {
  Executor::Callback callback() {
    return [this](absl::StatusOr<Outputs> given) {
      result = std::move(given);
      thread = std::this_thread::get_id();
      ++calls;
    };
  }

  absl::StatusOr<Outputs> result;
  std::thread::id thread;
  std::atomic<int> calls = 0;
};

}  // namespace troupe::test

#endif  // TROUPE_TEST_EXECUTOR_ENGINES_H_
