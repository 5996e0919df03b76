#include "kernels/simd/tiling/tiled_product.h"

#include <algorithm>
#include <cstdint>

namespace troupe::simd {
namespace {

bool MapsOneToOne(const WindowAxis& axis) {
  return axis.size == 1 && axis.stride == 1 && axis.pad_begin == 0 && axis.input == axis.output;
}

}  // namespace

TiledProduct::TiledProduct(const ProductTraits& traits, int64_t images, const Window& window)
    : traits_(traits),
      is_dense_(std::ranges::all_of(window, MapsOneToOne)),
      blocks_(images, window, traits.max_block_rows),
      patch_(window, blocks_, traits.always_copies && !is_dense_),
      column_panels_(traits.groups > 1 && patch_.is_copy() ? traits.groups * traits.panels : 1),
      grid_(blocks_.pixels(), traits.groups * traits.panels / column_panels_, traits.tile_rows,
            BandRows()) {
  // With fewer rows than this, the time goes to reading the weights.
  constexpr int64_t kFewRows = 4;
  constexpr double kTinyNs = 2000;
  const int64_t rows = blocks_.pixels();
  total_ns_ = traits.row_ns * static_cast<double>(std::max(rows, kFewRows));
  is_tiny_ = is_dense_ && traits.groups == 1 && rows > 0 && rows <= kFewRows && total_ns_ < kTinyNs;
}

int64_t TiledProduct::max_block_rows() const {
  return is_dense_ ? std::min(traits_.max_block_rows, blocks_.pixels())
                   : blocks_.max_lines() * blocks_.max_columns();
}

int64_t TiledProduct::BandRows() const {
  // Threads that divide the rows each read all the weights. Threads that divide the panels each
  // read all the input, and leave every output row spread over their caches for the next layer to
  // collect. Choose whichever moves less.
  const Window& window = patch_.window();
  const auto k = static_cast<double>(traits_.k);
  const auto n = static_cast<double>(traits_.n);
  const double channels = k / static_cast<double>(window[0].size * window[1].size * window[2].size);
  const bool has_few_rows = static_cast<double>(blocks_.pixels()) * (channels + n) < k * n;
  // Two or three panels do not divide evenly, so threads would read the same weights anyway.
  if (has_few_rows && (traits_.panels >= 4 || blocks_.pixels() <= kRowGrain))
    return WorkGrid::kOneBand;
  // Weights that overflow the second-level cache are fetched again for each band, so the band must
  // have enough rows to pay for that.
  constexpr int64_t kCachedBytes = 768 * 1024;
  return traits_.packed_bytes < kCachedBytes ? traits_.tile_rows : 4 * kRowGrain;
}

void TiledProduct::ForEachWindowBlock(Range rows,
                                      absl::FunctionRef<void(const WindowBlock&)> visit) const {
  const WindowAxis& height = patch_.window()[1];
  const auto taps_of = [&](int64_t line) { return UsefulTaps(height, line, line); };
  blocks_.ForEach(rows, [&](const PixelBlock& whole) {
    if (!traits_.skips_taps) return visit({whole, {0, height.size}});
    for (WindowBlock part = {whole}; part.lines.begin < whole.lines.end;) {
      Range& lines = part.lines;
      part.line_taps = taps_of(lines.begin);
      lines.end = lines.begin + 1;
      while (lines.end < whole.lines.end && taps_of(lines.end) == part.line_taps) ++lines.end;
      const int64_t box_end = part.corner + lines.size() * part.columns.size();
      part.pixels.end = std::min(box_end, whole.pixels.end);
      visit(part);
      part.pixels.begin = part.corner = box_end;
      lines.begin = lines.end;
    }
  });
}

}  // namespace troupe::simd
