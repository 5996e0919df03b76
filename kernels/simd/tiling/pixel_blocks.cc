#include "kernels/simd/tiling/pixel_blocks.h"

#include <algorithm>

#include "graph/ops/layers/fused_linear.h"
#include "kernels/simd/vector/sizes.h"

namespace troupe::simd {

// Sizes are raised to 1 because an empty output is bound too, though never run.
PixelBlocks::PixelBlocks(int64_t images, const Window& window, int64_t max_pixels,
                         int64_t WindowAxis::*size)
    : pixels_(images * window[0].*size * window[1].*size * window[2].*size),
      planes_(window[0].*size),
      height_(std::max<int64_t>(window[1].*size, 1)),
      width_(std::max<int64_t>(window[2].*size, 1)),
      max_columns_(std::min(EvenPiece(width_, max_pixels, kRowGrain), width_)),
      max_lines_(std::clamp<int64_t>(max_pixels / width_, 1, height_)) {}

void PixelBlocks::ForEach(Range pixels, absl::FunctionRef<void(const PixelBlock&)> visit) const {
  if (pixels.size() == 0) return;
  int64_t x = pixels.begin % width_;
  int64_t y = pixels.begin / width_ % height_;
  const int64_t first_plane = pixels.begin / width_ / height_;
  PixelBlock block;
  block.image = first_plane / planes_;
  block.plane = first_plane % planes_;
  while (pixels.size() > 0) {
    if (max_lines_ == 1 || x + pixels.size() <= width_) {
      block.corner = pixels.begin;
      block.lines = {y, y + 1};
      block.columns = {x, std::min(x + std::min(pixels.size(), max_columns_), width_)};
    } else {
      const int64_t left = std::min(DivideUp(x + pixels.size(), width_), height_ - y);
      // The last two blocks are made equal, so that neither is too small to be efficient.
      const int64_t lines = left <= max_lines_ ? left : std::min((left + 1) / 2, max_lines_);
      block.corner = pixels.begin - x;
      block.lines = {y, y + lines};
      block.columns = {0, width_};
    }
    const int64_t box_end = block.corner + block.lines.size() * block.columns.size();
    block.pixels = {pixels.begin, std::min(box_end, pixels.end)};
    visit(block);
    pixels.begin = block.pixels.end;

    x = block.columns.end;
    if (x < width_) continue;
    x = 0;
    y = block.lines.end;
    if (y < height_) continue;
    y = 0;
    if (++block.plane < planes_) continue;
    block.plane = 0;
    ++block.image;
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
