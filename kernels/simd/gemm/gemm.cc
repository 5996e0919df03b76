#include "kernels/simd/gemm/gemm.h"

#include <algorithm>
#include <cstdint>

#include "graph/base/status.h"
#include "kernels/simd/gemm/gemm_tiles.h"
#include "kernels/simd/vector/sizes.h"

namespace troupe::simd {
namespace {

// These are chosen so that a block of a panel and a block of rows fit in the second-level cache
// together.
constexpr int64_t kMaxBlockK = 768;
constexpr int64_t kRowBlockFloats = 64 * 1024;
// Sliding rows overlap, so each takes only one more float of the cache.
constexpr int64_t kSlidingBlockRows = 512 * kRowGrain;
constexpr int64_t kMaxPanelWidth = 128;

constexpr double kMultiplyAddNs = 0.17;  // For one vector.
constexpr double kStoreNs = 0.06;        // For one float.

int64_t StripWidth(const Gemm& whole, int64_t max_columns) {
  if (whole.N() <= max_columns) return whole.N();
  const int64_t panels = std::max<int64_t>(max_columns / whole.panel_width(), 1);
  return std::min(panels * whole.panel_width(), whole.N());
}

}  // namespace

GemmStrips::GemmStrips(Isa isa, int64_t segment_size, int64_t columns, int64_t max_columns,
                       int64_t segments)
    : full_(isa, segment_size, StripWidth(Gemm(isa, segment_size, columns, segments), max_columns),
            segments),
      count_(DivideUp(columns, width())),
      last_(isa, segment_size, columns - (count_ - 1) * width(), segments) {}

Gemm::Gemm(Isa isa, int64_t segment_size, int64_t columns, int64_t segments)
    : isa_(isa),
      tiles_(&GemmTiles::For(isa)),
      segments_(segments),
      segment_size_(segment_size),
      n_(columns) {
  const auto cost = [&](const GemmTiling& tiling) {
    return tiling.cost(segments, segment_size, columns);
  };
  Use(*std::min_element(
      tiles_->tilings.begin(), tiles_->tilings.end(),
      [&](const GemmTiling& a, const GemmTiling& b) { return cost(a) < cost(b); }));
}

Gemm Gemm::ForOneRow() const {
  Gemm gemm = *this;
  if (tiling_->group == 1) gemm.Use(tiles_->for_one_row);
  return gemm;
}

Gemm Gemm::ForSlidingRows() const {
  Gemm gemm = *this;
  gemm.Use(tiles_->for_sliding_rows);
  gemm.block_rows_ = kSlidingBlockRows;
  return gemm;
}

void Gemm::Use(const GemmTiling& tiling) {
  tiling_ = &tiling;
  packed_segment_size_ = RoundUp(segment_size_, tiling.group);
  const int64_t vectors = DivideUp(n_, tiling.vector_columns);
  panel_width_ = EvenPiece(vectors, tiling.max_vectors) * tiling.vector_columns;
  panels_ = DivideUp(n_, panel_width_);
  block_rows_ = std::clamp<int64_t>(kRowBlockFloats / K() / kRowGrain, 2, 8) * kRowGrain;
  row_ns_ = kMultiplyAddNs * tiling.cost(segments_, segment_size_, n_) +
            kStoreNs * static_cast<double>(n_);
}

int64_t Gemm::tile_rows() const { return tiling_->rows(panel_width_ / tiling_->vector_columns); }

int64_t Gemm::ColumnsOf(int64_t panel) const {
  return std::min(panel_width_, n_ - panel * panel_width_);
}

int64_t Gemm::PackedWidth(int64_t columns) const {
  return RoundUp(columns, tiling_->vector_columns);
}

int64_t Gemm::PanelOffset(int64_t panel) const {
  return panel * panel_width_ * segments_ * packed_segment_size_;
}

std::string Gemm::layout() const { return Cat("panels of ", panel_width_, " by ", tiling_->group); }

int64_t Gemm::packed_size() const {
  return RoundUp(PackedWidth(n_) * segments_ * packed_segment_size_, 16);
}

void Gemm::Pack(const GemmMatrix& b, float* packed) const {
  if (b.by_columns) return PackColumns(b.data, b.stride, packed);
  if (tiling_->group > 1) {
    return PackInGroups([&](int64_t column) { return b.data + column; }, b.stride, packed);
  }
  // Copying a few rows into all panels at once fetches each cache line and page of the source only
  // once.
  constexpr int64_t kBandRows = 32;
  for (int64_t k = 0; k < K(); k += kBandRows) {
    for (int64_t panel = 0; panel < panels(); ++panel) {
      tiles_->copy_rows(b.data + k * b.stride + panel * panel_width_, b.stride,
                        std::min(kBandRows, K() - k), ColumnsOf(panel),
                        packed + PanelOffset(panel) + k * PackedWidth(ColumnsOf(panel)));
    }
  }
}

void Gemm::PackColumns(const float* b, int64_t stride, float* packed) const {
  PackColumns([&](int64_t column) { return b + column * stride; }, packed);
}

void Gemm::PackColumns(absl::FunctionRef<const float*(int64_t)> column, float* packed) const {
  if (tiling_->group > 1) return PackInGroups(column, 1, packed);
  for (int64_t panel = 0; panel < panels(); ++panel) {
    const int64_t count = ColumnsOf(panel);
    const int64_t width = PackedWidth(count);
    const float* columns[kMaxPanelWidth];
    for (int64_t c = 0; c < count; ++c) columns[c] = column(panel * panel_width_ + c);
    if (count < width) std::fill_n(packed + PanelOffset(panel), K() * width, 0.f);
    tiles_->interleave(columns, count, K(), width, packed + PanelOffset(panel));
  }
}

void Gemm::PackInGroups(absl::FunctionRef<const float*(int64_t)> column, int64_t stride,
                        float* packed) const {
  const int64_t group = tiling_->group;
  std::fill_n(packed, packed_size(), 0.f);
  for (int64_t c = 0; c < n_; ++c) {
    const int64_t panel = c / panel_width_;
    const int64_t group_stride = PackedWidth(ColumnsOf(panel)) * group;
    const int64_t segment_stride = packed_segment_size_ / group * group_stride;
    const float* const from = column(c);
    float* const to = packed + PanelOffset(panel) + c % panel_width_ * group;
    for (int64_t segment = 0; segment < segments_; ++segment) {
      for (int64_t i = 0; i < group; ++i) {
        int64_t index = segment * segment_stride + i;
        for (int64_t k = segment * segment_size_ + i; k < (segment + 1) * segment_size_;
             k += group) {
          to[index] = from[k * stride];
          index += group_stride;
        }
      }
    }
  }
}

void Gemm::MultiplyBlock(const GemmRows& a, int64_t first_row, int64_t rows, const float* packed,
                         const Epilogue& out, int64_t panel) const {
  static constexpr int64_t kOneSegment[] = {0};
  const int64_t* segment_offsets = a.segment_offsets != nullptr ? a.segment_offsets : kOneSegment;

  PanelProduct product = {a,
                          first_row,
                          rows,
                          segments_,
                          segment_size_,
                          packed + PanelOffset(panel),
                          ColumnsOf(panel),
                          out.At(first_row, panel * panel_width_)};
  product.a.segment_offsets = segment_offsets;
  if (tiling_->group > 1 || (K() <= kMaxBlockK && a.skipped_segments == 0)) {
    tiling_->multiply(product);
    return FinishActivation(isa_, product.out, rows, product.columns);
  }

  // K is processed in blocks, each of which is part of a long segment or several short ones.
  // Partial sums pass from block to block through the output.
  const int64_t block_size = EvenPiece(segment_size_, kMaxBlockK);
  const int64_t block_segments =
      EvenPiece(segments_, block_size < segment_size_ ? 1 : kMaxBlockK / segment_size_);
  const Epilogue whole = product.out;
  const float* const panel_start = product.panel;
  const auto is_skipped = [&](int64_t segment) {
    return segment < 64 && (a.skipped_segments >> segment & 1) != 0;
  };
  int64_t end_segment = segments_;
  while (is_skipped(end_segment - 1)) --end_segment;
  for (int64_t segment = 0; segment < end_segment; segment += product.segments) {
    while (is_skipped(segment)) ++segment;
    product.segments = 1;
    while (product.segments < std::min(block_segments, end_segment - segment) &&
           !is_skipped(segment + product.segments))
      ++product.segments;
    for (int64_t k = 0; k < segment_size_; k += block_size) {
      product.a.data = a.data + k;
      product.a.segment_offsets = segment_offsets + segment;
      product.segment_size = std::min(block_size, segment_size_ - k);
      product.panel = panel_start + (segment * segment_size_ + k) * PackedWidth(product.columns);
      const bool last =
          segment + product.segments == end_segment && k + block_size >= segment_size_;
      product.out.activation = last ? whole.activation : Activation();
      tiling_->multiply(product);
      product.out.bias = nullptr;
      product.out.AddToOutput(product.columns);
    }
  }
  FinishActivation(isa_, whole, rows, product.columns);
}

void Gemm::Multiply(const GemmRows& a, Range rows, const float* packed, Range panels,
                    const Epilogue& out) const {
  ForEachRowBlock(rows.begin, rows.end, block_rows_, [&](int64_t begin, int64_t end) {
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      MultiplyBlock(a, begin, end - begin, packed, out, panel);
    }
  });
}

void Gemm::MultiplyUnpacked(const GemmRows& a, const GemmMatrix& b, const Epilogue& out) const {
  for (int64_t row = 0; row < a.count; ++row) {
    tiles_->multiply_unpacked(a.data + row * a.stride, b, K(), n_, out.At(row, 0));
  }
  FinishActivation(isa_, out, a.count, n_);
}

// Skipping splits K into blocks, so it needs a tiling whose sums can pass through the output.
bool Gemm::CanSkipSegments() const {
  return segments_ <= 64 && tiling_->group == 1 && tiling_ != &tiles_->for_sliding_rows;
}

}  // namespace troupe::simd
