#include "executor/memory/allocator.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <string>
#include <utility>

#include "graph/base/size_limits.h"
#include "graph/base/status.h"
#include "graph/base/tensor_access.h"

namespace troupe {
namespace {

// Larger blocks come straight from the system, so that freeing one really returns it.
constexpr size_t kMappedBytes = size_t{256} << 10;
constexpr size_t kHugePageBytes = size_t{2} << 20;
// Far above any real need, and far below where rounding up could overflow.
constexpr size_t kMaxBlockBytes = size_t{1} << 40;

size_t RoundUpTo(size_t bytes, size_t multiple) {
  return (bytes + multiple - 1) / multiple * multiple;
}

// Pooled blocks come in four sizes to each power of two, so at most a fifth is wasted.
size_t PooledSize(size_t bytes) {
  return RoundUpTo(bytes, std::max<size_t>(std::bit_floor(bytes) / 4, 64));
}
size_t SizeClass(size_t pooled_size) {
  const int octave = std::bit_width(pooled_size) - 1;
  return 4 * octave + (pooled_size >> (octave - 2) & 3);
}

void* FromSystem(size_t bytes) {
  if (bytes < kMappedBytes) return std::aligned_alloc(64, bytes);
  void* const block =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) return nullptr;
  if (bytes >= kHugePageBytes) madvise(block, bytes, MADV_HUGEPAGE);  // Only a hint.
  return block;
}

void ToSystem(void* block, size_t bytes) {
  if (bytes < kMappedBytes) {
    std::free(block);
  } else {
    munmap(block, bytes);
  }
}

// `buffer` with empty strings in it, which are destroyed before it is given back.
Allocator::Buffer WithStrings(Allocator::Buffer buffer, int64_t count) {
  std::byte* const bytes = buffer.get();
  auto* const strings = reinterpret_cast<std::string*>(bytes);
  std::uninitialized_default_construct_n(strings, count);
  return {bytes, [=, kept = std::move(buffer)](std::byte*) { std::destroy_n(strings, count); }};
}

absl::Status OutOfMemory(size_t bytes) {
  return absl::ResourceExhaustedError(Cat("out of memory for ", bytes, " bytes"));
}

}  // namespace

// Has shared_ptr put its control block in a block's header, and recycles the block when that is
// freed.
template <class T>
class Allocator::InHeader {
 public:
  using value_type = T;

  InHeader(Allocator* owner, size_t block_bytes, bool pooled, void* block)
      : owner_(owner), block_(block), block_bytes_(block_bytes), pooled_(pooled) {}
  template <class U>
  InHeader(const InHeader<U>& other)
      : InHeader(other.owner_, other.block_bytes_, other.pooled_, other.block_) {}

  T* allocate(size_t) {
    static_assert(sizeof(T) <= kHeaderBytes);
    return static_cast<T*>(block_);
  }
  void deallocate(T*, size_t) { owner_->Recycle(block_, block_bytes_, pooled_); }

 private:
  template <class>
  friend class InHeader;

  Allocator* owner_;
  void* block_;
  size_t block_bytes_ : 63;
  bool pooled_ : 1;
};

absl::StatusOr<Allocator::Buffer> Allocator::Allocate(size_t bytes) {
  return bytes > kMaxBlockBytes ? OutOfMemory(bytes)
                                : Obtain(PooledSize(kHeaderBytes + bytes), true);
}

absl::StatusOr<Allocator::Buffer> Allocator::AllocateLasting(size_t bytes) {
  return bytes > kMaxBlockBytes ? OutOfMemory(bytes)
                                : Obtain(RoundUpTo(kHeaderBytes + bytes, 64), false);
}

absl::StatusOr<Tensor> Allocator::AllocateTensor(DType dtype, Shape shape) {
  if (SizeOf(dtype) == 0) return Invalid("a tensor needs a dtype");
  TROUPE_RETURN_IF_ERROR(CheckedSize(dtype, shape).status());
  Tensor tensor = Tensor::Wrap(dtype, std::move(shape), nullptr);
  TROUPE_RETURN_IF_ERROR(Fill(tensor));
  return tensor;
}

