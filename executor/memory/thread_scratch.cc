#include "executor/memory/thread_scratch.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "graph/base/status.h"

namespace troupe {

absl::Status PermitScratch::With(int permit, size_t bytes,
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
  Slot temporary;
  // The permit's own is in use by a trim, or by a loop around this one.
  Slot& slot =
      slots_[permit].in_use.exchange(true, std::memory_order_acquire) ? temporary : slots_[permit];
  const absl::Cleanup release = [&] { slot.in_use.store(false, std::memory_order_release); };
  if (!slot.buffer || slot.bytes < bytes) {
    TROUPE_ASSIGN_OR_RETURN(slot.buffer, allocator_.AllocateLasting(std::max(bytes, kLeastBytes)));
    slot.bytes = std::max(bytes, kLeastBytes);
  }
  use(slot.buffer.get());
  return absl::OkStatus();
}

void PermitScratch::Trim() {
  for (Slot& slot : slots_) {
    if (slot.in_use.exchange(true, std::memory_order_acquire)) continue;
    slot.buffer.reset();
    slot.in_use.store(false, std::memory_order_release);
  }
}

}  // namespace troupe
