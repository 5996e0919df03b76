// Converting a tensor to another dtype or quantisation, as is needed between two models or at a
// graph's inputs and outputs.
#ifndef TROUPE_GRAPH_OPS_LAYERS_CONVERSION_H_
#define TROUPE_GRAPH_OPS_LAYERS_CONVERSION_H_

#include "graph/ir/op_id.h"
#include "troupe/attributes.h"
#include "troupe/type.h"

namespace troupe {

// Whether it is floating-point or quantised. Any such type converts to any other.
bool HoldsRealNumbers(const TensorType& type);

// Whether the two have the same dtype and quantisation, whatever their dimensions.
bool SameElements(const TensorType& a, const TensorType& b);

// True if both hold real numbers. It is also true if they have the same dtype, since plain integers
// may be read as quantised ones, and the reverse.
bool CanConvert(const TensorType& from, const TensorType& to);

struct ConversionStep {
  OpId op;
  Attributes attributes;
  TensorType result;  // Without dimensions.
};

// A conversion may take several nodes, and this gives the first. The types must be convertible, and
// must not have the same elements already.
ConversionStep FirstConversionStep(const TensorType& from, const TensorType& to);

}  // namespace troupe

#endif  // TROUPE_GRAPH_OPS_LAYERS_CONVERSION_H_
