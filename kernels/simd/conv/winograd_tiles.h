// The transforms of Winograd's algorithm for 3x3 windows (Lavin and Gray, "Fast Algorithms for
// Convolutional Neural Networks"). A square of `side` outputs comes from one of `side + 2` inputs,
// through one product for each of the latter's places instead of nine for each output.
#ifndef TROUPE_KERNELS_SIMD_CONV_WINOGRAD_TILES_H_
#define TROUPE_KERNELS_SIMD_CONV_WINOGRAD_TILES_H_

#include <cstdint>

#include "graph/ops/layers/window.h"
#include "kernels/common/isa.h"
#include "kernels/simd/gemm/epilogue.h"

namespace troupe::simd {

// A square of input pixels.
struct WinogradInput {
  const float* image;
  int64_t corner;  // The offset of its first pixel, which may be in the padding.
  int64_t line_stride;
  int64_t channels;
  // Those that are not padding, counted from the corner.
  WindowAxis::Range lines;
  WindowAxis::Range columns;
};

// The part of a square of output pixels that exists.
struct WinogradOutput {
  Epilogue out;   // At its first pixel.
  int64_t width;  // Of the image.
  int64_t lines;
  int64_t columns;
  int64_t channels;
};

// The values for a square's places lie `place_stride` apart, aligned and padded to whole vectors.
struct WinogradTiles {
  // `side` is 2 or 4.
  static const WinogradTiles& For(Isa isa, int64_t side);

  // In place, from the nine taps in the first nine places.
  void (*transform_weights)(float* places, int64_t place_stride);
  void (*transform_input)(const WinogradInput&, float* places, int64_t place_stride);
  void (*transform_output)(const float* places, int64_t place_stride, const WinogradOutput&);
};

// Neighbouring stretches of one line of input.
struct WinogradLine {
  const float* pixels;
  int64_t width;  // Zero for a line of padding.
  int64_t channels;
  int64_t first;  // The column of the first stretch's first place, which may be in the padding.
  int64_t stretches;
};

// The same transforms along a line only.
struct LineWinogradTiles {
  static constexpr int64_t kOutputs = 4;

  static const LineWinogradTiles& For(Isa isa, int64_t window);

  int64_t taps;
  // In place, from the taps in the first places.
  void (*transform_weights)(float* places, int64_t place_stride);
  // Within a place, the stretches' channels follow each other without a gap.
  void (*transform_input)(const WinogradLine&, float* places, int64_t place_stride);
  // Of the output's first line, however many stretches that has.
  void (*transform_output)(const float* places, int64_t place_stride, int64_t stretch_stride,
                           const WinogradOutput&);
};

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_CONV_WINOGRAD_TILES_H_
