// Weights that are quantised in blocks: each stretch of a row has a scale of its own.
#ifndef TROUPE_GRAPH_OPS_LAYERS_BLOCKS_H_
#define TROUPE_GRAPH_OPS_LAYERS_BLOCKS_H_

#include "graph/ops/layers/fused_linear.h"

namespace troupe {

// Positions of the operands of DequantizeBlocks. All have the same axes but the last.
enum BlockOperand : int {
  kBlockIntegers,
  kBlockScales,
  kBlockZeroPoints,
  kBlockOffsets,
  kBlockScaleUnits,
  kBlockOffsetUnits,
  kBlockOperands,
};

// The operand after those, if any, names the rows to dequantise.
inline constexpr int kBlockRows = kBlockOperands;

// Where BlockMatMul has that operand. Its first five are those of any layer.
constexpr int InBlockMatMul(int operand) {
  return operand == kBlockIntegers ? kLayerWeights : kLayerSlopes + operand;
}

}  // namespace troupe

#endif  // TROUPE_GRAPH_OPS_LAYERS_BLOCKS_H_
