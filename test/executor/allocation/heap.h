// This program's own malloc and new, which count what the whole process allocates, and can fail.
#ifndef TROUPE_TEST_EXECUTOR_ALLOCATION_HEAP_H_
#define TROUPE_TEST_EXECUTOR_ALLOCATION_HEAP_H_

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace troupe::test::heap {

inline std::atomic<int64_t> allocations = 0;
// Of this thread's, other than through aligned_alloc, which is how an Allocator asks.
inline thread_local size_t largest_unaligned = 0;
// Of this thread's calls to `new`, the one that fails. Negative means none.
inline thread_local int64_t failing_new = -1;

}  // namespace troupe::test::heap

#endif  // TROUPE_TEST_EXECUTOR_ALLOCATION_HEAP_H_
