// The register tiles of depthwise convolution.
#ifndef TROUPE_KERNELS_SIMD_CONV_DEPTHWISE_TILES_H_
#define TROUPE_KERNELS_SIMD_CONV_DEPTHWISE_TILES_H_

#include <cstdint>

#include "graph/ops/layers/window.h"
#include "kernels/common/isa.h"
#include "kernels/simd/gemm/epilogue.h"

namespace troupe::simd {

// Part of one line of output. Lines of the window that lie in the padding have been left out.
struct DepthwiseLine {
  const float* input;  // The start of the first line under the window.
  int64_t line_stride;
  int64_t lines;
  // [vector][tap][lane], at the first of those lines. If the channels fill a vector or more, the
  // last vector ends with them, and so may overlap the one before.
  const float* weights;
  int64_t taps;
  int64_t channels;
  WindowAxis width;
  WindowAxis::Range interior;  // width.Interior()
  WindowAxis::Range columns;
  Epilogue out;  // At the first column.
};

struct DepthwiseTiles {
  static const DepthwiseTiles& For(Isa isa, int64_t channels);

  int64_t lanes;
  void (*convolve)(const DepthwiseLine&);
};

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_CONV_DEPTHWISE_TILES_H_
