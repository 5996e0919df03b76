// The fused operator Attention: softmax(scale * query . key + mask) . value.
#ifndef TROUPE_GRAPH_OPS_LAYERS_ATTENTION_H_
#define TROUPE_GRAPH_OPS_LAYERS_ATTENTION_H_

#include <cstdint>

#include "troupe/attributes.h"
#include "troupe/type.h"

namespace troupe {

enum AttentionOperand : int { kAttentionQuery, kAttentionKey, kAttentionValue, kAttentionMask };

// The strides with which to read an operand as a batch of matrices, without transposing or
// broadcasting it in memory.
struct StridedMatrices {
  // The offset, in elements, of the matrix at flat position `index` within `batch`.
  int64_t Start(int64_t index) const;

  Shape batch;
  Shape batch_strides;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
};

// The sizes and strides of an Attention node, for shapes that inference has accepted. Pass an empty
// `mask_shape` if there is no mask.
struct AttentionShape {
  AttentionShape(const Attributes& attributes, const Shape& query_shape, const Shape& key_shape,
                 const Shape& value_shape, const Shape& mask_shape, const Shape& output_shape);

  int64_t heads;  // The number of matrices: the heads of all items of the batch.
  int64_t queries;
  int64_t keys;
  int64_t depth;
  int64_t value_depth;
  StridedMatrices query;   // [queries, depth]
  StridedMatrices key;     // [depth, keys]
  StridedMatrices value;   // [keys, value_depth]
  StridedMatrices mask;    // [queries, keys]
  StridedMatrices output;  // [queries, value_depth]
};

}  // namespace troupe

#endif  // TROUPE_GRAPH_OPS_LAYERS_ATTENTION_H_
