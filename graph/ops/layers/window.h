// The geometry of a window that slides over the spatial axes of a channels-last tensor, for
// convolution and pooling. It is set by the attributes strides, dilations, pads (all begins, then
// all ends), padding (explicit|same|same_lower) and, where the operator has them, ceil_mode,
// truncated and output_padding. An empty list means ones, or zeros for pads.
#ifndef TROUPE_GRAPH_OPS_LAYERS_WINDOW_H_
#define TROUPE_GRAPH_OPS_LAYERS_WINDOW_H_

#include <algorithm>
#include <array>
#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "troupe/attributes.h"
#include "troupe/type.h"

namespace troupe {

inline constexpr int kMaxSpatialAxes = 3;

struct WindowAxis {
  // The half-open range [begin, end), with begin <= end.
  struct Range {
    int64_t size() const { return end - begin; }
    bool operator==(const Range&) const = default;

    int64_t begin;
    int64_t end;
  };

  // The distance that the window covers, gaps included.
  int64_t extent() const { return (size - 1) * dilation + 1; }
  // The input position under `tap` for the output at `position`. Padding is outside [0, input).
  int64_t Source(int64_t position, int64_t tap) const {
    return position * stride - pad_begin + tap * dilation;
  }
  // The window's taps (its positions, from 0 to size - 1) that lie on the input rather than on
  // padding, for the output at `position`.
  Range TapsInside(int64_t position) const {
    const int64_t first = Source(position, 0);
    if (first >= 0 && first + extent() <= input) return {0, size};
    const auto taps_before = [&](int64_t limit) {
      return std::clamp<int64_t>((limit - first + dilation - 1) / dilation, 0, size);
    };
    return {taps_before(0), taps_before(input)};
  }
  // The inverse of Source: the output whose `tap` reads the input at `position`. It is negative if
  // there is none.
  int64_t OutputOver(int64_t position, int64_t tap) const {
    const int64_t distance = position - Source(0, tap);
    return distance % stride == 0 && distance / stride < output ? distance / stride : -1;
  }
  // The outputs whose whole window lies on the input.
  Range Interior() const;

  int64_t input = 1;
  int64_t output = 1;
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;  // With ceil_mode or truncated, the last window may reach past it.
};

// Depth, height and width. With fewer spatial axes the leading ones are of size 1.
using Window = std::array<WindowAxis, kMaxSpatialAxes>;

// Validates the attributes, and gives the output's spatial dimensions for those of the input and
// of the window.
absl::StatusOr<Dims> InferWindow(const Attributes& attributes, absl::Span<const Dim> input,
                                 absl::Span<const Dim> size);
absl::StatusOr<Dims> InferTransposedWindow(const Attributes& attributes,
                                           absl::Span<const Dim> input, absl::Span<const Dim> size);

// For spatial sizes that InferWindow accepts. Does not allocate.
Window ResolveWindow(const Attributes& attributes, absl::Span<const int64_t> input,
                     absl::Span<const int64_t> size);

// For a transposed convolution, the window of the ordinary convolution that it reverses. The
// result's `input` is therefore this node's output size, and its `output` this node's input size.
Window ResolveTransposedWindow(const Attributes& attributes, absl::Span<const int64_t> input,
                               absl::Span<const int64_t> size, absl::Span<const int64_t> output);

// All but the first and the last of a shape's or a type's dimensions.
template <class Sizes>
absl::Span<const typename Sizes::value_type> Spatial(const Sizes& sizes) {
  return {sizes.data() + 1, sizes.size() - 2};
}

}  // namespace troupe

#endif  // TROUPE_GRAPH_OPS_LAYERS_WINDOW_H_
