// How a tensor gets another dtype or quantisation, on an edge between models or at a boundary.
#ifndef TROUPE_GRAPH_OPS_LAYERS_CONVERSION_H_
#define TROUPE_GRAPH_OPS_LAYERS_CONVERSION_H_

#include "graph/ir/op_id.h"
#include "troupe/attributes.h"
#include "troupe/type.h"

namespace troupe {

// Whether it is floating-point or quantised. Any such type converts to any other.
bool HoldsRealNumbers(const TensorType& type);

// Whether the two differ in nothing but their dimensions.
bool SameElements(const TensorType& a, const TensorType& b);

// Beyond real numbers: plain integers may be read as quantised ones of their dtype, and the
// reverse.
bool CanConvert(const TensorType& from, const TensorType& to);

struct ConversionStep {
  OpId op;
  Attributes attributes;
  TensorType result;  // Without dimensions.
};

// The first node on the way from `from` to `to`, which must be convertible and not the same.
ConversionStep FirstConversionStep(const TensorType& from, const TensorType& to);

}  // namespace troupe

#endif  // TROUPE_GRAPH_OPS_LAYERS_CONVERSION_H_
