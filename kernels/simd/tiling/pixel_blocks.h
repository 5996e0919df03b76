#ifndef TROUPE_KERNELS_SIMD_TILING_PIXEL_BLOCKS_H_
#define TROUPE_KERNELS_SIMD_TILING_PIXEL_BLOCKS_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "graph/ir/node_view.h"
#include "graph/ops/layers/window.h"

namespace troupe::simd {

// Output pixels that are neighbours in memory: whole lines of one plane, or part of one line.
struct PixelBlock {
  int64_t pixels() const { return lines.size() * columns.size(); }

  int64_t image;
  int64_t plane;
  WindowAxis::Range lines;
  WindowAxis::Range columns;
  int64_t first_pixel;  // Counted through the whole tensor.
};

// Cuts images into the items of a ParallelFor, from top to bottom, so that a band of an image tends
// to stay with one core from layer to layer.
class PixelBlocks {
 public:
  // The images have the sizes that `size` picks from `window`.
  PixelBlocks(int64_t images, const Window& window, int64_t max_pixels,
              int64_t WindowAxis::*size = &WindowAxis::output);

  int64_t items() const { return images_ * planes_ * items_per_plane_; }
  double pixels_per_item() const { return static_cast<double>(item_lines_ * max_columns_); }
  int64_t max_lines() const { return max_lines_; }
  int64_t max_columns() const { return max_columns_; }

  // Visits the items [begin, end), joined into blocks that are as large as allowed.
  void ForEach(int64_t begin, int64_t end, absl::FunctionRef<void(const PixelBlock&)> visit) const;

 private:
  static constexpr int64_t kMinItemPixels = 16;

  int64_t images_;
  int64_t planes_;
  int64_t height_;
  int64_t width_;
  int64_t max_columns_;
  int64_t pieces_per_line_;
  int64_t item_lines_;
  int64_t max_lines_;
  int64_t items_per_plane_;
};

// The window of a convolution whose shapes are known.
Window WindowOf(const NodeView& node);
// The same for kernels that work along lines. An image that is one column, as audio models have, is
// the same in memory as one line.
Window LinewiseWindowOf(const NodeView& node);

// How many input positions lie under so many neighbouring windows.
inline int64_t Covered(const WindowAxis& axis, int64_t outputs) {
  return (outputs - 1) * axis.stride + axis.extent();
}

// A floor for the time of an item whose block is read from a padded copy. It matters only with vast
// strides or dilations, where the copying dwarfs the arithmetic and would hide a deadline.
inline double LeastStagingNs(size_t staged_bytes) {
  return 0.0005 * static_cast<double>(staged_bytes);
}

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_TILING_PIXEL_BLOCKS_H_
