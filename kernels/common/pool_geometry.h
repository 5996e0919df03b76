#ifndef TROUPE_KERNELS_COMMON_POOL_GEOMETRY_H_
#define TROUPE_KERNELS_COMMON_POOL_GEOMETRY_H_

#include <algorithm>
#include <array>
#include <cstdint>

#include "graph/ir/attribute_keys.h"
#include "graph/ops/layers/window.h"
#include "troupe/attributes.h"

namespace troupe {

// Which input pixels a pooling operator reduces into each output pixel. Pixels are numbered through
// the whole batch. A row is a line of pixels along the last spatial axis, and a tap is one position
// of the window.
struct PoolGeometry {
  // The part of one output pixel's window that lies on the input.
  struct Patch {
    int64_t size() const { return taps[0] * taps[1] * taps[2]; }

    int64_t first_pixel = 0;
    std::array<int64_t, kMaxSpatialAxes> taps = {};
    double divisor = 1;  // What an average divides by; at least 1.
  };

  PoolGeometry(const Attributes& attributes, const Shape& x)
      : window(ResolveWindow(attributes, Spatial(x), attr::kWindow.Of(attributes))),
        batch(x.front()),
        channels(x.back()),
        count_pads(attr::kCountPads.Find(attributes).value_or(false)),
        ceil_mode(attr::kCeilMode.Of(attributes)) {}

  int64_t output_rows() const { return batch * window[0].output * window[1].output; }
  int64_t output_width() const { return window[2].output; }
  int64_t image_pixels() const { return window[0].input * window[1].input * window[2].input; }
  // The greatest number of taps that any patch has.
  int64_t max_taps() const {
    int64_t taps = 1;
    for (const WindowAxis& axis : window) taps *= std::min(axis.size, axis.input);
    return taps;
  }

  Patch PatchAt(int64_t row, int64_t column) const {
    const int64_t plane = row / window[1].output;
    const int64_t position[] = {plane % window[0].output, row % window[1].output, column};
    Patch patch = {.first_pixel = plane / window[0].output};
    for (int i = 0; i < kMaxSpatialAxes; ++i) {
      const WindowAxis& axis = window[i];
      const WindowAxis::Range taps = axis.TapsInside(position[i]);
      patch.taps[i] = taps.size();
      patch.first_pixel *= axis.input;
      if (taps.size() > 0) patch.first_pixel += axis.Source(position[i], taps.begin);
      patch.divisor *=
          std::max<int64_t>(1, count_pads ? PaddedTaps(axis, position[i]) : taps.size());
    }
    return patch;
  }

  // Calls `visit` for each pixel of the patch, in order, with its distance in pixels from the
  // first.
  template <class Visit>
  void ForEachTap(const Patch& patch, Visit&& visit) const {
    if (patch.size() == 0) return;
    for (int64_t z = 0; z < patch.taps[0]; ++z) {
      for (int64_t y = 0; y < patch.taps[1]; ++y) {
        const int64_t row = z * window[0].dilation * window[1].input + y * window[1].dilation;
        for (int64_t x = 0; x < patch.taps[2]; ++x) {
          visit(row * window[2].input + x * window[2].dilation);
        }
      }
    }
  }

  Window window;
  int64_t batch;
  int64_t channels;
  bool count_pads;
  bool ceil_mode;

 private:
  // Counts the taps that lie on the input or on its padding. With ceil_mode, the last window may
  // reach beyond both. A window that was only truncated counts in full, as in ONNX Runtime.
  int64_t PaddedTaps(const WindowAxis& axis, int64_t position) const {
    if (!ceil_mode) return axis.size;
    const int64_t room = axis.input + axis.pad_end - axis.Source(position, 0);
    return std::min(axis.size, (room + axis.dilation - 1) / axis.dilation);
  }
};

}  // namespace troupe

#endif  // TROUPE_KERNELS_COMMON_POOL_GEOMETRY_H_
