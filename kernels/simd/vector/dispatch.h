#ifndef TROUPE_KERNELS_SIMD_VECTOR_DISPATCH_H_
#define TROUPE_KERNELS_SIMD_VECTOR_DISPATCH_H_

#include <cstddef>
#include <cstdint>

#include "hwy/targets.h"
#include "kernels/common/isa.h"

// Selects the version for `isa` of a function that HWY_EXPORT has listed. Unlike
// HWY_DYNAMIC_DISPATCH, it ignores Highway's process-wide choice of target, which belongs to the
// host program.
#define TROUPE_FOR_ISA(isa, function) \
  (HWY_DISPATCH_TABLE(function)[::troupe::simd::DispatchIndex(isa)])

namespace troupe::simd {

inline size_t DispatchIndex(Isa isa) {
  constexpr int64_t kCompiled = HWY_TARGETS;
  // With a single target, the table has one entry.
  if ((kCompiled & (kCompiled - 1)) == 0) return 0;
  hwy::ChosenTarget choice;
  choice.Update(isa.highway_target);
  return choice.GetIndex();
}

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_VECTOR_DISPATCH_H_
