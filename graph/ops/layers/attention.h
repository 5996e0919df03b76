// The fused operator Attention: softmax(scale * query . key + mask) . value.
#ifndef TROUPE_GRAPH_OPS_LAYERS_ATTENTION_H_
#define TROUPE_GRAPH_OPS_LAYERS_ATTENTION_H_

#include <cstdint>

#include "troupe/attributes.h"
#include "troupe/type.h"

namespace troupe {

enum AttentionOperand : int { kAttentionQuery, kAttentionKey, kAttentionValue, kAttentionMask };

// Where an operand's elements lie once its axes are in order and broadcast.
struct StridedMatrices {
  // The offset of a matrix, by its position among `batch`.
  int64_t Start(int64_t index) const;

  Shape batch;
  Shape batch_strides;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
};

// An Attention at shapes that inference accepts. `mask` is empty if there is none.
struct AttentionShape {
  AttentionShape(const Attributes& attributes, const Shape& query_shape, const Shape& key_shape,
                 const Shape& value_shape, const Shape& mask_shape, const Shape& output_shape);

  int64_t heads;  // The matrices of the whole batch.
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
