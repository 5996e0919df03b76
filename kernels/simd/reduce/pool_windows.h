#ifndef TROUPE_KERNELS_SIMD_REDUCE_POOL_WINDOWS_H_
#define TROUPE_KERNELS_SIMD_REDUCE_POOL_WINDOWS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "kernels/common/pool_geometry.h"
#include "kernels/simd/tiling/work_grid.h"
#include "kernels/simd/vector/sizes.h"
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

// Cuts the output of a pooling operator, whose input must not be empty, into spans. The pixels at a
// row's ends, whose windows reach the padding, go one by one, and those between them go together.
// Threads divide the rows, and if those are few, also their columns.
class PoolSpans {
 public:
  // `element_ns` is a rough time for reading or writing one element.
  PoolSpans(const PoolGeometry& geometry, double element_ns)
      : geometry_(geometry),
        interior_(geometry.window[2].Interior()),
        max_taps_(geometry.max_taps()),
        max_pixels_(std::max<int64_t>(kMaxSpanReads / (max_taps_ * geometry.channels), 2)),
        row_ns_(20 + element_ns * static_cast<double>(geometry.output_width() * geometry.channels) *
                         static_cast<double>(max_taps_ + 1)),
        columns_{geometry.output_width(), RoundUp(DivideUp(kPartElements, geometry.channels), 2)},
        grid_(geometry.output_rows(), columns_.count()) {}

  int64_t channels() const { return geometry_.channels; }

  // Calls `visit(span)` for all spans, on the threads of `context`.
  template <class Visit>
  void ForEach(KernelContext& context, const Visit& visit) const {
    const auto visit_rows = [&](Range rows, Range parts, std::byte* scratch) {
      const Range columns = columns_.Span(parts);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        for (int64_t column = columns.begin; column < columns.end && !context.stopped();) {
          const PoolSpan span =
              SpanAt(row, column, columns.end, reinterpret_cast<int64_t*>(scratch));
          visit(span);
          column += span.pixels;
        }
      }
    };
    grid_.ParallelFor(context, static_cast<double>(geometry_.output_rows()) * row_ns_,
                      max_taps_ * sizeof(int64_t), visit_rows);
  }

 private:
  static constexpr int64_t kPartElements = 256;
  // With a wide window, even one row can take long. This bounds the work between checks of
  // stopped().
  static constexpr int64_t kMaxSpanReads = int64_t{1} << 24;

  PoolSpan SpanAt(int64_t row, int64_t column, int64_t end, int64_t* taps) const {
    const int64_t channels = geometry_.channels;
    const PoolGeometry::Patch patch = geometry_.PatchAt(row, column);
    size_t count = 0;
    geometry_.ForEachTap(patch, [&](int64_t pixels) { taps[count++] = pixels * channels; });
    const int64_t pixels =
        column < interior_.begin
            ? 1
            : std::clamp<int64_t>(std::min(interior_.end, end) - column, 1, max_pixels_);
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
  AxisParts columns_;
  WorkGrid grid_;
};

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_REDUCE_POOL_WINDOWS_H_
