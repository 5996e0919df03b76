// The float32 matrix product C[M, N] = A[M, K] * B[K, N] behind MatMul, the convolutions, attention
// and the recurrent operators:
//
//   const Gemm gemm(isa, k, n);
//   gemm.PackColumns(weights, k, packed);  // Once, into gemm.packed_size() floats.
//   gemm.Multiply({.data = a, .count = m, .stride = k}, packed,
//                 {.output = c, .stride = n, .bias = bias});
//
// B is packed as panels: groups of neighbouring columns, each as wide as a register tile. A is read
// where it lies. The bits of an element depend only on its row, its column, the skipped segments
// and the Gemm, never on how the work is cut.
#ifndef TROUPE_KERNELS_SIMD_GEMM_GEMM_H_
#define TROUPE_KERNELS_SIMD_GEMM_GEMM_H_

#include <cstdint>
#include <limits>
#include <string>

#include "absl/functional/function_ref.h"
#include "kernels/common/isa.h"
#include "kernels/simd/gemm/epilogue.h"
#include "kernels/simd/tiling/work_grid.h"

namespace troupe::simd {

struct GemmTiles;
struct GemmTiling;

// The rows of A. A plain matrix needs only the first three members. The others let each row be the
// window of a convolution, without copying it.
struct GemmRows {
  const float* data = nullptr;
  int64_t count = 0;
  int64_t stride = 0;
  // Rows come in lines of `line_size`, and each line starts `line_stride` floats after the one
  // before.
  int64_t line_size = std::numeric_limits<int64_t>::max();
  int64_t line_stride = 0;
  // Where each of the Gemm's segments starts, relative to its row. May be null if there is only
  // one.
  const int64_t* segment_offsets = nullptr;
  // A bit for each segment that is all zeros in every row, and so need not be read. At least one
  // segment must remain. See Gemm::CanSkipSegments.
  uint64_t skipped_segments = 0;
};

// A matrix B that is not packed. Its rows are contiguous and lie `stride` apart; with `by_columns`,
// that is true of its columns instead.
struct GemmMatrix {
  const float* data;
  int64_t stride;
  bool by_columns;
};

// Knows how to pack a B of one shape, and how to multiply by it. It is a small immutable value that
// holds no weights and never allocates.
class Gemm {
 public:
  // K is `segments` times `segment_size`, where a segment is a part of a row of A that is
  // contiguous in memory. No size may be zero.
  Gemm(Isa isa, int64_t segment_size, int64_t columns, int64_t segments = 1);

  // A variant whose packing is quickest for a single row, and slow for many.
  Gemm ForOneRow() const;
  // A variant for N = 1 where the rows start one float apart, and so do their outputs.
  Gemm ForSlidingRows() const;

  int64_t K() const { return segments_ * segment_size_; }
  int64_t N() const { return n_; }
  int64_t panels() const { return panels_; }
  int64_t panel_width() const { return panel_width_; }
  // The height of the register tiles.
  int64_t tile_rows() const;
  // How many rows stay in the cache while they are multiplied by one panel after another.
  int64_t block_rows() const { return block_rows_; }
  // A rough time for one row.
  double row_ns() const { return row_ns_; }

  // A key that differs whenever a B of this shape would be packed differently.
  std::string layout() const;
  // The size of a packed B in floats, a multiple of 16. Its memory must be 64-byte aligned.
  int64_t packed_size() const;
  void Pack(const GemmMatrix& b, float* packed) const;
  // These pack a B that is stored as [N, K]. Its columns lie `stride` apart, or wherever `column`
  // says.
  void PackColumns(const float* b, int64_t stride, float* packed) const;
  void PackColumns(absl::FunctionRef<const float*(int64_t)> column, float* packed) const;

  // These work on the calling thread; FloatProduct uses them on many. The second computes only the
  // given rows and panels, and ignores `a.count`. In both, `out` points at row 0 and column 0.
  void Multiply(const GemmRows& a, const float* packed, const Epilogue& out) const {
    Multiply(a, {0, a.count}, packed, {0, panels_}, out);
  }
  void Multiply(const GemmRows& a, Range rows, const float* packed, Range panels,
                const Epilogue& out) const;

  // For up to this many rows, of one segment, MultiplyUnpacked is quicker than packing B.
  static constexpr int64_t kMaxRowsUnpacked = 2;
  void MultiplyUnpacked(const GemmRows& a, const GemmMatrix& b, const Epilogue& out) const;

  // Whether GemmRows::skipped_segments may be used.
  bool CanSkipSegments() const;

 private:
  void Use(const GemmTiling& tiling);
  int64_t ColumnsOf(int64_t panel) const;
  int64_t PackedWidth(int64_t columns) const;
  int64_t PanelOffset(int64_t panel) const;
  void PackInGroups(absl::FunctionRef<const float*(int64_t)> column, int64_t stride,
                    float* packed) const;
  void MultiplyBlock(const GemmRows& a, int64_t first_row, int64_t rows, const float* packed,
                     const Epilogue& out, int64_t panel) const;

  Isa isa_;
  const GemmTiles* tiles_;
  const GemmTiling* tiling_;
  int64_t segments_;
  int64_t segment_size_;
  int64_t n_;
  int64_t packed_segment_size_;
  int64_t panel_width_;
  int64_t panels_;
  int64_t block_rows_;
  double row_ns_;
};

// A matrix B cut into strips of whole panels. Each strip is packed and multiplied on its own.
class GemmStrips {
 public:
  // A strip has at most `max_columns`, unless one panel has more.
  GemmStrips(Isa isa, int64_t segment_size, int64_t columns, int64_t max_columns,
             int64_t segments = 1);

  int64_t count() const { return count_; }
  // The columns of each strip but the last, which may have fewer.
  int64_t width() const { return full_.N(); }
  const Gemm& gemm(int64_t strip) const { return strip + 1 < count_ ? full_ : last_; }

  // Offsets and sizes in floats, when the strips are packed one after another.
  int64_t Offset(int64_t strip) const { return strip * full_.packed_size(); }
  int64_t packed_size() const { return Offset(count_ - 1) + last_.packed_size(); }

 private:
  Gemm full_;
  int64_t count_;
  Gemm last_;
};

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_GEMM_GEMM_H_
