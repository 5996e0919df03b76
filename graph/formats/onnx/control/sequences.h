// Sequences, as tensors. lowering/datum.h describes the forms that they take.
#ifndef TROUPE_GRAPH_FORMATS_ONNX_CONTROL_SEQUENCES_H_
#define TROUPE_GRAPH_FORMATS_ONNX_CONTROL_SEQUENCES_H_

#include <cstdint>
#include <utility>

#include "graph/formats/onnx/lowering/datum.h"

namespace troupe::onnx {

Datum ListOf(ValueSpan items, DType dtype);

// The list of the `count` slices of `x` along `axis`. `sizes` is left out if they are all equal.
Datum ListOfSlices(Emitter& e, Value x, Value sizes, int64_t axis, int64_t count, bool drops_axis);

// The lengths of the slices that SplitToSequence's `split` makes of an axis, and their starts.
std::pair<Value, Value> SplitBounds(Emitter& e, Value size, Value split);

// The number of items, as a size.
Value LengthOf(Emitter& e, const Datum& sequence);

// Makes a list of slices whose number is known, or refuses them if they are very many. Anything
// else is returned as it is.
absl::StatusOr<Datum> AsListIfCounted(Emitter& e, const Datum& datum);

// An error if the items of a sequence, and `added` if it is given, are known to differ in rank.
// Only a list can hold those.
absl::Status CheckOneRank(const Emitter& e, const Datum& datum, Value added = {});

// A sequence in the form kRagged, whose parts do not depend on its length or its history. Anything
// else is returned as it is.
Datum AsRagged(Emitter& e, const Datum& datum);

// The matrix of the items' shapes, with as many columns as their rank if that is known.
Value ShapesOf(Emitter& e, const Datum& ragged);

// The items from `begin` up to `end`, which are sizes.
Datum Subsequence(Emitter& e, const Datum& ragged, Value begin, Value end);

// Joins the items of a ragged sequence along `axis`. `shapes` has their shapes, with the new axis
// already if they are to be stacked.
Value ConcatRagged(Emitter& e, Value elements, Value shapes, int64_t axis);

// The items of `first` and then those of `second`.
Datum Chained(Emitter& e, const Datum& first, const Datum& second);

}  // namespace troupe::onnx

#endif  // TROUPE_GRAPH_FORMATS_ONNX_CONTROL_SEQUENCES_H_
