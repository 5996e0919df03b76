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
// The range is cut into equal *partitions*, and each partition into equal *units*. A thread claims
// units from the front of the partition that its permit maps to, so that it meets the same data
// from one loop to the next, and then from the back of others.
//
// Opening a loop is one store, however many partitions there are. Each loop has a new generation,
// and a partition that still carries an older one is untouched. The owner closes the loop only when
// every unit has been claimed and done. So a successful claim proves that the loop is still open,
// and a helper reads nothing but atomics before it has made one. test/models/shared_loop.pml checks
// this protocol.
class SharedLoop {
 public:
  using Body = absl::FunctionRef<void(int64_t begin, int64_t end)>;
  static constexpr int64_t kMaxPartitions = 255;
  static constexpr int64_t kMaxUnits = 255;  // In one partition.

  struct Work {
    Job* job;
    int64_t first;
    int64_t count;
    int partitions;
    int units;      // In each partition.
    int max_claim;  // In units. It bounds the time between two looks at the job's stop flag.
    const Body* body;
  };

  explicit SharedLoop(int max_partitions) : partitions_(max_partitions) {}

  // For the permit's holder. An owner that blocks gives up the permit and keeps the loop, so the
  // next holder may find it in use.
  bool in_use() const { return in_use_.load(std::memory_order_acquire); }
  void Open(const Work& work);
  // Works until no unit is left to claim, and returns the number that it did.
  int WorkAsOwner(int permit, absl::FunctionRef<bool()> keep_on);
  // Whether the helpers have done all the units that the owner has not.
  bool IsDone() const;
  void Close();

  // For helpers: a loop as it was at some moment, and a partition of it that had units left.
  struct Offer {
    uint64_t layout = 0;
    int partition = -1;
    explicit operator bool() const { return partition >= 0; }
  };
  // Looks at the permit's own partition, and at a few that `attempt` chooses. With `only`, it
  // ignores the loops of other jobs.
  Offer FindWork(int permit, uint32_t attempt, const Job* only) const;
  // Works from the offered partition on, until `keep_on` says no or a few in a row are empty.
  // Before it calls the body, it stores the loop's job in `current`.
  void Help(Offer offer, int permit, absl::FunctionRef<bool()> keep_on, Job*& current);

 private:
  struct Word;
  struct alignas(kCacheLine) Partition {
    std::atomic<uint64_t> unclaimed = 0;  // A Word with the first unit and the end.
  };

  // These return the number of units that they did.
  int ClaimAndRun(Word layout, int partition, bool from_front, Job*& current);
  int Sweep(Offer from, int permit, int max_misses, absl::FunctionRef<bool()> keep_on,
            Job*& current);

  // One line, which helpers poll. The layout is a Word with the number of partitions, which is 0
  // between loops, and the units in each.
  alignas(kCacheLine) std::atomic<uint64_t> layout_ = 0;
  std::atomic<Job*> job_ = nullptr;
  std::atomic<int> max_claim_ = 1;
  int64_t first_ = 0;
  int64_t count_ = 0;
  const Body* body_ = nullptr;

  alignas(kCacheLine) std::vector<Partition> partitions_;

  // The owner's own line.
  alignas(kCacheLine) std::atomic<bool> in_use_ = false;
  uint64_t generation_ = 0;
  uint32_t done_when_closed_ = 0;  // What `done_by_helpers_` will then be.

  // It is never reset, so that only helpers write its line.
  alignas(kCacheLine) std::atomic<uint32_t> done_by_helpers_ = 0;
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_SHARED_LOOP_H_
