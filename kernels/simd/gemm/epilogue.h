#ifndef TROUPE_KERNELS_SIMD_GEMM_EPILOGUE_H_
#define TROUPE_KERNELS_SIMD_GEMM_EPILOGUE_H_

#include <cstdint>

#include "graph/ops/layers/fused_linear.h"
#include "kernels/common/isa.h"
#include "troupe/context.h"

namespace troupe::simd {

// Where a matrix of sums goes, and what happens to it on the way:
//   output = activation(bias + sums + residual).
// In a convolution the rows are pixels and the columns are channels.
struct Epilogue {
  // The epilogue of a node whose operands are in the order of LayerOperand.
  static Epilogue OfLayer(KernelContext& context, const Activation& activation,
                          LayerOperand bias = kLayerBias);

  // The epilogue of the submatrix that starts at `row` and `column`.
  Epilogue At(int64_t row, int64_t column) const {
    const bool adds = residual != nullptr && column < residual_columns;
    return {.output = output + row * stride + column,
            .stride = stride,
            .bias = bias != nullptr ? bias + column : nullptr,
            .residual = adds ? residual + row * residual_stride + column : nullptr,
            .residual_stride = residual_stride,
            .residual_columns = adds ? residual_columns - column : 0,
            .activation = activation,
            .slopes = slopes != nullptr ? slopes + column : nullptr};
  }

  // Makes the sums add to the output's present contents, by using those as the residual.
  void AddToOutput(int64_t columns) {
    residual = output;
    residual_stride = stride;
    residual_columns = columns;
  }

  // Register tiles apply kClamp and kPRelu themselves. The other activations would add too much
  // code to every tile, so FinishActivation applies them afterwards.
  bool NeedsSecondPass() const { return activation.kind > Activation::Kind::kPRelu; }

  float* output = nullptr;
  int64_t stride = 0;
  const float* bias = nullptr;
  const float* residual = nullptr;
  int64_t residual_stride = 0;
  int64_t residual_columns = 0;  // Columns from here on have no residual.
  Activation activation;
  const float* slopes = nullptr;  // For kPRelu: one for each column.
};

// Applies an activation that NeedsSecondPass, in place.
void ApplySecondPass(Isa isa, const Epilogue& epilogue, int64_t rows, int64_t columns);

// Applies the activation if the tiles have not. Call it while the outputs are still in the cache.
inline void FinishActivation(Isa isa, const Epilogue& epilogue, int64_t rows, int64_t columns) {
  if (epilogue.NeedsSecondPass()) ApplySecondPass(isa, epilogue, rows, columns);
}

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_GEMM_EPILOGUE_H_
