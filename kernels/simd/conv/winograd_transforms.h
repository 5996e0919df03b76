// The transforms of Winograd's algorithm (Lavin and Gray, "Fast Algorithms for Convolutional Neural
// Networks"). For a 3x3 window, a tile of `side` x `side` output pixels is computed from a tile of
// (`side` + 2) x (`side` + 2) input pixels. After the transforms that takes one multiplication for
// each position of the input tile, in place of nine for each output pixel.
#ifndef TROUPE_KERNELS_SIMD_CONV_WINOGRAD_TRANSFORMS_H_
#define TROUPE_KERNELS_SIMD_CONV_WINOGRAD_TRANSFORMS_H_

#include <cstdint>

#include "graph/ops/layers/window.h"
#include "kernels/common/isa.h"
#include "kernels/simd/gemm/epilogue.h"

namespace troupe::simd {

// A tile of input pixels.
struct WinogradInput {
  const float* image;
  int64_t corner;  // The offset of its first pixel, which may be in the padding.
  int64_t line_stride;
  int64_t pixel_stride;
  int64_t channels;  // How many to transform.
  // The lines and columns that are not padding, counted from the corner.
  WindowAxis::Range lines;
  WindowAxis::Range columns;
};

// The part of a tile of output pixels that lies within the image.
struct WinogradOutput {
  Epilogue out;   // Points at the tile's first pixel.
  int64_t width;  // The width of the image.
  int64_t lines;
  int64_t columns;
  int64_t channels;
};

// Transformed values are kept in one array for each tile position. The arrays lie `position_stride`
// floats apart, and are aligned and padded to whole vectors.
struct WinogradTransforms {
  // `side` is 2 or 4.
  static const WinogradTransforms& For(Isa isa, int64_t side);

  // Works in place: the first nine positions hold the nine taps on entry.
  void (*transform_weights)(float* positions, int64_t position_stride);
  void (*transform_input)(const WinogradInput&, float* positions, int64_t position_stride);
  void (*transform_output)(const float* positions, int64_t position_stride, const WinogradOutput&);
};

// Neighbouring one-dimensional tiles on one line of the input.
struct WinogradLine {
  const float* pixels;
  int64_t width;  // Zero for a line of padding.
  int64_t channels;
  int64_t first;  // The column where the first tile starts. It may be in the padding.
  int64_t tiles;
};

// The same transforms in one dimension, for tiles of kOutputs pixels along a line.
struct LineWinogradTransforms {
  static constexpr int64_t kOutputs = 4;

  static const LineWinogradTransforms& For(Isa isa, int64_t window);

  int64_t taps;
  // Works in place: the first `taps` positions hold the taps on entry.
  void (*transform_weights)(float* positions, int64_t position_stride);
  // In the array of each position, the tiles' channels follow each other without a gap.
  void (*transform_input)(const WinogradLine&, float* positions, int64_t position_stride);
  // Produces one line of the output, from as many tiles as its columns need.
  void (*transform_output)(const float* positions, int64_t position_stride, int64_t tile_stride,
                           const WinogradOutput&);
};

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_CONV_WINOGRAD_TRANSFORMS_H_
