#ifndef TROUPE_GRAPH_FORMATS_LOWERING_EINSUM_H_
#define TROUPE_GRAPH_FORMATS_LOWERING_EINSUM_H_

#include <string>

#include "absl/status/statusor.h"
#include "graph/formats/lowering/emitter.h"

namespace troupe {

// NumPy's einsum as transposes, sums and matrix products, taking the operands from left to right.
absl::StatusOr<Value> EmitEinsum(Emitter& e, std::string equation, absl::Span<const Value> inputs);

}  // namespace troupe

#endif  // TROUPE_GRAPH_FORMATS_LOWERING_EINSUM_H_
