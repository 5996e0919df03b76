#ifndef TROUPE_EXECUTOR_SCOPE_PATIENCE_H_
#define TROUPE_EXECUTOR_SCOPE_PATIENCE_H_

#include <cstdint>

#include "actor/base/clock.h"

namespace troupe {

// What a caller does when an executor, its engine or a stream is full.
struct Patience {
  bool waits = false;
  int64_t until_ns = actor::kNever;
  // When that time comes it goes in regardless, rather than expire.
  bool then_overfills = false;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_SCOPE_PATIENCE_H_
