// Views, which give their operand's elements another shape without copying them, and the operators
// that read a shape.
#include <algorithm>
#include <utility>

#include "graph/base/dims.h"
#include "graph/base/size_limits.h"
#include "graph/ops/movement/movement.h"
#include "graph/ops/movement/regions.h"
#include "graph/ops/registry.h"

namespace troupe::ops {
namespace {

absl::Status InferIdentity(Inference& node) {
  node.AddOutput(node.input(0), node.elements(0));
  return absl::OkStatus();
}

absl::Status AddView(Inference& node, std::optional<Dims> dims) {
  return AddMoved(node, std::move(dims), node.elements(0));
}

// The size that a Reshape's -1 stands for: the product of `whole` divided by that of `part`. Named
// dimensions that appear in both cancel out.
absl::StatusOr<Dim> RemainingDim(Dims whole, const Dims& part) {
  Dim divisor = 1;
  for (const Dim& dim : part) {
    const auto twin = dim.is_named() ? std::find(whole.begin(), whole.end(), dim) : whole.end();
    if (twin != whole.end()) {
      whole.erase(twin);
    } else {
      divisor = DimProduct(divisor, dim);
    }
  }
  if (divisor.size() == 0) return Invalid("the -1 in a shape that has a 0 could be any size");
  if (!divisor.is_constant()) return Dim();

  Dim constant = 1;
  Dim variable = 1;
  for (const Dim& dim : whole) {
    Dim& factor = dim.is_constant() ? constant : variable;
    factor = DimProduct(factor, dim);
  }
  // A remainder among constants is not an error here. The caller reports it when it compares the
  // total sizes.
  if (constant.size() % divisor.size() != 0 && !variable.is_constant()) return Dim();
  return DimProduct(variable, constant.size() / divisor.size());
}

absl::Status InferReshape(Inference& node) {
  TROUPE_ASSIGN_OR_RETURN(const auto shape, IndexList(node, 1, "the shape"));
  if (!shape) return AddView(node, std::nullopt);
  const std::optional<Dims>& input = node.input(0).dims;

  // Copied dimensions are on both sides, so they take no part in working out a -1.
  Dims dims;
  Dims stated;
  Dims uncopied = input.value_or(Dims{Dim()});
  std::optional<size_t> open_axis;
  for (const Element& element : *shape) {
    const size_t axis = dims.size();
    Dim& dim = dims.emplace_back();
    if (element.number == -1 && !open_axis) {
      open_axis = axis;
    } else if (element.number.value_or(0) < 0) {
      return Invalid("the shape has ", *element.number, " at ", axis, "; only one -1 is allowed");
    } else if (element.number != 0 || !attr::kCopyZeros.Of(node)) {
      stated.push_back(dim = element.AsDim());
    } else if (input) {
      if (axis >= input->size()) {
        return Invalid("the shape copies dimension ", axis, " of ", node.input(0));
      }
      dim = std::exchange(uncopied[axis], 1);
    }
  }
  if (open_axis) {
    TROUPE_ASSIGN_OR_RETURN(dims[*open_axis], RemainingDim(std::move(uncopied), stated));
  }
  if (input && !MaybeEqual(DimProduct(*input), DimProduct(dims))) {
    const auto numbers = node.ints(1);
    return Invalid("cannot reshape ", node.input(0), " to ", numbers ? Cat(*numbers) : Cat(dims));
  }
  return AddView(node, std::move(dims));
}

absl::Status InferFlatten(Inference& node) {
  if (!node.input(0).dims) return AddView(node, Dims(2));
  const absl::Span<const Dim> dims = *node.input(0).dims;
  const int rank = static_cast<int>(dims.size());
  int64_t axis = attr::kAxis.Of(node);
  if (axis != rank) {
    TROUPE_ASSIGN_OR_RETURN(axis, NormalizeAxis(axis, rank));
  }
  return AddView(node, Dims{DimProduct(dims.first(axis)), DimProduct(dims.subspan(axis))});
}

absl::Status SqueezeAllOnes(Inference& node) {
  Dims dims;
  for (const Dim& dim : *node.input(0).dims) {
    if (!dim.is_constant()) return AddView(node, std::nullopt);
    if (dim.size() != 1) dims.push_back(dim);
  }
  return AddView(node, std::move(dims));
}

absl::Status InferSqueeze(Inference& node) {
  TROUPE_ASSIGN_OR_RETURN(const auto list, IndexList(node, 1, "axes"));
  if (!node.input(0).dims) return AddView(node, std::nullopt);
  if (!node.has_input(1)) return SqueezeAllOnes(node);
  if (!list) return AddView(node, std::nullopt);

  Dims dims = *node.input(0).dims;
  if (list->size() > dims.size()) {
    return Invalid("cannot remove ", list->size(), " axes from ", node.input(0));
  }
  TROUPE_ASSIGN_OR_RETURN(auto axes, ListedAxes(node, 1, static_cast<int>(dims.size()), 0));
  if (!axes) return AddView(node, Dims(dims.size() - list->size()));
  std::sort(axes->rbegin(), axes->rend());
  for (const int axis : *axes) {
    if (!MaybeEqual(dims[axis], 1)) {
      return Invalid("cannot squeeze axis ", axis, " of ", node.input(0));
    }
    dims.erase(dims.begin() + axis);
  }
  return AddView(node, std::move(dims));
}

absl::Status InferUnsqueeze(Inference& node) {
  TROUPE_ASSIGN_OR_RETURN(const auto list, IndexList(node, 1, "axes"));
  if (!node.input(0).dims || !list) return AddView(node, std::nullopt);
  Dims dims = *node.input(0).dims;
  const int rank = static_cast<int>(dims.size() + list->size());
  if (rank > kMaxRank) return Invalid("rank ", rank, " is past the limit of ", kMaxRank);
  TROUPE_ASSIGN_OR_RETURN(auto axes, ListedAxes(node, 1, rank, 0));
  if (!axes) return AddView(node, Dims(rank));
  std::sort(axes->begin(), axes->end());
  for (const int axis : *axes) dims.insert(dims.begin() + axis, 1);
  return AddView(node, std::move(dims));
}

absl::Status InferShape(Inference& node) {
  const std::optional<Dims>& dims = node.input(0).dims;
  if (!dims) {
    node.AddOutput({DType::kInt64, Dims(1)});
    return absl::OkStatus();
  }
  const AxisSlice axes =
      SliceAxis(std::ssize(*dims), attr::kStart.Of(node), attr::kEnd.Of(node), 1);
  Elements sizes;
  for (int64_t i = 0; i < axes.count; ++i) sizes.push_back(Element::Of((*dims)[axes.start + i]));
  node.AddOutput({DType::kInt64, {axes.count}}, std::move(sizes));
  return absl::OkStatus();
}

absl::Status InferSize(Inference& node) {
  const std::optional<Dims>& dims = node.input(0).dims;
  node.AddOutput({DType::kInt64, {}}, Elements{Element::Of(dims ? DimProduct(*dims) : Dim())});
  return absl::OkStatus();
}

constexpr OpDef kViewOps[] = {
    {.id = OpId::kIdentity,
     .summary = "x: The operand itself.",
     .infer = InferIdentity,
     .view = true},
    {.id = OpId::kReshape,
     .summary = "x, shape: The elements of x in that shape. One entry may be -1, for what remains. "
                "With `copy_zeros`, a 0 stands for the dimension of x at its place.",
     .min_inputs = 2,
     .attributes = {OptionalAttribute(attr::kCopyZeros)},
     .infer = InferReshape,
     .shape_operands = Operands(1),
     .view = true},
    {.id = OpId::kFlatten,
     .summary = "x: A matrix whose rows are the axes before `axis`, which may equal the rank.",
     .attributes = {IntAttribute(attr::kAxis, 1)},
     .infer = InferFlatten,
     .view = true},
    {.id = OpId::kSqueeze,
     .summary = "x, [axes]: Removes these axes of size 1, or all such axes.",
     .max_inputs = 2,
     .infer = InferSqueeze,
     .shape_operands = Operands(1),
     .view = true},
    {.id = OpId::kUnsqueeze,
     .summary = "x, axes: Inserts axes of size 1, at these places of the result.",
     .min_inputs = 2,
     .infer = InferUnsqueeze,
     .shape_operands = Operands(1),
     .view = true},
    {.id = OpId::kShape,
     .summary = "x: Its dimensions from `start` up to `end`, as int64. Both may be negative, and "
                "are clamped.",
     .attributes = {IntAttribute(attr::kStart), IntAttribute(attr::kEnd, INT_MAX)},
     .infer = InferShape,
     .reads_shape_only = true},
    {.id = OpId::kSize,
     .summary = "x: The number of its elements, as an int64 scalar.",
     .infer = InferSize,
     .reads_shape_only = true},
};

}  // namespace

absl::Span<const OpDef> ViewOps() { return kViewOps; }

}  // namespace troupe::ops
