#ifndef TROUPE_EXECUTOR_MEMORY_ALLOCATOR_H_
#define TROUPE_EXECUTOR_MEMORY_ALLOCATOR_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>

#include "absl/status/statusor.h"
#include "actor/base/fork.h"
#include "actor/base/intrusive_list.h"
#include "actor/base/sharded.h"
#include "actor/base/spin.h"
#include "troupe/limits.h"
#include "troupe/tensor.h"

namespace troupe {

// An engine's memory: tensors, arenas, scratch, weights and contexts. Any thread may use it.
//
// Freed blocks wait for reuse in a pool, which has a shard for each permit. A block goes back to
// the shard that it came from, so a thread gets the memory that is still in its core's cache, and
// in its NUMA node.
//
// It must be held by a shared_ptr. Its blocks keep it alive, pooled ones too, so its owner must
// call Close.
class Allocator : public std::enable_shared_from_this<Allocator> {
 public:
  // 64-byte aligned and not initialised. Its reference count lives in the same block, so a pooled
  // buffer costs no call to malloc.
  using Buffer = std::shared_ptr<std::byte>;

  struct Bounds {
    int64_t max_pooled_bytes;
    // The budget for all but lasting memory.
    int64_t max_request_bytes = INT64_MAX;
  };

  Allocator(int permits, Bounds bounds);

  // For what requests hold. It counts against the budget, and goes to the pool when it is dropped.
  absl::StatusOr<Buffer> Allocate(size_t bytes);
  // For weights, contexts and the like: not rounded up, and never pooled.
  absl::StatusOr<Buffer> AllocateLasting(size_t bytes);

  absl::StatusOr<Tensor> AllocateTensor(DType dtype, Shape shape, const Limits& limits);
  // Gives elements to a tensor that has only a dtype and a shape.
  absl::Status Fill(Tensor& blank);
  absl::StatusOr<Tensor> Copy(const Tensor& tensor);
  // The characters of strings are on the heap. Once a tensor from Fill has been written, this
  // counts them against the budget for as long as the tensor lives. It does nothing to other
  // tensors.
  absl::Status ChargeForStrings(const Tensor& tensor);

  // Returns the pool to the system.
  void Trim();
  // The same, and from now on nothing is pooled.
  void Close();

  int64_t bytes_held() const { return bytes_held_.load(std::memory_order_relaxed); }
  // What Allocate takes of the budget.
  static int64_t FootprintOf(size_t bytes);
  // Whether requests would hold more than the budget with `change` more bytes, or fewer.
  bool WouldRunOut(int64_t change) { return HoldsMoreThan(max_request_bytes_, change); }
  // The same for half of the budget.
  bool IsUnderPressure(int64_t change = 0) { return HoldsMoreThan(max_request_bytes_ / 2, change); }

  // For tests: of the allocations from now on, counted from 0, this one fails. Negative means none.
  void FailAllocation(int64_t index) { failure_countdown_.store(index); }
  bool failure_is_pending() const { return failure_countdown_.load() >= 0; }

 private:
  // What a block starts with while it is in the pool.
  struct Pooled {
    size_t bytes;
    actor::ListLinks<Pooled> by_size;
    actor::ListLinks<Pooled> by_age;
  };
  static constexpr size_t kHeaderBytes = 64;
  static constexpr size_t kSizeClasses = 4 * 42;
  static constexpr int kLasting = -1;  // In place of a shard's index.

  struct Shard {
    void Unlink(Pooled& block);

    actor::SpinThenBlockMutex mutex;
    int64_t pooled_bytes = 0;
    // Its part of the pool's bound. It stays when a block is taken, ready for that block's return.
    std::atomic<int64_t> allowance = 0;
    actor::IntrusiveList<Pooled, &Pooled::by_age> by_age;
    std::array<actor::IntrusiveList<Pooled, &Pooled::by_size>, kSizeClasses> by_size;
  };
  template <class T>
  class InHeader;
  struct StringsDeleter;

  bool HoldsMoreThan(int64_t bound, int64_t change);
  absl::StatusOr<Buffer> Obtain(size_t block_bytes, int shard);
  void* TakeFromPool(size_t block_bytes, int shard);
  absl::StatusOr<void*> TakeFromSystem(size_t block_bytes, bool is_lasting);
  void Recycle(void* block, size_t block_bytes, int shard);
  bool TryToPool(void* block, size_t block_bytes, Shard& shard);
  // Takes some allowance from the shard that has the most. False if none has any.
  bool ShrinkPool();
  void Free(void* block, size_t block_bytes, bool is_lasting);

  absl::Status Charge(int64_t bytes);
  void Refund(int64_t bytes);

  const int64_t max_request_bytes_;
  const actor::ForkMarker fork_marker_;
  actor::Sharded<Shard> shards_;
  std::atomic<int64_t> max_pooled_bytes_;
  std::atomic<int64_t> failure_countdown_ = -1;

  // All threads share these, so they have their own cache line. Reusing a block within its shard
  // changes none of them.
  alignas(actor::kCacheLine) std::atomic<int64_t> bytes_held_ = 0;
  std::atomic<int64_t> request_bytes_ = 0;    // In use or pooled.
  std::atomic<int64_t> unclaimed_allowance_;  // The part of the pool's bound that no shard has.
  std::mutex mutex_;                          // Guards the next two.
  int64_t blocks_ = 0;
  std::shared_ptr<Allocator> self_;  // One reference for all blocks.
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_MEMORY_ALLOCATOR_H_
