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

  InHeader(Allocator* owner, void* block, size_t block_bytes, int shard)
      : owner_(owner), block_(block), block_bytes_(block_bytes), shard_(shard) {}
  template <class U>
  InHeader(const InHeader<U>& other)
      : InHeader(other.owner_, other.block_, other.block_bytes_, other.shard_) {}

  T* allocate(size_t) {
    static_assert(sizeof(T) <= kHeaderBytes);
    return static_cast<T*>(block_);
  }
  void deallocate(T*, size_t) { owner_->Recycle(block_, block_bytes_, shard_); }

 private:
  template <class>
  friend class InHeader;

  Allocator* owner_;
  void* block_;
  size_t block_bytes_ : 48;
  int shard_ : 16;
};

// Destroys a tensor's strings before their buffer is given back.
struct Allocator::StringsDeleter {
  void operator()(std::byte* bytes) {
    std::destroy_n(reinterpret_cast<std::string*>(bytes), count);
    owner->Refund(charged_bytes);
    buffer.reset();
  }

  Allocator* owner;
  Buffer buffer;
  int64_t count;
  bool is_claimed = false;
  int64_t charged_bytes = 0;
};

Allocator::Allocator(int permits, Bounds bounds)
    : max_request_bytes_(bounds.max_request_bytes),
      shards_(permits),
      max_pooled_bytes_(bounds.max_pooled_bytes),
      unclaimed_allowance_(bounds.max_pooled_bytes) {}

absl::StatusOr<Allocator::Buffer> Allocator::Allocate(size_t bytes) {
  if (bytes > kMaxBlockBytes) return OutOfMemory(bytes);
  return Obtain(FootprintOf(bytes), static_cast<int>(shards_.home()));
}

absl::StatusOr<Allocator::Buffer> Allocator::AllocateLasting(size_t bytes) {
  if (bytes > kMaxBlockBytes) return OutOfMemory(bytes);
  return Obtain(RoundUpTo(kHeaderBytes + bytes, 64), kLasting);
}

absl::StatusOr<Tensor> Allocator::AllocateTensor(DType dtype, Shape shape, const Limits& limits) {
  TROUPE_RETURN_IF_ERROR(CheckedSize(dtype, shape, limits).status());
  if (SizeOf(dtype) == 0) return Invalid("a tensor needs a dtype");
  Tensor tensor = Tensor::Wrap(dtype, std::move(shape), nullptr);
  TROUPE_RETURN_IF_ERROR(Fill(tensor));
  return tensor;
}

absl::Status Allocator::Fill(Tensor& blank) {
  TROUPE_ASSIGN_OR_RETURN(Buffer buffer, Allocate(blank.size_bytes()));
  if (blank.dtype() == DType::kString) {
    std::byte* const bytes = buffer.get();
    std::uninitialized_default_construct_n(reinterpret_cast<std::string*>(bytes), blank.size());
    buffer = Buffer(bytes, StringsDeleter{this, std::move(buffer), blank.size()});
  }
  TensorAccess::Own(blank, std::move(buffer));
  return absl::OkStatus();
}

absl::StatusOr<Tensor> Allocator::Copy(const Tensor& tensor) {
  TROUPE_ASSIGN_OR_RETURN(Tensor copy,
                          AllocateTensor(tensor.dtype(), tensor.shape(), kHighestLimits));
  CopyElements(tensor, copy);
  TROUPE_RETURN_IF_ERROR(ChargeForStrings(copy));
  return copy;
}

absl::Status Allocator::ChargeForStrings(const Tensor& tensor) {
  if (tensor.dtype() != DType::kString) return absl::OkStatus();
  auto* const deleter = std::get_deleter<StringsDeleter>(TensorAccess::Owner(tensor));
  // A tensor that a subgraph passes on may have been charged for, or be charged for by another.
  if (deleter == nullptr || std::atomic_ref(deleter->is_claimed).exchange(true))
    return absl::OkStatus();
  const int64_t bytes = CharactersIn(tensor);
  TROUPE_RETURN_IF_ERROR(Charge(bytes));
  deleter->charged_bytes = bytes;
  return absl::OkStatus();
}

void Allocator::Trim() {
  for (Shard& shard : shards_) {
    std::unique_lock lock(shard.mutex);
    const auto blocks = std::exchange(shard.by_age, {});
    shard.by_size = {};
    shard.pooled_bytes = 0;
    unclaimed_allowance_ += shard.allowance.exchange(0);
    lock.unlock();
    blocks.ForEach([&](Pooled& block) { Free(&block, block.bytes, /*is_lasting=*/false); });
  }
}

// A block that is being pooled either sees the new bound, or is there when Trim takes the lock.
void Allocator::Close() {
  max_pooled_bytes_.store(0);
  Trim();
}

int64_t Allocator::FootprintOf(size_t bytes) {
  return static_cast<int64_t>(PooledSize(kHeaderBytes + bytes));
}

bool Allocator::HoldsMoreThan(int64_t bound, int64_t change) {
  int64_t bytes = request_bytes_.load(std::memory_order_relaxed) + change;
  for (size_t index = 0; index < shards_.size() && bytes > bound; ++index) {
    const std::lock_guard lock(shards_[index].mutex);
    bytes -= shards_[index].pooled_bytes;
  }
  return bytes > bound;
}

absl::StatusOr<Allocator::Buffer> Allocator::Obtain(size_t block_bytes, int shard) {
  if (failure_is_pending() && failure_countdown_.fetch_sub(1) == 0) return OutOfMemory(block_bytes);
  void* block = shard != kLasting ? TakeFromPool(block_bytes, shard) : nullptr;
  if (block == nullptr) {
    TROUPE_ASSIGN_OR_RETURN(block, TakeFromSystem(block_bytes, shard == kLasting));
  }
  return Buffer(
      static_cast<std::byte*>(block) + kHeaderBytes, [](std::byte*) {},
      InHeader<std::byte>(this, block, block_bytes, shard));
}

