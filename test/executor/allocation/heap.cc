#include "test/executor/allocation/heap.h"

#include <algorithm>
#include <cstdlib>
#include <new>

namespace troupe::test::heap {
namespace {

void Note(size_t bytes) {
  ++allocations;
  largest_unaligned = std::max(largest_unaligned, bytes);
}

}  // namespace
}  // namespace troupe::test::heap

void* operator new(size_t bytes) {
  troupe::test::heap::Note(bytes);
  void* const memory = troupe::test::heap::failing_new-- == 0 ? nullptr : std::malloc(bytes);
  return memory != nullptr ? memory : throw std::bad_alloc();
}
void* operator new(size_t bytes, const std::nothrow_t&) noexcept { return std::malloc(bytes); }
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t) noexcept { std::free(memory); }

// Sanitizers have a malloc of their own.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
// NOLINTBEGIN(bugprone-reserved-identifier): glibc's names for its own allocator.
extern "C" {
void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_memalign(size_t, size_t);

void* malloc(size_t bytes) noexcept {
  troupe::test::heap::Note(bytes);
  return __libc_malloc(bytes);
}
void* calloc(size_t count, size_t bytes) noexcept {
  troupe::test::heap::Note(count * bytes);
  return __libc_calloc(count, bytes);
}
void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  ++troupe::test::heap::allocations;
  return __libc_memalign(alignment, bytes);
}
}
// NOLINTEND(bugprone-reserved-identifier)
#endif
