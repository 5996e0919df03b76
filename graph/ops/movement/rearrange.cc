// Operators that put the same elements in another order, or in more or fewer tensors.
#include "graph/ops/movement/rearrange.h"

#include <algorithm>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "graph/base/dims.h"
#include "graph/base/size_limits.h"
#include "graph/ops/movement/movement.h"
#include "graph/ops/registry.h"

namespace troupe {

Shape TransposePermutation(const Attributes& attributes, int rank) {
  const absl::Span<const int64_t> given = attr::kPerm.Of(attributes);
  Shape perm(rank);
  for (int i = 0; i < rank; ++i) perm[i] = given.empty() ? rank - 1 - i : (given[i] + rank) % rank;
  return perm;
}

namespace ops {
namespace {

// Follows the elements of a small matrix through a Transpose. Exporters compute a Pad's amounts
// that way, and inference needs them for the padded shape.
std::optional<Elements> TransposedElements(const NodeView& node) {
  const std::optional<Elements> whole = node.elements(0);
  if (!whole || node.input(0).dims->size() != 2 ||
      TransposePermutation(node.attributes(), 2)[0] == 0) {
    return std::nullopt;
  }
  const int64_t rows = node.input_shape(0)[0];
  const int64_t columns = node.input_shape(0)[1];
  Elements transposed;
  for (int64_t i = 0; i < rows * columns; ++i)
    transposed.push_back((*whole)[i % rows * columns + i / rows]);
  return transposed;
}

absl::Status InferTranspose(Inference& node) {
  TensorType type = node.input(0);
  const absl::Span<const int64_t> given = attr::kPerm.Of(node);
  if (type.dims || !given.empty()) {
    const int rank = static_cast<int>(given.empty() ? type.dims->size() : given.size());
    TROUPE_RETURN_IF_ERROR(Annotate(NormalizeAxes(given, rank).status(), "perm"));
    TROUPE_ASSIGN_OR_RETURN(const Dims dims, DimsOfRank(type, rank, "an operand with this perm"));
    const Shape perm = TransposePermutation(node.attributes(), rank);
    type.dims.emplace();
    for (const int64_t axis : perm) type.dims->push_back(dims[axis]);
    if (type.quantization && type.quantization->scales.size() > 1) {
      int& axis = type.quantization->axis;
      axis = static_cast<int>(std::find(perm.begin(), perm.end(), axis) - perm.begin());
    }
  }
  node.AddOutput(std::move(type), TransposedElements(node));
  return absl::OkStatus();
}

std::optional<Elements> JoinedElements(const NodeView& node, const Dims& dims) {
  if (dims.size() != 1 || !dims[0].is_constant() || dims[0].size() > kMaxTrackedElements ||
      !CheckIndexOperand(node, 0, "").ok()) {
    return std::nullopt;
  }
  Elements joined;
  for (int i = 0; i < node.num_inputs(); ++i) {
    const Elements part = node.elements(i).value_or(Elements(node.input_shape(i)[0]));
    joined.insert(joined.end(), part.begin(), part.end());
  }
  return joined;
}

// The size that `parts`, which are joined along `axis`, share along `other`, or nothing if they
// disagree. A part that adds nothing may have a size of 0 there. So of a part that might add
// nothing, neither a 0 nor a name says what the size is.
std::optional<Dim> SharedDim(absl::Span<const Dims> parts, int axis, int other) {
  Dim shared;
  bool all_alike = true;
  for (const Dims& part : parts) {
    const Dim& dim = part[other];
    all_alike &= dim == parts[0][other];
    if (part[axis].size() <= 0 && dim.size() <= 0) continue;
    if (!MaybeEqual(shared, dim)) return std::nullopt;
    shared = BetterKnown(shared, dim);
  }
  return all_alike ? parts[0][other] : shared;
}

absl::Status InferConcat(Inference& node) {
  std::optional<Dims> dims;
  for (int i = 0; i < node.num_inputs(); ++i) {
    TROUPE_RETURN_IF_ERROR(CheckSameElements(node, i, "each part"));
    if (!dims) dims = node.input(i).dims;
  }
  if (!dims) return AddMoved(node, std::nullopt);
  const int rank = static_cast<int>(dims->size());
  TROUPE_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(attr::kAxis.Of(node), rank));

