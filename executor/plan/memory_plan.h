#ifndef TROUPE_EXECUTOR_PLAN_MEMORY_PLAN_H_
#define TROUPE_EXECUTOR_PLAN_MEMORY_PLAN_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"

namespace troupe {

// Bytes of the arena that some steps use. Steps are numbered in dependency order.
struct Block {
  size_t bytes = 0;
  // In ascending order. The first writes it, and all others depend on that one.
  absl::InlinedVector<uint32_t, 4> users;
  // Earlier blocks that its writer reads and is able to overwrite.
  absl::InlinedVector<uint32_t, 2> may_replace;

  size_t offset = 0;  // The result.
};

using Predecessors = absl::InlinedVector<uint32_t, 4>;

// Gives each block, which must be in the order of their writers, an offset, and returns the arena's
// size. A block takes another's bytes only if its writer depends on all the other's users, so any
// order of firing is safe. Time is linear in steps, arrows and users.
size_t PlanMemory(absl::Span<const Predecessors> steps, absl::Span<Block> blocks);

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_PLAN_MEMORY_PLAN_H_
