#include "kernels/simd/tiling/pixel_blocks.h"

#include <algorithm>

#include "graph/ops/layers/fused_linear.h"
#include "kernels/simd/gemm/gemm.h"
#include "kernels/simd/vector/sizes.h"

namespace troupe::simd {

// Sizes are raised to 1 because an empty output is bound too, though never run.
PixelBlocks::PixelBlocks(int64_t images, const Window& window, int64_t max_pixels,
                         int64_t WindowAxis::*size)
    : images_(images),
      planes_(window[0].*size),
      height_(std::max<int64_t>(window[1].*size, 1)),
      width_(std::max<int64_t>(window[2].*size, 1)),
      max_columns_(std::min(EvenPiece(width_, max_pixels, Gemm::kRowGrain), width_)),
      pieces_per_line_(DivideUp(width_, max_columns_)) {
  // Short lines go together, or no item would fill its tiles.
  item_lines_ = pieces_per_line_ > 1 ? 1 : std::min(DivideUp(kMinItemPixels, width_), height_);
  const int64_t items_per_block = std::max<int64_t>(max_pixels / (item_lines_ * width_), 1);
  max_lines_ = std::min(items_per_block * item_lines_, height_);
  items_per_plane_ = DivideUp(height_, item_lines_) * pieces_per_line_;
}

void PixelBlocks::ForEach(int64_t begin, int64_t end,
                          absl::FunctionRef<void(const PixelBlock&)> visit) const {
  while (begin < end) {
    const int64_t plane = begin / items_per_plane_;
    const int64_t item = begin % items_per_plane_;
    const int64_t line = item / pieces_per_line_ * item_lines_;
    const int64_t column = item % pieces_per_line_ * max_columns_;
    const int64_t lines = std::min({max_lines_, (end - begin) * item_lines_, height_ - line});
    visit({.image = plane / planes_,
           .plane = plane % planes_,
           .lines = {line, line + lines},
           .columns = {column, std::min(column + max_columns_, width_)},
           .first_pixel = (plane * height_ + line) * width_ + column});
    begin += DivideUp(lines, item_lines_);
  }
}

Window WindowOf(const NodeView& node) {
  return ResolveWindow(node.attributes(), Spatial(node.input_shape(kLayerInput)),
                       Spatial(node.input_shape(kLayerWeights)));
}

Window LinewiseWindowOf(const NodeView& node) {
  const auto [depth, height, width] = WindowOf(node);
  const bool is_column =
      width.input == 1 && width.output == 1 && width.size == 1 && width.pad_begin == 0;
  return is_column ? Window{depth, WindowAxis(), height} : Window{depth, height, width};
}

}  // namespace troupe::simd
