// The matrix product behind MatMul, the convolutions and the recurrent operators:
//
//   const Gemm gemm(isa, depth, columns);
//   gemm.PackColumns(weights, depth, packed);  // Once, into gemm.packed_size() floats.
//   gemm.Multiply(context, {.data = a, .count = rows, .stride = depth}, packed,
//                 {.output = c, .stride = columns, .bias = bias});
//
// An element's bits depend only on its row, its column, the skipped runs and the Gemm, never on how
// the work is cut.
#ifndef TROUPE_KERNELS_SIMD_GEMM_GEMM_H_
#define TROUPE_KERNELS_SIMD_GEMM_GEMM_H_

#include <cstdint>
#include <limits>
#include <string>

#include "absl/functional/function_ref.h"
#include "kernels/common/isa.h"
#include "kernels/simd/gemm/epilogue.h"
#include "troupe/context.h"

namespace troupe::simd {

struct GemmTiles;
struct GemmTiling;

// The left operand, read where it lies. The rest lets it be the windows of a convolution.
struct GemmRows {
  const float* data = nullptr;
  int64_t count = 0;
  int64_t stride = 0;
  // After each `line_size` rows a new line starts, `line_stride` after the last one did.
  int64_t line_size = std::numeric_limits<int64_t>::max();
  int64_t line_stride = 0;
  // Where each of the Gemm's runs starts within a row. Null if there is only one.
  const int64_t* run_offsets = nullptr;
  // A bit for each run that is zeros in all rows, and is not read; see Gemm::CanSkipRuns. One at
  // least must remain.
  uint64_t skipped_runs = 0;
};

// A right operand that is not packed. Its rows are contiguous and `stride` apart, or its columns.
struct GemmMatrix {
  const float* data;
  int64_t stride;
  bool by_columns;
};

// How a right operand of one shape is packed, as panels of neighbouring columns, and multiplied by.
// A small immutable value that holds no weights. Nothing here allocates.
class Gemm {
 public:
  // The depth is `runs` times `run_size`, a run being contiguous in the left operand. None is zero.
  Gemm(Isa isa, int64_t run_size, int64_t columns, int64_t runs = 1);

  // The same product, packed to be quickest for a single row, and slow for many.
  Gemm ForOneRow() const;
  // The same product, of one column, for rows that start a single float apart, as do their outputs.
  Gemm ForSlidingRows() const;

  int64_t depth() const { return runs_ * run_size_; }
  int64_t columns() const { return columns_; }
  int64_t panels() const { return panels_; }
  int64_t panel_width() const { return panel_width_; }
  // A rough time for one row.
  double row_ns() const { return row_ns_; }

  // Tells apart the ways in which an operand of this shape may be packed.
  std::string layout() const;
  // In floats, and a multiple of 16. Packed operands are 64-byte aligned.
  int64_t packed_size() const;
  void Pack(const GemmMatrix& b, float* packed) const;
  // From [columns, depth], with columns `stride` apart or wherever `column` says.
  void PackColumns(const float* b, int64_t stride, float* packed) const;
  void PackColumns(absl::FunctionRef<const float*(int64_t)> column, float* packed) const;

  // On the threads of `context`.
  void Multiply(Context& context, const GemmRows& a, const float* packed,
                const Epilogue& out) const;
  // On this thread: all columns, or those of the panels [begin, end).
  void Multiply(const GemmRows& a, const float* packed, const Epilogue& out) const;
  void MultiplyPanels(const GemmRows& a, const float* packed, const Epilogue& out, int64_t begin,
                      int64_t end) const;

  // Quicker than packing, for so many rows of one run.
  static constexpr int64_t kMaxRowsUnpacked = 2;
  void MultiplyUnpacked(const GemmRows& a, const GemmMatrix& b, const Epilogue& out) const;

  bool CanSkipRuns() const;

  // Whether threads had better share out the panels than so many rows.
  bool PrefersPanels(int64_t rows) const;

  // A multiple of the height of every tile.
  static constexpr int64_t kRowGrain = 24;

 private:
  // The fewest rows that are worth a pass over the packed operand, as a piece of `rows`.
  int64_t RowsPerPass(int64_t rows) const;
  void Use(const GemmTiling& tiling);
  int64_t ColumnsOf(int64_t panel) const;
  int64_t PackedWidth(int64_t columns) const;
  int64_t PanelOffset(int64_t panel) const;
  void PackInGroups(absl::FunctionRef<const float*(int64_t)> column, int64_t stride,
                    float* packed) const;
  void MultiplyBlock(const GemmRows& a, int64_t first_row, int64_t rows, const float* packed,
                     const Epilogue& out, int64_t panel) const;
  void MultiplyRows(const GemmRows& a, int64_t first_row, int64_t end_row, const float* packed,
                    const Epilogue& out, int64_t first_panel, int64_t end_panel) const;

  Isa isa_;
  const GemmTiles* tiles_;
  const GemmTiling* tiling_;
  int64_t runs_;
  int64_t run_size_;
  int64_t columns_;
  int64_t packed_run_size_;
  int64_t panel_width_;
  int64_t panels_;
  double row_ns_;
};

// A right operand cut into strips of whole panels, each packed and multiplied on its own.
class GemmStrips {
 public:
  // A strip has at most `max_columns`, unless one panel has more.
  GemmStrips(Isa isa, int64_t run_size, int64_t columns, int64_t max_columns, int64_t runs = 1);

  int64_t count() const { return count_; }
  // Of all but the last, which may be narrower.
  int64_t width() const { return full_.columns(); }
  const Gemm& gemm(int64_t strip) const { return strip + 1 < count_ ? full_ : last_; }

  // In floats, of strips that are packed one after another.
  int64_t Offset(int64_t strip) const { return strip * full_.packed_size(); }
  int64_t packed_size() const { return Offset(count_ - 1) + last_.packed_size(); }

 private:
  Gemm full_;
  int64_t count_;
  Gemm last_;
};

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_GEMM_GEMM_H_
