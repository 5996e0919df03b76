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

// Whether two dimensions are equal in every run, and whether they could be in some.
bool SurelyEqual(const Dim& a, const Dim& b);
bool MaybeEqual(const Dim& a, const Dim& b);
bool SurelySameDims(const std::optional<Dims>& a, const std::optional<Dims>& b);

// The better known of two dimensions that must be equal; `a` if neither is better.
const Dim& BetterKnown(const Dim& a, const Dim& b);

// All that two descriptions of one tensor say, or nothing if they contradict each other.
std::optional<TensorType> Merge(const TensorType& a, const TensorType& b);

// A dimension's name means nothing outside its own graph.
TensorType WithoutNames(TensorType type);

// NumPy's rule. An unknown rank on either side gives an unknown rank.
absl::StatusOr<std::optional<Dims>> Broadcast(const std::optional<Dims>& a,
                                              const std::optional<Dims>& b);

// The dimensions of `type`, which must have rank `rank` if its rank is known. `role` names the
// operand in the error.
absl::StatusOr<Dims> DimsOfRank(const TensorType& type, int rank, std::string_view role);

// An axis in [-rank, rank) as one in [0, rank).
absl::StatusOr<int> NormalizeAxis(int64_t axis, int rank);
// The same for several, which must differ.
absl::StatusOr<std::vector<int>> NormalizeAxes(absl::Span<const int64_t> axes, int rank);

}  // namespace troupe

#endif  // TROUPE_GRAPH_BASE_DIMS_H_
