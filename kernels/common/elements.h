// Copying, clearing and converting the elements of tensors of any dtype.
#ifndef TROUPE_KERNELS_COMMON_ELEMENTS_H_
#define TROUPE_KERNELS_COMMON_ELEMENTS_H_

#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "absl/types/span.h"
#include "troupe/tensor.h"

namespace troupe {

// Copies `count` elements, `step` apart in `from`, to consecutive elements of `to`. They may be
// strings.
void CopyElements(const Tensor& from, int64_t from_index, Tensor& to, int64_t to_index,
                  int64_t count, int64_t step = 1);

// Sets `count` elements to zero, or to the empty string.
void ClearElements(Tensor& to, int64_t index, int64_t count);

// Moves `index` to the next one within `shape`, in row-major order. False once it wraps around.
bool StepThrough(absl::Span<const int64_t> shape, absl::Span<int64_t> index);

// Converts one element by the rules of Cast.
template <class To, class From>
To Converted(From x) {
  if constexpr (std::is_same_v<To, bool>) {
    return x != 0;
  } else if constexpr (std::integral<To> && std::floating_point<From>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(x)) return 0;
    if (x <= static_cast<From>(Limits::min())) return Limits::min();
    return x >= static_cast<From>(Limits::max()) ? Limits::max() : static_cast<To>(x);
  } else {
    return static_cast<To>(x);
  }
}

}  // namespace troupe

#endif  // TROUPE_KERNELS_COMMON_ELEMENTS_H_
