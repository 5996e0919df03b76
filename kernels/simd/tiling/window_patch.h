#ifndef TROUPE_KERNELS_SIMD_TILING_WINDOW_PATCH_H_
#define TROUPE_KERNELS_SIMD_TILING_WINDOW_PATCH_H_

#include <algorithm>
#include <cstdint>

#include "graph/ops/layers/window.h"
#include "kernels/simd/tiling/pixel_blocks.h"

namespace troupe::simd {

// The taps that lie on the input, and not on its padding, for some output position in
// [first, last]. If there are none, it returns all taps.
Range UsefulTaps(const WindowAxis& axis, int64_t first, int64_t last);

// Where a convolution finds the windows of a PixelBlock: either in the input itself, or in a patch,
// which is a copy of just the input pixels that the block needs, with the padding written out. All
// offsets and sizes count pixels, so this serves any element type.
class WindowPatch {
 public:
  // One line of the patch, at offset `to`. It has `before` pixels of padding, then `count` pixels
  // of the input from number `from` on, then `after` pixels of padding.
  struct Line {
    int64_t to;
    int64_t before;
    int64_t from;
    int64_t count;
    int64_t after;
  };

  // Without `always_copies`, there is a patch only if some window reaches the padding.
  WindowPatch(const Window& window, const PixelBlocks& blocks, bool always_copies);

  const Window& window() const { return window_; }
  bool is_copy() const { return is_copy_; }
  // The room that the patch of any block needs.
  int64_t pixels() const { return is_copy_ ? window_[0].size * plane_pitch_ : 0; }

  // The distances between the windows of neighbouring output pixels, along a line and down.
  int64_t column_step() const { return window_[2].stride; }
  int64_t line_step() const { return window_[1].stride * line_pitch_; }
  // The distance from a window's first tap to another.
  int64_t TapOffset(int64_t z, int64_t y, int64_t x) const {
    return z * plane_pitch_ + y * window_[1].dilation * line_pitch_ + x * window_[2].dilation;
  }

  // Where the block's first window starts in the input. (In a patch, it starts at 0.)
  int64_t OriginInInput(const PixelBlock& block) const;

  // Calls `copy(line)` for each line of the block's patch that the taps `line_taps` down the window
  // read, in the order of their offsets. With a large dilation, most lines are never read.
  template <class Copy>
  void ForEachLine(const PixelBlock& block, Range line_taps, const Copy& copy) const {
    const auto& [depth, height, width] = window_;
    const int64_t size = Covered(width, block.columns.size());
    const int64_t left = width.Source(block.columns.begin, 0);
    const int64_t before = std::clamp<int64_t>(-left, 0, size);
    const int64_t count = std::clamp(width.input - left, before, size) - before;
    const int64_t top = height.Source(block.lines.begin, 0);
    const int64_t lines_per_tap = (block.lines.size() - 1) * height.stride + 1;
    for (int64_t plane = 0; plane < depth.size; ++plane) {
      const int64_t z = depth.Source(block.plane, plane);
      const bool has_input = count > 0 && z >= 0 && z < depth.input;
      for (int64_t tap = line_taps.begin, line = 0; tap < line_taps.end; ++tap) {
        const int64_t first = tap * height.dilation;
        for (line = std::max(line, first); line < first + lines_per_tap; ++line) {
          const int64_t to = plane * plane_pitch_ + line * line_pitch_;
          const int64_t y = top + line;
          copy(has_input && y >= 0 && y < height.input
                   ? Line{to, before, InputPixel(block.image, z, y, left + before), count,
                          size - before - count}
                   : Line{to, size, 0, 0, 0});
        }
      }
    }
  }

 private:
  // How many input positions lie under `outputs` neighbouring windows.
  static int64_t Covered(const WindowAxis& axis, int64_t outputs) {
    return (outputs - 1) * axis.stride + axis.extent();
  }

  int64_t InputPixel(int64_t image, int64_t z, int64_t y, int64_t x) const {
    return ((image * window_[0].input + z) * window_[1].input + y) * window_[2].input + x;
  }

  Window window_;
  bool is_copy_;
  int64_t line_pitch_;   // From one line to the next.
  int64_t plane_pitch_;  // From one tap to the next along the first spatial axis.
};

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_TILING_WINDOW_PATCH_H_