  Dim total = 0;
  std::vector<Dims> parts(node.num_inputs());
  for (int i = 0; i < node.num_inputs(); ++i) {
    TROUPE_ASSIGN_OR_RETURN(parts[i], DimsOfRank(node.input(i), rank, "each part"));
    total = DimSum(total, parts[i][axis]);
  }
  for (int other = 0; other < rank; ++other) {
    if (other == axis) continue;
    const std::optional<Dim> shared = SharedDim(parts, axis, other);
    if (!shared) {
      const auto write = [](std::string* text, const Dims& part) { *text += Cat(part); };
      return Invalid("cannot join ", absl::StrJoin(parts, " and ", write), " along axis ", axis);
    }
    (*dims)[other] = *shared;
  }
  (*dims)[axis] = total;
  return AddMoved(node, dims, JoinedElements(node, *dims));
}

absl::StatusOr<Dims> EvenParts(const Dim& whole, int64_t count) {
  if (count == 1) return Dims{whole};
  if (!whole.is_constant()) return Dims(count);
  const int64_t size = whole.size() / count + (whole.size() % count != 0 ? 1 : 0);
  const int64_t last = whole.size() - size * (count - 1);
  if (last < 0) return Invalid("cannot split a dimension of ", whole, " into ", count, " parts");
  Dims parts(count, size);
  parts.back() = last;
  return parts;
}

absl::StatusOr<Dims> ListedParts(const Dim& whole, const Elements& sizes) {
  Dims parts;
  Dim total = 0;
  std::optional<size_t> open_part;
  for (const Element& size : sizes) {
    if (size.number == -1 && !open_part) {
      open_part = parts.size();
    } else if (size.number.value_or(0) < 0) {
      return Invalid("a part has size ", *size.number, "; only one -1 is allowed");
    } else {
      total = DimSum(total, size.AsDim());
    }
    parts.push_back(size.AsDim());
  }
  if (!whole.is_constant() || !total.is_constant()) return parts;
  if (open_part ? total.size() > whole.size() : total != whole) {
    return Invalid("the sizes add up to ", total, ", but the dimension is ", whole);
  }
  if (open_part) parts[*open_part] = whole.size() - total.size();
  return parts;
}

absl::Status InferSplit(Inference& node) {
  TROUPE_ASSIGN_OR_RETURN(auto sizes, IndexList(node, 1, "sizes"));
  int64_t count = attr::kCount.Of(node);
  if (count == 0 && sizes) count = std::ssize(*sizes);
  if (count < 1 || count > kMaxOutputs) {
    return Invalid("count must be from 1 to ", kMaxOutputs, ", not ", count);
  }
  if (node.has_input(1) && !sizes) sizes.emplace(count);
  if (sizes && std::ssize(*sizes) != count) {
    return Invalid("there are ", sizes->size(), " sizes for ", count, " parts");
  }

  std::optional<Dims> dims = node.input(0).dims;
  if (!dims) {
    for (int64_t i = 0; i < count; ++i) TROUPE_RETURN_IF_ERROR(AddMoved(node, std::nullopt));
    return absl::OkStatus();
  }
  TROUPE_ASSIGN_OR_RETURN(const int axis,
                          NormalizeAxis(attr::kAxis.Of(node), static_cast<int>(dims->size())));
  Dim& dim = (*dims)[axis];
  TROUPE_ASSIGN_OR_RETURN(const Dims parts,
                          sizes ? ListedParts(dim, *sizes) : EvenParts(dim, count));
  std::optional<Elements> rest = VectorElements(node, 0);
  if (!std::all_of(parts.begin(), parts.end(), std::mem_fn(&Dim::is_constant))) rest.reset();
  for (const Dim& part : parts) {
    dim = part;
    std::optional<Elements> elements;
    if (rest) {
      elements.emplace(rest->begin(), rest->begin() + part.size());
      rest->erase(rest->begin(), rest->begin() + part.size());
    }
    TROUPE_RETURN_IF_ERROR(AddMoved(node, dims, std::move(elements)));
  }
  return absl::OkStatus();
}

template <bool kToSpace>
absl::Status InferBlockMove(Inference& node) {
  const int64_t block = attr::kBlock.Of(node);
  if (block < 1 || block > INT16_MAX) return Invalid("a block of ", block, " is out of range");
  TROUPE_ASSIGN_OR_RETURN(Dims dims, DimsOfRank(node.input(0), 4, "the image"));
  for (int axis = 1; axis < 4; ++axis) {
    const bool is_depth = axis == 3;
    const int64_t factor = is_depth ? block * block : block;
    Dim& dim = dims[axis];
    if (is_depth != kToSpace) {
      dim = DimProduct(dim, factor);
    } else if (!dim.is_constant()) {
      dim = Dim();
    } else if (dim.size() % factor == 0) {
      dim = dim.size() / factor;
    } else {
      return Invalid("axis ", axis, " of ", node.input(0), " is not a multiple of ", factor);
    }
  }
  return AddMoved(node, std::move(dims));
}

absl::Status InferReverseSequence(Inference& node) {
  TROUPE_RETURN_IF_ERROR(CheckIndexOperand(node, 1, "lengths"));
  TROUPE_ASSIGN_OR_RETURN(const Dims lengths, DimsOfRank(node.input(1), 1, "lengths"));
  const std::optional<Dims>& dims = node.input(0).dims;
  if (dims) {
    const int64_t given[] = {attr::kBatchAxis.Of(node), attr::kTimeAxis.Of(node)};
    TROUPE_ASSIGN_OR_RETURN(const auto axes, NormalizeAxes(given, static_cast<int>(dims->size())));
    if (!MaybeEqual(lengths[0], (*dims)[axes[0]])) {
      return Invalid("there are ", lengths[0], " lengths for a batch of ", (*dims)[axes[0]]);
    }
  }
  return AddMoved(node, dims);
}

constexpr OpDef kRearrangeOps[] = {
    {.id = OpId::kTranspose,
     .summary = "x: Axis i of the result is axis perm[i] of x. By default the axes are reversed.",
     .attributes = {OptionalAttribute(attr::kPerm)},
     .infer = InferTranspose,
     .moves_data = true},
    {.id = OpId::kConcat,
     .summary = "parts...: The parts joined along `axis`. A part of size 0 along it may have 0 for "
                "any other size too.",
     .max_inputs = kVariadic,
     .attributes = {IntAttribute(attr::kAxis)},
     .infer = InferConcat,
     .moves_data = true},
    {.id = OpId::kSplit,
     .summary = "x, [sizes]: `count` parts of x along `axis`. One of the sizes may be -1, for what "
                "remains; without sizes the parts are equal, but the last may be smaller. `count` "
                "may be left out if the number of sizes is known.",
     .max_inputs = 2,
     .attributes = {IntAttribute(attr::kAxis), IntAttribute(attr::kCount)},
     .infer = InferSplit,
     .shape_operands = Operands(1),
     .moves_data = true},
    {.id = OpId::kDepthToSpace,
     .summary = "x[N,H,W,C]: Spreads each pixel over `block` by `block` pixels. The channels of x "
                "are ordered (row, column, channel) in mode dcr and (channel, row, column) in crd.",
     .attributes = {RequiredAttribute(attr::kBlock), ChoiceAttribute(attr::kMode, "dcr|crd")},
     .infer = InferBlockMove<true>,
     .moves_data = true},
    {.id = OpId::kSpaceToDepth,
     .summary = "x[N,H,W,C]: The inverse of DepthToSpace.",
     .attributes = {RequiredAttribute(attr::kBlock), ChoiceAttribute(attr::kMode, "dcr|crd")},
     .infer = InferBlockMove<false>,
     .moves_data = true},
    {.id = OpId::kReverseSequence,
     .summary = "x, lengths: For each index i along `batch_axis`, reverses the first lengths[i] "
                "steps along `time_axis`.",
     .min_inputs = 2,
     .attributes = {IntAttribute(attr::kBatchAxis, 1), IntAttribute(attr::kTimeAxis)},
     .infer = InferReverseSequence,
     .moves_data = true},
};

}  // namespace

absl::Span<const OpDef> RearrangeOps() { return kRearrangeOps; }

}  // namespace ops
}  // namespace troupe
