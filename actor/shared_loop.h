#ifndef TROUPE_ACTOR_SHARED_LOOP_H_
#define TROUPE_ACTOR_SHARED_LOOP_H_

#include <atomic>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "actor/base/spin.h"
#include "actor/job.h"

namespace troupe::actor {

// A loop that idle threads may join. Each permit has one, which outlives the loops that it runs, so
// a helper can look at it without announcing itself.
//
// The range is dealt into a lane for each permit. A thread works through its own lane from the
// front, so that it meets the same data from one loop to the next, and then through others' from
// the back. A successful claim proves that the loop is still open, since its owner waits for every
// claimed item; nothing that is not atomic is read before one.
class SharedLoop {
 public:
  using Body = absl::FunctionRef<void(int64_t begin, int64_t end)>;

  struct Work {
    Job* job;
    int64_t first;
    uint32_t count;
    uint32_t lanes;  // No more than the permits, or than `count`.
    // Bounds on one claim.
    uint32_t min_items;
    uint32_t max_items;
  };

  explicit SharedLoop(int permits) : lanes_(permits) {}

  // By the permit's holder. Returns when all items are done, or skipped because the job has
  // stopped. `call_helpers` runs once the loop is open: one that came sooner might leave again.
  void Run(const Work& work, Body body, int permit, absl::FunctionRef<void()> call_helpers);
  bool is_open() const { return job_.load(std::memory_order_relaxed) != nullptr; }

  // Hints for other threads: the job of the open loop, and whether it has items to claim.
  Job* job() const { return job_.load(std::memory_order_relaxed); }
  bool HasItems() const;

  // Works until no item is left or `keep_on` says no. Before it calls the body, it stores the
  // loop's job in `current`.
  void Help(int permit, absl::FunctionRef<bool()> keep_on, Job*& current);

 private:
  struct Range {
    uint32_t begin = 0;
    uint32_t end = 0;
  };
  struct alignas(kCacheLine) Lane {
    std::atomic<uint64_t> unclaimed = 0;  // A Range.
  };

  Range Claim(uint32_t lane, bool from_front);
  // Returns the number of items that it did.
  uint32_t ClaimAndRun(int permit, absl::FunctionRef<bool()> keep_on, Job*& current);

  // One line, which helpers poll, and the owner writes to open and close.
  alignas(kCacheLine) std::atomic<Job*> job_ = nullptr;
  std::atomic<uint32_t> lanes_used_ = 1;
  std::atomic<uint32_t> min_items_ = 1;
  std::atomic<uint32_t> max_items_ = 1;
  int64_t first_ = 0;
  const Body* body_ = nullptr;
  std::vector<Lane> lanes_;

  // Never reset, so that only helpers write its line.
  alignas(kCacheLine) std::atomic<uint32_t> done_by_helpers_ = 0;
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_SHARED_LOOP_H_
