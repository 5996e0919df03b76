#ifndef TROUPE_KERNELS_SIMD_INT8_GEMM_H_
#define TROUPE_KERNELS_SIMD_INT8_GEMM_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "graph/ops/layers/window.h"
#include "kernels/simd/gemm/gemm.h"
#include "kernels/simd/int8/packing.h"
#include "kernels/simd/tiling/pixel_blocks.h"
#include "kernels/simd/vector/sizes.h"

namespace troupe::simd {

// The operands of one product by 8-bit weights.
struct Int8Product {
  const std::byte* x;
  Int8Input input;
  const std::byte* packed;
  // With `bytes`, only its stride counts.
  Epilogue out;
  uint8_t* bytes = nullptr;
  Int8Output quantization;
  // As in Int8Rows. Only for dense rows.
  const uint8_t* row_zeros = nullptr;
  const float* row_scales = nullptr;
};

// A convolution by packed 8-bit weights, at known shapes. Its windows are the rows of a matrix,
// read from a copy of a block of the input that is padded, and converted for the tiles.
class Int8Gemm {
 public:
  // `x` is the type of the input. `panels` must outlive this.
  Int8Gemm(Isa isa, const Int8Panels& panels, DType x, int64_t images, const Window& window);
  // A product of dense rows.
  Int8Gemm(Isa isa, const Int8Panels& panels, DType x, int64_t rows)
      : Int8Gemm(isa, panels, x, rows, Window()) {}

  // How much of the context's scratch `Multiply` uses.
  int64_t scratch_bytes() const { return shares_panels_ ? staging_bytes() : 0; }
  void Multiply(KernelContext& context, const Int8Product& product) const;

 private:
  using Visit = absl::FunctionRef<void(int64_t first_row, const Int8Rows& rows)>;

  int64_t limbs() const { return panels_.tiles->limbs; }
  int64_t MaxBlockRows() const;
  void ListOffsets();
  int64_t items() const { return is_dense_ ? DivideUp(rows_, Gemm::kRowGrain) : blocks_.items(); }
  int64_t staging_bytes() const { return staged_bytes_ + panels_.SumBytes(limbs() * block_rows_); }

  void ForEachBlock(const Int8Product& product, int64_t begin, int64_t end, std::byte* staged,
                    Visit visit) const;
  void StageRows(const Int8Product& product, int64_t first, int64_t count, std::byte* staged,
                 Int8Rows& rows) const;
  void StageWindows(const Int8Product& product, const PixelBlock& block, std::byte* staged) const;
  void MultiplyPanels(const Int8Product& product, int64_t first_row, const Int8Rows& rows,
                      int64_t group, WindowAxis::Range panels) const;

  Isa isa_;
  const Int8Panels& panels_;
  Window window_;
  int64_t rows_;
  int64_t channels_;
  int64_t input_pixel_bytes_;
  bool is_dense_;
  // Whether threads share out the panels and not the rows. Each reads all of the other operand.
  bool shares_panels_;
  int64_t block_rows_;
  PixelBlocks blocks_;
  // Of the copy. There is none of dense rows that suit the tiles as they are.
  int64_t line_bytes_ = 0;
  int64_t plane_bytes_ = 0;
  int64_t staged_bytes_ = 0;
  double item_ns_;  // Of a ParallelFor.
  std::vector<int64_t> row_offsets_;
  std::vector<int64_t> step_offsets_;
};

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_INT8_GEMM_H_
