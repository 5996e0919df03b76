// Translates an NNAPI model into a Troupe graph. The model's operations must have been sorted.
#ifndef TROUPE_EXECUTOR_NNAPI_TRANSLATE_H_
#define TROUPE_EXECUTOR_NNAPI_TRANSLATE_H_

#include <cstddef>
#include <vector>

#include "executor/nnapi/model.h"
#include "troupe/builder.h"

namespace troupe::nnapi {

// The graph has the model's outputs, and its inputs but for those at the `omitted` positions, which
// are in ascending order.
absl::StatusOr<Graph> Translate(const Model& model, Indices omitted = {});

// Adds the model's operations to `builder`, and returns its outputs.
absl::StatusOr<std::vector<Value>> Inline(const Model& model, GraphBuilder& builder,
                                          absl::Span<const Value> arguments);

// Whether a finished model's operation at that position can run.
bool IsSupported(const Model& model, size_t operation);

}  // namespace troupe::nnapi

#endif  // TROUPE_EXECUTOR_NNAPI_TRANSLATE_H_
