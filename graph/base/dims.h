// Reasoning about dimensions that may not be known, for inference.
#ifndef TROUPE_GRAPH_BASE_DIMS_H_
#define TROUPE_GRAPH_BASE_DIMS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "troupe/type.h"

namespace troupe {

Dims ToDims(absl::Span<const int64_t> shape);
int64_t Product(absl::Span<const int64_t> sizes);

// SurelyEqual says that two dimensions are equal in every run. MaybeEqual says that nothing known
// so far rules it out.
bool SurelyEqual(const Dim& a, const Dim& b);
bool MaybeEqual(const Dim& a, const Dim& b);
bool SurelySameDims(const std::optional<Dims>& a, const std::optional<Dims>& b);

// Of two dimensions that must be equal, the one that says more: a number before a name, and a name
// before unknown. On a tie it is `a`.
const Dim& BetterKnown(const Dim& a, const Dim& b);

// Combines what two types say about the same tensor. Returns nothing if they contradict each other.
std::optional<TensorType> Merge(const TensorType& a, const TensorType& b);

// Makes named dimensions unknown. A name is meaningful only within its own graph, so a type must
// lose its names before it is used in another.
TensorType WithoutNames(TensorType type);

// The shape that `a` and `b` broadcast to by NumPy's rule. If either rank is unknown, so is the
// result's.
absl::StatusOr<std::optional<Dims>> Broadcast(const std::optional<Dims>& a,
                                              const std::optional<Dims>& b);

// The dimensions of `type`, which must have rank `rank` if its rank is known. `role` names the
// operand in the error.
absl::StatusOr<Dims> DimsOfRank(const TensorType& type, int rank, std::string_view role);

// Converts an axis in [-rank, rank), which may count from the end, to one in [0, rank).
absl::StatusOr<int> NormalizeAxis(int64_t axis, int rank);
// The same for several axes. Naming one twice is an error.
absl::StatusOr<std::vector<int>> NormalizeAxes(absl::Span<const int64_t> axes, int rank);

}  // namespace troupe

#endif  // TROUPE_GRAPH_BASE_DIMS_H_