absl::Status Allocator::Fill(Tensor& blank) {
  TROUPE_ASSIGN_OR_RETURN(Buffer buffer, Allocate(blank.size_bytes()));
  if (blank.dtype() == DType::kString) buffer = WithStrings(std::move(buffer), blank.size());
  TensorAccess::Own(blank, std::move(buffer));
  return absl::OkStatus();
}

absl::StatusOr<Tensor> Allocator::Copy(const Tensor& tensor) {
  TROUPE_ASSIGN_OR_RETURN(Tensor copy, AllocateTensor(tensor.dtype(), tensor.shape()));
  CopyElements(tensor, copy);
  return copy;
}

void Allocator::Trim() {
  Lock lock(mutex_);
  ShrinkPool(0, lock);
}

void Allocator::Close() {
  Lock lock(mutex_);
  max_pooled_bytes_ = 0;
  ShrinkPool(0, lock);
}

absl::StatusOr<Allocator::Buffer> Allocator::Obtain(size_t block_bytes, bool pooled) {
  if (failure_is_pending() && failure_countdown_.fetch_sub(1) == 0) return OutOfMemory(block_bytes);
  void* block = pooled ? TakeFromPool(block_bytes) : nullptr;
  if (block == nullptr) {
    if ((block = FromSystem(block_bytes)) == nullptr) return OutOfMemory(block_bytes);
    bytes_held_.fetch_add(static_cast<int64_t>(block_bytes), std::memory_order_relaxed);
    const Lock lock(mutex_);
    CountBuffer();
  }
  return Buffer(
      static_cast<std::byte*>(block) + kHeaderBytes, [](std::byte*) {},
      InHeader<std::byte>(this, block_bytes, pooled, block));
}

// The block that came back last is the likeliest to be in cache.
void* Allocator::TakeFromPool(size_t block_bytes) {
  const Lock lock(mutex_);
  Pooled* const block = by_size_[SizeClass(block_bytes)].back();
  if (block == nullptr) return nullptr;
  Unlink(*block);
  CountBuffer();
  return block;
}

void Allocator::Recycle(void* block, size_t block_bytes, bool pooled) {
  const auto bytes = static_cast<int64_t>(block_bytes);
  std::shared_ptr<Allocator> last_reference;  // Dropped after the mutex.
  Lock lock(mutex_);
  if (pooled && bytes <= max_pooled_bytes_) {
    Pooled& entry = *new (block) Pooled{block_bytes};
    by_size_[SizeClass(block_bytes)].PushBack(entry);
    by_age_.PushBack(entry);
    pooled_bytes_ += bytes;
    ShrinkPool(max_pooled_bytes_, lock);
  } else {
    Free(block, block_bytes, lock);
  }
  if (--buffers_ == 0) last_reference = std::move(self_);
}

void Allocator::ShrinkPool(int64_t limit, Lock& lock) {
  while (pooled_bytes_ > limit) {
    Pooled& oldest = *by_age_.front();
    Unlink(oldest);
    Free(&oldest, oldest.bytes, lock);
  }
}

void Allocator::Free(void* block, size_t block_bytes, Lock& lock) {
  lock.unlock();
  ToSystem(block, block_bytes);
  bytes_held_.fetch_sub(static_cast<int64_t>(block_bytes), std::memory_order_relaxed);
  lock.lock();
}

void Allocator::CountBuffer() {
  if (buffers_++ == 0) self_ = shared_from_this();
}

void Allocator::Unlink(Pooled& block) {
  by_size_[SizeClass(block.bytes)].Remove(block);
  by_age_.Remove(block);
  pooled_bytes_ -= static_cast<int64_t>(block.bytes);
}

}  // namespace troupe
