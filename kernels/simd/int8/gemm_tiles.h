// The register tiles of matrix products whose weights are bytes.
//
// With weights w + offset, where w is the stored int8, and rows a - zero, each sum is
//   sum(a * w) + offset * sum(a) - zero * sum(w + offset),
// so the inner loop multiplies the bytes as they are.
//
// Rows of floats are multiplied by weights that are widened in registers. With VNNI it is quicker
// to make each a fixed-point number, and each row into three rows of its bytes, called limbs.
#ifndef TROUPE_KERNELS_SIMD_INT8_GEMM_TILES_H_
#define TROUPE_KERNELS_SIMD_INT8_GEMM_TILES_H_

#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "kernels/common/isa.h"
#include "kernels/simd/gemm/epilogue.h"
#include "kernels/simd/int8/scales.h"

namespace troupe::simd {

// What a panel holds about its columns: an array of each, as wide as the panel, in this order.
// The weights follow, as [steps][columns][group].
// For an output of bytes they are those of a ChannelScaling, and count the rows' zero point and
// scale. For floats, those are left to each product, and the bias to its epilogue.
enum PanelHeader : int {
  kColumnStarts,   // int32: bias - zero * sum(w + offset), or just -sum(w + offset).
  kColumnOffsets,  // int32.
  kColumnScales,   // float.
  kColumnShifts,   // float.
  kPanelHeaders,
};

inline constexpr int32_t kLimbZero = 128;

// Rows are read a step at a time: four bytes, which hold `group` elements. Steps come in runs that
// are contiguous, such as the lines of a convolution's window.
struct ByteRows {
  const std::byte* data;
  int64_t count;
  const int64_t* row_offsets;
  absl::Span<const int64_t> step_offsets;  // From the start of a row.
  int64_t run_steps;
  // Four bytes for each row, its sum. Null if all offsets are zero.
  const std::byte* sums;
  // Whether all columns have one offset, by which `sums` have been multiplied.
  bool sums_are_offset;
  int32_t zero;
  float scale;
  const float* units;  // Of limbs: the value of the lowest bit, for each three rows.
  // If not null, each row has its own, and `zero` is 0.
  const uint8_t* row_zeros;
  const float* row_scales;
};

// Some rows times one panel.
struct BytePanelProduct {
  ByteRows rows;
  const std::byte* panel;
  int64_t columns;
  // At the first row and column. With `bytes`, only its stride counts.
  Epilogue out;
  uint8_t* bytes;
  ByteOutput quantization;
};

struct ByteGemmTiles {
  static const ByteGemmTiles& ForBytes(Isa isa);
  static const ByteGemmTiles& ForFloats(Isa isa);
  // May be tiles of limbs.
  static const ByteGemmTiles& ForDenseFloats(Isa isa, int64_t depth);

  int64_t element_bytes() const { return 4 / group; }

  int64_t group;
  int64_t limbs;  // 1 or 3.
  int64_t vector_columns;
  int64_t max_vectors;
  void (*multiply)(const BytePanelProduct&);
  // Makes elements of rows: `before` of padding, `count` from the input, and `after` of padding. It
  // may write a vector too many.
  void (*stage)(const std::byte* from, int64_t before, int64_t count, int64_t after,
                const ByteInput& input, std::byte* to);
  // In place of that, makes `count` rows of floats into limbs, whose zero point is kLimbZero.
  void (*split)(const float* from, int64_t count, int64_t depth, std::byte* to, int64_t stride,
                float* units);
  // Multiplies each sum by `factor`, and may write three too many.
  void (*sum_rows)(const ByteRows& rows, int32_t factor, std::byte* sums);
};

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_INT8_GEMM_TILES_H_
