// Measuring memory, and judging whether it is level.
#ifndef TROUPE_TEST_SOAK_FOOTPRINT_H_
#define TROUPE_TEST_SOAK_FOOTPRINT_H_

#include <cstdint>
#include <string>

#include "absl/types/span.h"
#include "troupe/engine.h"

namespace troupe::soak {

// In bytes.
struct Footprint {
  static Footprint Of(const Engine& engine);

  std::string Describe() const;

  int64_t held;      // By the engine's allocator.
  int64_t heap;      // In use from malloc, where leaked bookkeeping shows to the byte.
  int64_t resident;  // Without what malloc can give back.
};

// A sanitizer has a heap of its own, holds freed memory back, and looks for leaks itself.
#if defined(TROUPE_SANITIZED)
inline constexpr bool kCanJudgeProcess = false;
#else
inline constexpr bool kCanJudgeProcess = true;
#endif

// Each thread's cache of freed blocks counts as in use, and can be turned off only as a process
// starts. So unless that was done, this starts the program again.
void TurnOffMallocCaches(char** argv);

// Well above how far the heap of a trimmed engine wanders, with the sizes of tables and the threads
// that have started. Any leak shows once it adds up to more, whatever the length of the run.
inline constexpr int64_t kHeapSlack = 256 << 10;

// Both were taken at rest, after Trim.
void CheckNoLeak(const Footprint& early, const Footprint& late);

// All were taken at rest, with no Trim between them, so caches and pools must have stopped growing.
void CheckLevel(absl::Span<const Footprint> early, absl::Span<const Footprint> late);

}  // namespace troupe::soak

#endif  // TROUPE_TEST_SOAK_FOOTPRINT_H_
