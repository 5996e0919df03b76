// Finding the Quantize and Dequantize nodes that the passes on 8-bit tensors fuse.
#ifndef TROUPE_GRAPH_PASSES_EDITING_CONVERSIONS_H_
#define TROUPE_GRAPH_PASSES_EDITING_CONVERSIONS_H_

#include <optional>

#include "graph/passes/editing/editor.h"

namespace troupe {

// A Quantize or a Dequantize between float32 and 8 bits, whose scales are attributes.
struct Int8Conversion {
  bool per_tensor() const { return quantization.scales.size() == 1; }

  Node node;
  Quantization quantization;  // Its axis is not negative.
};

std::optional<Int8Conversion> AsInt8Conversion(const Editor& editor, NodeId id);

// The Dequantize that gives `value`, which may be kNoValue.
std::optional<Int8Conversion> DequantizeBefore(const Editor& editor, ValueId value);

// The Quantize that reads `value`, if it has a single scale and nothing else uses `value`.
std::optional<Int8Conversion> QuantizeAfter(const Editor& editor, ValueId value);

// If `value` is a Dequantize of the three outputs of a DynamicQuantize, and so is a float tensor
// rounded to 8 bits, returns that DynamicQuantize. Otherwise null.
const Node* RoundingBefore(const Editor& editor, ValueId value);

}  // namespace troupe

#endif  // TROUPE_GRAPH_PASSES_EDITING_CONVERSIONS_H_