// A large block is worth fetching from another shard: a new one would cost a fault for each page.
void* Allocator::TakeFromPool(size_t block_bytes, int shard) {
  const size_t shards = block_bytes < kMappedBytes ? 1 : shards_.size();
  for (size_t step = 0; step < shards; ++step) {
    Shard& source = shards_[shard ^ step];
    const std::lock_guard lock(source.mutex);
    // The block that came back last is the likeliest to be in cache.
    Pooled* const block = source.by_size[SizeClass(block_bytes)].back();
    if (block == nullptr) continue;
    source.Unlink(*block);
    if (step > 0) {  // It will come back to another shard.
      source.allowance -= static_cast<int64_t>(block_bytes);
      unclaimed_allowance_ += static_cast<int64_t>(block_bytes);
    }
    return block;
  }
  return nullptr;
}

absl::StatusOr<void*> Allocator::TakeFromSystem(size_t block_bytes, bool is_lasting) {
  const auto bytes = static_cast<int64_t>(block_bytes);
  if (!is_lasting) TROUPE_RETURN_IF_ERROR(Charge(bytes));
  void* const block = FromSystem(block_bytes);
  if (block == nullptr) {
    if (!is_lasting) Refund(bytes);
    return OutOfMemory(block_bytes);
  }
  if (is_lasting) bytes_held_.fetch_add(bytes, std::memory_order_relaxed);
  const std::lock_guard lock(mutex_);
  if (blocks_++ == 0) self_ = shared_from_this();
  return block;
}

// In a child of fork the locks may never come free, so the block is left where it is.
void Allocator::Recycle(void* block, size_t block_bytes, int shard) {
  if (fork_marker_.is_inherited()) return;
  while (shard != kLasting && std::cmp_less_equal(block_bytes, max_pooled_bytes_.load())) {
    if (TryToPool(block, block_bytes, shards_[shard])) return;
    if (!ShrinkPool()) break;
  }
  Free(block, block_bytes, shard == kLasting);
}

bool Allocator::TryToPool(void* block, size_t block_bytes, Shard& shard) {
  const auto bytes = static_cast<int64_t>(block_bytes);
  const std::lock_guard lock(shard.mutex);
  if (bytes > max_pooled_bytes_.load(std::memory_order_relaxed)) return false;
  if (const int64_t lacking = shard.pooled_bytes + bytes - shard.allowance.load(); lacking > 0) {
    int64_t unclaimed = unclaimed_allowance_.load();
    do {
      if (unclaimed < lacking) return false;
    } while (!unclaimed_allowance_.compare_exchange_weak(unclaimed, unclaimed - lacking));
    shard.allowance += lacking;
  }
  Pooled& entry = *new (block) Pooled{block_bytes};
  shard.by_size[SizeClass(block_bytes)].PushBack(entry);
  shard.by_age.PushBack(entry);
  shard.pooled_bytes += bytes;
  return true;
}

// First what the shard is not using, and then its oldest block.
bool Allocator::ShrinkPool() {
  Shard& shard = *std::ranges::max_element(shards_, {},
                                           [](const Shard& each) { return each.allowance.load(); });
  if (shard.allowance == 0) return false;
  std::unique_lock lock(shard.mutex);
  Pooled* const oldest = shard.allowance == shard.pooled_bytes ? shard.by_age.front() : nullptr;
  if (oldest != nullptr) shard.Unlink(*oldest);
  unclaimed_allowance_ += shard.allowance.exchange(shard.pooled_bytes) - shard.pooled_bytes;
  lock.unlock();
  if (oldest != nullptr) Free(oldest, oldest->bytes, /*is_lasting=*/false);
  return true;
}

void Allocator::Free(void* block, size_t block_bytes, bool is_lasting) {
  ToSystem(block, block_bytes);
  if (is_lasting) {
    bytes_held_.fetch_sub(static_cast<int64_t>(block_bytes), std::memory_order_relaxed);
  } else {
    Refund(static_cast<int64_t>(block_bytes));
  }
  std::shared_ptr<Allocator> last_reference;  // Dropped after the mutex.
  const std::lock_guard lock(mutex_);
  if (--blocks_ == 0) last_reference = std::move(self_);
}

// Pooled blocks count too, and are given up first.
absl::Status Allocator::Charge(int64_t bytes) {
  for (int64_t held = request_bytes_.load(); true; held = request_bytes_.load()) {
    if (bytes <= max_request_bytes_ - held) {
      if (request_bytes_.compare_exchange_weak(held, held + bytes)) break;
    } else if (bytes > max_request_bytes_ || !ShrinkPool()) {
      return absl::ResourceExhaustedError(
          Cat("out of memory for ", bytes, " bytes: requests and their outputs hold ", held,
              " of the engine's ", max_request_bytes_, " (max_request_bytes)"));
    }
  }
  bytes_held_.fetch_add(bytes, std::memory_order_relaxed);
  return absl::OkStatus();
}

void Allocator::Refund(int64_t bytes) {
  request_bytes_.fetch_sub(bytes);
  bytes_held_.fetch_sub(bytes, std::memory_order_relaxed);
}

void Allocator::Shard::Unlink(Pooled& block) {
  by_size[SizeClass(block.bytes)].Remove(block);
  by_age.Remove(block);
  pooled_bytes -= static_cast<int64_t>(block.bytes);
}

}  // namespace troupe
