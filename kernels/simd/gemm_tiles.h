// The register tiles under Gemm.
#ifndef TROUPE_KERNELS_SIMD_GEMM_TILES_H_
#define TROUPE_KERNELS_SIMD_GEMM_TILES_H_

#include <cstdint>

#include "kernels/isa.h"
#include "kernels/simd/epilogue.h"
#include "kernels/simd/gemm.h"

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

struct GemmTiles {
  static const GemmTiles& For(Isa isa);

  int64_t lanes;

  // The panel is [depth][columns], with the columns padded to whole vectors. The memory after it is
  // fetched meanwhile, since it is needed next.
  void (*multiply)(const PanelProduct&);
  int64_t max_vectors;

  // The panel is [depth / lanes][columns][lanes], with each run padded to whole vectors.
  void (*multiply_by_dots)(const PanelProduct&);
  int64_t max_dot_columns;

  // Makes a panel for `multiply` of rows that are `stride` apart.
  void (*copy_rows)(const float* b, int64_t stride, int64_t depth, int64_t columns, float* panel);
  // Writes columns[c][k] to packed[k * width + c], for k below `depth` and c below `count`.
  void (*interleave)(const float* const* columns, int64_t count, int64_t depth, int64_t width,
                     float* packed);
};

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_GEMM_TILES_H_
