#ifndef TROUPE_KERNELS_SIMD_REDUCE_POOL_WINDOWS_H_
#define TROUPE_KERNELS_SIMD_REDUCE_POOL_WINDOWS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "kernels/common/pool_geometry.h"
#include "troupe/context.h"

namespace troupe::simd {

// Neighbouring output pixels whose patches have their taps at the same offsets. All offsets count
// elements.
struct PoolSpan {
  int64_t pixels;
  int64_t from;                    // The first tap of the first patch.
  int64_t step;                    // From patch to patch.
  absl::Span<const int64_t> taps;  // None if the patches lie wholly on padding.
  double divisor;
  int64_t to;
};

// Cuts the output of a pooling operator, whose input is not empty, into runs: the pixels at a row's
// ends one by one, and its interior together.
class PoolSpans {
 public:
  // `element_ns` is a rough time for reading or writing one.
  PoolSpans(const PoolGeometry& geometry, double element_ns)
      : geometry_(geometry),
        interior_(geometry.window[2].Interior()),
        max_taps_(geometry.max_taps()),
        max_pixels_(std::max<int64_t>(kMaxSpanReads / (max_taps_ * geometry.channels), 2)),
        row_ns_(20 + element_ns * static_cast<double>(geometry.output_width() * geometry.channels) *
                         static_cast<double>(max_taps_ + 1)) {}

  int64_t channels() const { return geometry_.channels; }

  // On the threads of `context`.
  template <class Visit>
  void ForEach(KernelContext& context, const Visit& visit) const {
    const auto visit_rows = [&](int64_t begin, int64_t end, std::byte* scratch) {
      for (int64_t row = begin; row < end; ++row) {
        for (int64_t column = 0; column < geometry_.output_width() && !context.stopped();) {
          const PoolSpan span = SpanAt(row, column, reinterpret_cast<int64_t*>(scratch));
          visit(span);
          column += span.pixels;
        }
      }
    };
    context.ParallelForWithScratch(geometry_.output_rows(), row_ns_, max_taps_ * sizeof(int64_t),
                                   visit_rows);
  }

 private:
  // A wide window makes even one row of a small tensor take long, so it must be able to stop.
  static constexpr int64_t kMaxSpanReads = int64_t{1} << 24;

  PoolSpan SpanAt(int64_t row, int64_t column, int64_t* taps) const {
    const int64_t channels = geometry_.channels;
    const PoolGeometry::Patch patch = geometry_.PatchAt(row, column);
    size_t count = 0;
    geometry_.ForEachTap(patch, [&](int64_t pixels) { taps[count++] = pixels * channels; });
    const int64_t pixels =
        column < interior_.begin ? 1 : std::clamp<int64_t>(interior_.end - column, 1, max_pixels_);
    return {.pixels = pixels,
            .from = patch.first_pixel * channels,
            .step = pixels > 1 ? geometry_.window[2].stride * channels : 0,
            .taps = {taps, count},
            .divisor = patch.divisor,
            .to = (row * geometry_.output_width() + column) * channels};
  }

  PoolGeometry geometry_;
  WindowAxis::Range interior_;
  int64_t max_taps_;
  int64_t max_pixels_;
  double row_ns_;
};

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_REDUCE_POOL_WINDOWS_H_
