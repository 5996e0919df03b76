#include "kernels/simd/tiling/window_patch.h"

#include <algorithm>
#include <cstdint>

namespace troupe::simd {
namespace {

bool ReachesPadding(const WindowAxis& axis) {
  return axis.Source(0, 0) < 0 || axis.Source(axis.output - 1, axis.size - 1) >= axis.input;
}

}  // namespace

Range UsefulTaps(const WindowAxis& axis, int64_t first, int64_t last) {
  const Range taps = {axis.TapsInside(last).begin, axis.TapsInside(first).end};
  return taps.begin < taps.end ? taps : Range{0, axis.size};
}

WindowPatch::WindowPatch(const Window& window, const PixelBlocks& blocks, bool always_copies)
    : window_(window), is_copy_(always_copies || std::ranges::any_of(window, ReachesPadding)) {
  const auto& [depth, height, width] = window;
  line_pitch_ = is_copy_ ? Covered(width, blocks.max_columns()) : width.input;
  const int64_t plane_step = depth.size > 1 ? depth.dilation : 1;
  plane_pitch_ =
      line_pitch_ * (is_copy_ ? Covered(height, blocks.max_lines()) : height.input * plane_step);
}

int64_t WindowPatch::OriginInInput(const PixelBlock& block) const {
  const auto& [depth, height, width] = window_;
  return InputPixel(block.image, depth.Source(block.plane, 0), height.Source(block.lines.begin, 0),
                    width.Source(block.columns.begin, 0));
}

}  // namespace troupe::simd
