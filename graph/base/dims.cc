#include "graph/base/dims.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "graph/base/status.h"

namespace troupe {
namespace {

std::optional<Dim> BroadcastDim(const Dim& a, const Dim& b) {
  if (a.size() == 1) return b;
  if (b.size() == 1) return a;
  if (!MaybeEqual(a, b)) return std::nullopt;
  if (a.is_constant() || b.is_constant() || a == b) return BetterKnown(a, b);
  return Dim();  // Either size might be 1 in a run, so the result could be the other.
}

}  // namespace

Dims ToDims(absl::Span<const int64_t> shape) { return {shape.begin(), shape.end()}; }

int64_t Product(absl::Span<const int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies<>());
}

bool SurelyEqual(const Dim& a, const Dim& b) { return a == b && (a.is_constant() || a.is_named()); }

bool SurelySameDims(const std::optional<Dims>& a, const std::optional<Dims>& b) {
  return a && b && std::ranges::equal(*a, *b, SurelyEqual);
}

bool MaybeEqual(const Dim& a, const Dim& b) {
  return !a.is_constant() || !b.is_constant() || a == b;
}

const Dim& BetterKnown(const Dim& a, const Dim& b) {
  const auto knowledge = [](const Dim& dim) { return 2 * dim.is_constant() + dim.is_named(); };
  return knowledge(b) > knowledge(a) ? b : a;
}

std::optional<TensorType> Merge(const TensorType& a, const TensorType& b) {
  TensorType merged = a;
  if (a.dtype == DType::kUnknown) merged.dtype = b.dtype;
  if (b.dtype != DType::kUnknown && b.dtype != merged.dtype) return std::nullopt;
  if (!a.quantization) merged.quantization = b.quantization;
  if (b.quantization && b.quantization != merged.quantization) return std::nullopt;
  if (!a.dims) merged.dims = b.dims;
  if (!a.dims || !b.dims) return merged;
  if (!std::ranges::equal(*a.dims, *b.dims, MaybeEqual)) return std::nullopt;
  std::ranges::transform(*a.dims, *b.dims, merged.dims->begin(), BetterKnown);
  return merged;
}

TensorType WithoutNames(TensorType type) {
  if (type.dims) {
    for (Dim& dim : *type.dims) dim = dim.size();
  }
  return type;
}

absl::StatusOr<std::optional<Dims>> Broadcast(const std::optional<Dims>& a,
                                              const std::optional<Dims>& b) {
  if (!a || !b) return std::optional<Dims>();
  const Dims& shorter = a->size() < b->size() ? *a : *b;
  Dims result = a->size() < b->size() ? *b : *a;
  for (size_t back = 1; back <= shorter.size(); ++back) {
    Dim& dim = result[result.size() - back];
    const std::optional<Dim> both = BroadcastDim(dim, shorter[shorter.size() - back]);
    if (!both) return Invalid("the shapes ", *a, " and ", *b, " do not broadcast");
    dim = *both;
  }
  return std::optional<Dims>(std::move(result));
}

absl::StatusOr<Dims> DimsOfRank(const TensorType& type, int rank, std::string_view role) {
  if (!type.dims) return Dims(rank);
  if (std::ssize(*type.dims) != rank)
    return Invalid(role, " must have rank ", rank, " but is ", type);
  return *type.dims;
}

absl::StatusOr<int> NormalizeAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank)
    return Invalid("axis ", axis, " is out of range for rank ", rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

absl::StatusOr<std::vector<int>> NormalizeAxes(absl::Span<const int64_t> axes, int rank) {
  std::vector<int> normal;
  for (const int64_t given : axes) {
    TROUPE_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(given, rank));
    if (std::ranges::count(normal, axis) > 0) return Invalid("axis ", given, " is given twice");
    normal.push_back(axis);
  }
  return normal;
}

}  // namespace troupe
