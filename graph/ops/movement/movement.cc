#include "graph/ops/movement/movement.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "graph/base/dims.h"
#include "graph/base/size_limits.h"

namespace troupe::ops {

absl::Status CheckIndexOperand(const NodeView& node, int index, std::string_view role) {
  if (!node.has_input(index)) return absl::OkStatus();
  const DType dtype = node.input(index).dtype;
  if (dtype == DType::kInt32 || dtype == DType::kInt64) return absl::OkStatus();
  return Invalid(role, " must be int32 or int64, not ", dtype);
}

absl::Status CheckSingleElement(const NodeView& node, int index, std::string_view role) {
  if (!node.has_input(index) || !node.input(index).dims) return absl::OkStatus();
  for (const Dim& dim : *node.input(index).dims) {
    if (!MaybeEqual(dim, 1)) {
      return Invalid(role, " must have one element, but is ", node.input(index));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckSameElements(const NodeView& node, int index, std::string_view role) {
  if (!node.has_input(index)) return absl::OkStatus();
  const TensorType& first = node.input(0);
  const TensorType& other = node.input(index);
  if (other.dtype != first.dtype) {
    return Invalid(role, " must be ", first.dtype, " like the first operand, not ", other.dtype);
  }
  if (other.quantization && other.quantization != first.quantization) {
    return Unsupported(role, " must be quantised like the first operand");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<Elements>> IndexList(const NodeView& node, int index,
                                                  std::string_view role) {
  TROUPE_RETURN_IF_ERROR(CheckIndexOperand(node, index, role));
  if (!node.has_input(index) || !node.input(index).dims) return std::nullopt;
  const Dims& dims = *node.input(index).dims;
  if (dims.size() > 1) return Invalid(role, " must be a vector, but is ", node.input(index));
  const int64_t length = dims.empty() ? 1 : dims[0].size();
  if (length < 0) return std::nullopt;
  if (length > kMaxOutputs) return Invalid(role, " is too long, at ", length, " elements");

  if (const auto numbers = node.ints(index)) {
    Elements list;
    for (const int64_t number : *numbers) list.push_back({.number = number});
    return list;
  }
  return node.elements(index).value_or(Elements(length));
}

absl::StatusOr<std::optional<std::vector<int>>> ListedAxes(const NodeView& node, int index,
                                                           int rank, int fallback) {
  std::optional<std::vector<int64_t>> axes;
  if (node.has_input(index)) {
    TROUPE_RETURN_IF_ERROR(IndexList(node, index, "axes").status());
    axes = node.ints(index);
    if (!axes) return std::nullopt;
  } else {
    axes.emplace(fallback);
    std::iota(axes->begin(), axes->end(), 0);
  }
  return NormalizeAxes(*axes, rank);
}

std::optional<Elements> VectorElements(const NodeView& node, int index) {
  const std::optional<Dims>& dims = node.input(index).dims;
  return dims && dims->size() == 1 ? node.elements(index) : std::nullopt;
}

absl::Status AddMoved(Inference& node, std::optional<Dims> dims, std::optional<Elements> elements) {
  TensorType type = node.input(0);
  if (type.quantization && type.quantization->scales.size() > 1) {
    return Unsupported("an operand that is quantised along an axis is not supported");
  }
  type.dims = std::move(dims);
  node.AddOutput(std::move(type), std::move(elements));
  return absl::OkStatus();
}

Dim DimSum(const Dim& a, const Dim& b) {
  if (a.size() == 0) return b;
  if (b.size() == 0) return a;
  if (!a.is_constant() || !b.is_constant()) return {};
  int64_t sum = 0;
  return __builtin_add_overflow(a.size(), b.size(), &sum) ? INT64_MAX : sum;
}

Dim DimProduct(const Dim& a, const Dim& b) {
  if (a.size() == 1 || b.size() == 0) return b;
  if (b.size() == 1 || a.size() == 0) return a;
  if (!a.is_constant() || !b.is_constant()) return {};
  int64_t product = 0;
  return __builtin_mul_overflow(a.size(), b.size(), &product) ? INT64_MAX : product;
}

Dim DimProduct(absl::Span<const Dim> dims) {
  Dim product = 1;
  for (const Dim& dim : dims) product = DimProduct(product, dim);
  return product;
}

}  // namespace troupe::ops
