// What a name in an ONNX graph stands for. Only tensors flow through a Troupe graph, so sequences,
// optionals and maps are taken apart into tensors while the model is imported.
#ifndef TROUPE_GRAPH_FORMATS_ONNX_LOWERING_DATUM_H_
#define TROUPE_GRAPH_FORMATS_ONNX_LOWERING_DATUM_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graph/formats/lowering/emitter.h"
#include "graph/formats/onnx/model/narrow_types.h"

namespace troupe::onnx {

struct Datum {
  // The form says what the parts are. A sequence keeps the cheapest of its three for as long as it
  // can, and each of them can become kRagged.
  enum class Form : uint8_t {
    kTensor,  // The tensor, which may be left out.
    kMap,     // A vector of keys, and one of values.
    kList,    // The items of a sequence whose length is known.
    // A tensor whose slices along `axis` are the items, and then vectors of their starts and their
    // lengths. Without those two, there is an item for each index, and it lacks that axis.
    kSlices,
    // A vector of all the items' elements, and a matrix with each item's shape as a row.
    kRagged
  };

  Datum(Value tensor = {}, const NarrowType* narrow = nullptr) : parts({tensor}), narrow(narrow) {}
  Datum(Form form, absl::Span<const Value> parts) : form(form), parts(parts.begin(), parts.end()) {}

  bool is_tensor() const { return form == Form::kTensor; }
  bool is_sequence() const { return form >= Form::kList; }
  // Whether it is a kSlices with an item for each index of the axis.
  bool is_stack() const { return form == Form::kSlices && parts.size() == 1; }
  bool is_left_out() const { return is_tensor() && tensor().is_left_out(); }
  // Requires is_tensor().
  Value tensor() const { return parts[0]; }

  Form form = Form::kTensor;
  absl::InlinedVector<Value, 1> parts;
  // Only an optional has this bool scalar. Where it is false, the parts hold a placeholder.
  Value present;
  const NarrowType* narrow = nullptr;  // The type that a widened tensor stands for.
  DType item_dtype = DType::kUnknown;  // For kList, which may have no parts to show it.
  int64_t axis = 0;                    // For kSlices.
  std::optional<int> item_rank;        // For kRagged.
};

using DatumList = std::vector<Datum>;

// All the tensors that make up `data`, to pass into or out of a subgraph.
ValueList Flattened(absl::Span<const Datum> data);
// The inverse: copies of `data` that are made of `values`. Requires enough of those.
DatumList Rebuilt(absl::Span<const Datum> data, absl::Span<const Value> values);

// An error unless all are plain tensors.
absl::StatusOr<ValueList> TensorsOf(absl::Span<const Datum> data);

}  // namespace troupe::onnx

#endif  // TROUPE_GRAPH_FORMATS_ONNX_LOWERING_DATUM_H_
