// The register tiles under Gemm.
#ifndef TROUPE_KERNELS_SIMD_GEMM_GEMM_TILES_H_
#define TROUPE_KERNELS_SIMD_GEMM_GEMM_TILES_H_

#include <cstdint>

#include "absl/types/span.h"
#include "kernels/common/isa.h"
#include "kernels/simd/gemm/epilogue.h"
#include "kernels/simd/gemm/gemm.h"

namespace troupe::simd {

// Some rows times some of the depth of one panel.
struct PanelProduct {
  GemmRows a;  // Its run_offsets are not null.
  int64_t first_row;
  int64_t rows;
  int64_t runs;
  int64_t run_size;
  const float* panel;
  int64_t columns;
  Epilogue out;  // At the first row and column.
};

// One way of laying vectors over a product. Its panels are [depth / group][columns][group], with
// each run padded to whole groups and the columns to whole vectors.
struct GemmTiling {
  // What a row costs, counted in vector multiply-adds; infinity for a shape that it cannot take.
  double (*cost)(int64_t runs, int64_t run_size, int64_t columns);
  void (*multiply)(const PanelProduct&);
  int64_t group;
  int64_t vector_columns;
  int64_t max_vectors;
};

struct GemmTiles {
  static const GemmTiles& For(Isa isa);

  absl::Span<const GemmTiling> tilings;
  GemmTiling for_one_row;
  GemmTiling for_sliding_rows;

  void (*multiply_unpacked)(const float* row, const GemmMatrix& b, int64_t depth, int64_t columns,
                            const Epilogue& out);

  // Makes a panel, whose group is 1, of rows that are `stride` apart.
  void (*copy_rows)(const float* b, int64_t stride, int64_t depth, int64_t columns, float* panel);
  // Writes columns[c][k] to packed[k * width + c], for k below `depth` and c below `count`.
  void (*interleave)(const float* const* columns, int64_t count, int64_t depth, int64_t width,
                     float* packed);
};

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_GEMM_GEMM_TILES_H_
