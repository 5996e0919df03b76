#ifndef TROUPE_EXECUTOR_MEMORY_ALLOCATOR_H_
#define TROUPE_EXECUTOR_MEMORY_ALLOCATOR_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>

#include "absl/status/statusor.h"
#include "actor/base/intrusive_list.h"
#include "actor/base/spin.h"
#include "troupe/tensor.h"

namespace troupe {

// An engine's memory: tensors, arenas, scratch, weights and contexts. Any thread may use it. It
// must be held by a shared_ptr; its buffers keep it alive.
class Allocator : public std::enable_shared_from_this<Allocator> {
 public:
  // 64-byte aligned and not initialised. Its reference count lives in the same block, so a pooled
  // buffer costs no call to malloc.
  using Buffer = std::shared_ptr<std::byte>;

  explicit Allocator(int64_t max_pooled_bytes) : max_pooled_bytes_(max_pooled_bytes) {}
  ~Allocator() { Trim(); }

  // Goes back to the pool when it is dropped; the pool forgets its oldest blocks first.
  absl::StatusOr<Buffer> Allocate(size_t bytes);
  // For what lasts: not rounded up, and never pooled.
  absl::StatusOr<Buffer> AllocateLasting(size_t bytes);

  absl::StatusOr<Tensor> AllocateTensor(DType dtype, Shape shape);
  // Gives elements to a tensor that has only a dtype and a shape.
  absl::Status Fill(Tensor& blank);
  absl::StatusOr<Tensor> Copy(const Tensor& tensor);

  void Trim();
  // From now on nothing is pooled.
  void Close();

  int64_t bytes_held() const { return bytes_held_.load(std::memory_order_relaxed); }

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
  template <class T>
  class InHeader;
  using Lock = std::unique_lock<actor::BriefMutex>;

  static constexpr size_t kHeaderBytes = 64;
  static constexpr size_t kSizeClasses = 4 * 64;

  absl::StatusOr<Buffer> Obtain(size_t block_bytes, bool pooled);
  void* TakeFromPool(size_t block_bytes);
  void Recycle(void* block, size_t block_bytes, bool pooled);
  // These need the mutex. The first two let go of it while they call the system.
  void ShrinkPool(int64_t limit, Lock& lock);
  void Free(void* block, size_t block_bytes, Lock& lock);
  void CountBuffer();
  void Unlink(Pooled& block);

  std::atomic<int64_t> bytes_held_ = 0;
  std::atomic<int64_t> failure_countdown_ = -1;

  actor::BriefMutex mutex_;
  int64_t max_pooled_bytes_;
  int64_t pooled_bytes_ = 0;
  // One reference stands for all buffers, whose threads would otherwise contend for its count.
  int64_t buffers_ = 0;
  std::shared_ptr<Allocator> self_;
  std::array<actor::IntrusiveList<Pooled, &Pooled::by_size>, kSizeClasses> by_size_;
  actor::IntrusiveList<Pooled, &Pooled::by_age> by_age_;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_MEMORY_ALLOCATOR_H_
