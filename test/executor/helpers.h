// Small graphs and tools for tests of the engine, on the public API alone.
#ifndef TROUPE_TEST_EXECUTOR_HELPERS_H_
#define TROUPE_TEST_EXECUTOR_HELPERS_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "test/support/tensors.h"
#include "test/support/threads.h"
#include "troupe/builder.h"
#include "troupe/engine.h"

namespace troupe::test {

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

inline Graph Increment() {
  return OneStage({}, [](int x) { return x + 1; });
}

// Keeps one of an engine's threads busy for as long as it lives.
class Blocker {
 public:
  explicit Blocker(Engine& engine) {
    const auto block = [this](int) {
      entered_ = true;
      const bool was_released = Eventually([&] { return released_.load(); });
      entered_ = false;
      return was_released;
    };
    request_ = Must(engine.Prepare(OneStage({}, block))).Submit({0}, nullptr);
    REQUIRE(Eventually([&] { return entered_.load(); }));
  }
  ~Blocker() {
    released_ = true;
    request_.Wait();
  }

  bool is_blocking() const { return entered_; }

 private:
  std::atomic<bool> entered_ = false;
  std::atomic<bool> released_ = false;
  Request request_;
};

// An asynchronous stage whose promises the test keeps.
class Device {
 public:
  Graph MakeGraph(int limit = 0) {
    return OneStage({.name = "device", .max_concurrency = limit},
                    [this](int, Promise<int> promise) {
                      std::lock_guard lock(mutex_);
                      promises_.push_back(std::move(promise));
                    });
  }
  size_t pending() {
    std::lock_guard lock(mutex_);
    return promises_.size();
  }
  Promise<int> Take() {
    Eventually([&] { return pending() > 0; });
    std::lock_guard lock(mutex_);
    Promise<int> promise = std::move(promises_.at(0));
    promises_.pop_front();
    return promise;
  }

 private:
  std::mutex mutex_;
  std::deque<Promise<int>> promises_;
};

}  // namespace troupe::test

#endif  // TROUPE_TEST_EXECUTOR_HELPERS_H_
