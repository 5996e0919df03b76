#ifndef TROUPE_EXECUTOR_MEMORY_THREAD_SCRATCH_H_
#define TROUPE_EXECUTOR_MEMORY_THREAD_SCRATCH_H_

#include <atomic>
#include <cstddef>
#include <vector>

#include "absl/functional/function_ref.h"
#include "actor/base/spin.h"
#include "executor/memory/allocator.h"

namespace troupe {

// Working memory for the chunks of kernels' loops. Each permit keeps its own, so that it stays in
// one core's cache from kernel to kernel.
class ThreadScratch {
 public:
  ThreadScratch(Allocator& allocator, int permits) : allocator_(allocator), shares_(permits) {}

  absl::Status With(int permit, size_t bytes, absl::FunctionRef<void(std::byte*)> use);
  void Trim();

 private:
  struct alignas(actor::kCacheLine) Share {
    std::atomic<bool> in_use = false;
    size_t bytes = 0;
    Allocator::Buffer buffer;
  };

  Allocator& allocator_;
  std::vector<Share> shares_;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_MEMORY_THREAD_SCRATCH_H_
