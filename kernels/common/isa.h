#ifndef TROUPE_KERNELS_COMMON_ISA_H_
#define TROUPE_KERNELS_COMMON_ISA_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace troupe {

// An instruction set that the SIMD kernels were compiled for.
struct Isa {
  std::string_view name() const;

  int64_t highway_target;
  // x86's dot products of bytes, on vectors of the target's width. Only a few kernels use them, so
  // they are no target of their own.
  bool has_vnni = false;
};

// Those that this CPU has, best first.
std::vector<Isa> SupportedIsas();

// The best of them, up to the one that the environment variable TROUPE_MAX_ISA names.
absl::StatusOr<Isa> ChooseIsa();

}  // namespace troupe

#endif  // TROUPE_KERNELS_COMMON_ISA_H_
