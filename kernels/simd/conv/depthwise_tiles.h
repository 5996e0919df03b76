// The register tiles of depthwise convolution.
#ifndef TROUPE_KERNELS_SIMD_CONV_DEPTHWISE_TILES_H_
#define TROUPE_KERNELS_SIMD_CONV_DEPTHWISE_TILES_H_

#include <cstdint>

#include "graph/ops/layers/window.h"
#include "kernels/common/isa.h"
#include "kernels/simd/gemm/epilogue.h"

namespace troupe::simd {

// Describes part of one line of the output. Lines of the window that lie on the padding have been
// left out.
struct DepthwiseLine {
  const float* input;  // The start of the first line under the window.
  int64_t line_stride;
  int64_t lines;
  // Packed as [vector of channels][tap][lane], and pointing at the first of those lines. If the
  // channels fill at least one vector, the last vector is aligned to their end, so it may overlap
  // the one before.
  const float* weights;
  int64_t taps;
  int64_t channels;
  WindowAxis width;
  WindowAxis::Range interior;  // width.Interior()
  WindowAxis::Range columns;
  // The channels to compute: whole vectors, or all from a whole vector on. A last vector that
  // overlaps the one before must be in the same range as that one.
  WindowAxis::Range channel_range;
  Epilogue out;  // Points at the first of `columns`.
};

struct DepthwiseTiles {
  static const DepthwiseTiles& For(Isa isa, int64_t channels);

  int64_t lanes;
  void (*convolve)(const DepthwiseLine&);
};

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_CONV_DEPTHWISE_TILES_H_
