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
  // For a node whose operands are laid out as LayerOperand says.
  static Epilogue OfLayer(KernelContext& context, const Activation& activation,
                          LayerOperand bias = kLayerBias);

  // The same, with its origin moved.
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

  // Makes the residual what the output holds already.
  void AddToOutput(int64_t columns) {
    residual = output;
    residual_stride = stride;
    residual_columns = columns;
  }

  // Tiles apply kClamp and kPRelu in registers. The others would be long code in every tile.
  bool NeedsSecondPass() const { return activation.kind > Activation::Kind::kPRelu; }

  float* output = nullptr;
  int64_t stride = 0;
  const float* bias = nullptr;
  const float* residual = nullptr;
  int64_t residual_stride = 0;
  int64_t residual_columns = 0;  // Later columns get nothing.
  Activation activation;
  const float* slopes = nullptr;  // Of kPRelu.
};

// The second pass, if one is needed, over outputs that should still be in the cache.
void FinishActivation(Isa isa, const Epilogue& epilogue, int64_t rows, int64_t columns);

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_GEMM_EPILOGUE_H_
