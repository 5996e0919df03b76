#include "executor/memory/thread_scratch.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "graph/base/status.h"

namespace troupe {

absl::Status ThreadScratch::With(int permit, size_t bytes,
                                 absl::FunctionRef<void(std::byte*)> use) {
  // Pages that are never touched cost nothing, so start large enough to seldom grow.
  constexpr size_t kLeastBytes = size_t{512} << 10;
  // What a permit keeps is outside the pool's bound.
  constexpr size_t kMostBytes = size_t{8} << 20;
  if (bytes > kMostBytes) {
    TROUPE_ASSIGN_OR_RETURN(const Allocator::Buffer pooled, allocator_.Allocate(bytes));
    use(pooled.get());
    return absl::OkStatus();
  }
  Share temporary;
  // The permit's own memory may be in use by Trim, by a loop around this one, or by a thread that
  // has blocked and given the permit up.
  Share& share = shares_[permit].in_use.exchange(true, std::memory_order_acquire) ? temporary
                                                                                  : shares_[permit];
  const absl::Cleanup release = [&] { share.in_use.store(false, std::memory_order_release); };
  if (!share.buffer || share.bytes < bytes) {
    TROUPE_ASSIGN_OR_RETURN(share.buffer, allocator_.AllocateLasting(std::max(bytes, kLeastBytes)));
    share.bytes = std::max(bytes, kLeastBytes);
  }
  use(share.buffer.get());
  return absl::OkStatus();
}

void ThreadScratch::Trim() {
  for (Share& share : shares_) {
    if (share.in_use.exchange(true, std::memory_order_acquire)) continue;
    share.buffer.reset();
    share.in_use.store(false, std::memory_order_release);
  }
}

}  // namespace troupe
