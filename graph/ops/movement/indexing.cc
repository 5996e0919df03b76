// Operators that read or write elements at indices which are data. A negative index counts from the
// end, and one that is out of range fails the run.
#include <utility>

#include "graph/base/dims.h"
#include "graph/base/size_limits.h"
#include "graph/ops/movement/movement.h"
#include "graph/ops/registry.h"

namespace troupe::ops {
namespace {

// Checks that x and its indices agree in their first `count` dimensions, and returns those.
absl::StatusOr<Dims> SharedBatchDims(const Dims& x, const Dims& indices, int64_t count) {
  if (count < 0 || count >= std::ssize(x) || count > std::ssize(indices)) {
    return Invalid("batch_dims is ", count, " for ", x, " with indices ", indices);
  }
  Dims batch;
  for (int64_t i = 0; i < count; ++i) {
    if (!MaybeEqual(x[i], indices[i])) {
      return Invalid(x, " and indices ", indices, " differ in their first ", count, " dimensions");
    }
    batch.push_back(BetterKnown(x[i], indices[i]));
  }
  return batch;
}

std::optional<Elements> GatheredElements(const NodeView& node) {
  const std::optional<Elements> table = VectorElements(node, 0);
  const auto indices = table && node.elements(1) ? node.ints(1) : std::nullopt;
  if (!indices) return std::nullopt;
  const int64_t size = std::ssize(*table);
  Elements picked;
  for (const int64_t index : *indices) {
    if (index < -size || index >= size) return std::nullopt;  // The kernel reports it, if it runs.
    picked.push_back((*table)[(index + size) % size]);
  }
  return picked;
}

absl::Status InferGather(Inference& node) {
  TROUPE_RETURN_IF_ERROR(CheckIndexOperand(node, 1, "indices"));
  if (!node.input(0).dims || !node.input(1).dims) return AddMoved(node, std::nullopt);
  const Dims& x = *node.input(0).dims;
  const Dims& indices = *node.input(1).dims;
  const int64_t batch = attr::kBatchDims.Of(node);
  TROUPE_ASSIGN_OR_RETURN(const int axis,
                          NormalizeAxis(attr::kAxis.Of(node), static_cast<int>(x.size())));
  TROUPE_ASSIGN_OR_RETURN(Dims dims, SharedBatchDims(x, indices, batch));
  if (axis < batch) return Invalid("axis ", axis, " is one of the ", batch, " batch dimensions");
  dims.insert(dims.end(), x.begin() + batch, x.begin() + axis);
  dims.insert(dims.end(), indices.begin() + batch, indices.end());
  dims.insert(dims.end(), x.begin() + axis + 1, x.end());
  return AddMoved(node, std::move(dims), GatheredElements(node));
}

// The shape of the elements that GatherElements reads or ScatterElements writes.
absl::StatusOr<std::optional<Dims>> PickedElementDims(const NodeView& node) {
  TROUPE_RETURN_IF_ERROR(CheckIndexOperand(node, 1, "indices"));
  if (!node.input(0).dims) return node.input(1).dims;
  const Dims& x = *node.input(0).dims;
  const int rank = static_cast<int>(x.size());
  TROUPE_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(attr::kAxis.Of(node), rank));
  TROUPE_ASSIGN_OR_RETURN(Dims indices, DimsOfRank(node.input(1), rank, "indices"));
  for (int i = 0; i < rank; ++i) {
    if (i != axis && x[i].is_constant() && indices[i].size() > x[i].size()) {
      return Invalid("indices ", indices, " exceed ", x, " along axis ", i);
    }
  }
  return indices;
}

// The shape of the slices that GatherND reads or ScatterND writes.
absl::StatusOr<std::optional<Dims>> PickedSliceDims(const NodeView& node) {
  TROUPE_RETURN_IF_ERROR(CheckIndexOperand(node, 1, "indices"));
  if (!node.input(0).dims || !node.input(1).dims) return std::nullopt;
  const Dims& x = *node.input(0).dims;
  Dims indices = *node.input(1).dims;
  if (indices.empty()) return Invalid("indices must not be a scalar");
  const int64_t depth = indices.back().size();
  indices.pop_back();
  const int64_t batch = attr::kBatchDims.Find(node).value_or(0);  // ScatterND has none.
  TROUPE_ASSIGN_OR_RETURN(Dims dims, SharedBatchDims(x, indices, batch));
  if (depth < 0) return std::nullopt;
  if (depth > std::ssize(x) - batch) return Invalid(depth, " coordinates are too many for ", x);
  dims.insert(dims.end(), indices.begin() + batch, indices.end());
  dims.insert(dims.end(), x.begin() + batch + depth, x.end());
  return dims;
}

template <auto kPickedDims>
absl::Status InferPick(Inference& node) {
  TROUPE_ASSIGN_OR_RETURN(std::optional<Dims> dims, kPickedDims(node));
  return AddMoved(node, std::move(dims));
}

template <auto kPickedDims>
absl::Status InferScatter(Inference& node) {
  TROUPE_RETURN_IF_ERROR(CheckSameElements(node, 2, "updates"));
  TensorType expected = node.input(2);
  TROUPE_ASSIGN_OR_RETURN(expected.dims, kPickedDims(node));
  if (!Merge(expected, node.input(2))) {
    return Invalid("updates must be ", expected, ", not ", node.input(2));
  }
  return AddMoved(node, node.input(0).dims);
}

absl::Status InferOneHot(Inference& node) {
  TROUPE_RETURN_IF_ERROR(CheckIndexOperand(node, 0, "indices"));
  TROUPE_RETURN_IF_ERROR(CheckIndexOperand(node, 1, "depth"));
  TROUPE_RETURN_IF_ERROR(CheckSingleElement(node, 1, "depth"));
  TROUPE_ASSIGN_OR_RETURN(const Dims values, DimsOfRank(node.input(2), 1, "values"));
  if (!MaybeEqual(values[0], 2)) return Invalid("values must be a pair, not ", node.input(2));
  const Element depth = node.elements(1).value_or(Elements(1)).front();
  if (depth.number.value_or(0) < 0) return Invalid("depth is ", *depth.number);

  TensorType type = node.input(2);
  type.dims = node.input(0).dims;
  if (type.dims) {
    const int rank = static_cast<int>(type.dims->size()) + 1;
    TROUPE_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(attr::kAxis.Of(node), rank));
    type.dims->insert(type.dims->begin() + axis, depth.AsDim());
  }
  node.AddOutput(std::move(type));
  return absl::OkStatus();
}

absl::Status InferTrilu(Inference& node) {
  TROUPE_RETURN_IF_ERROR(CheckIndexOperand(node, 1, "k"));
  TROUPE_RETURN_IF_ERROR(CheckSingleElement(node, 1, "k"));
  const std::optional<Dims>& dims = node.input(0).dims;
  if (dims && dims->size() < 2)
    return Invalid(node.input(0), " is not a matrix or a batch of them");
  return AddMoved(node, dims);
}

// The cost of a gather depends on how much it picks, and not on the size of the table.
double PickedElements(const NodeView& node) {
  return 2.0 * static_cast<double>(Product(node.output_shape(0)));
}

constexpr AttributeDef kScatterReduction =
    ChoiceAttribute(attr::kReduction, "none|add|mul|min|max");

constexpr OpDef kIndexingOps[] = {
    {.id = OpId::kGather,
     .summary = "x, indices: The slices of x along `axis` at the indices, whose axes take its "
                "place. The first `batch_dims` axes of both are shared. Here and in the other "
                "gathers and scatters, a negative index counts from the end.",
     .min_inputs = 2,
     .attributes = {IntAttribute(attr::kAxis), IntAttribute(attr::kBatchDims)},
     .infer = InferGather,
     .moves_data = true,
     .operations = PickedElements},
    {.id = OpId::kGatherElements,
     .summary = "x, indices: For each index, the element of x that has its coordinates, but the "
                "index itself along `axis`.",
     .min_inputs = 2,
     .attributes = {IntAttribute(attr::kAxis)},
     .infer = InferPick<PickedElementDims>,
     .moves_data = true,
     .operations = PickedElements},
    {.id = OpId::kGatherND,
     .summary = "x, indices: The slices of x whose leading coordinates are given along the last "
                "axis of indices. The first `batch_dims` axes of both are shared.",
     .min_inputs = 2,
     .attributes = {IntAttribute(attr::kBatchDims)},
     .infer = InferPick<PickedSliceDims>,
     .moves_data = true,
     .operations = PickedElements},
    {.id = OpId::kScatterElements,
     .summary = "x, indices, updates: A copy of x with the updates written, in order, where "
                "GatherElements would read, or combined with what is there by `reduction`.",
     .min_inputs = 3,
     .attributes = {IntAttribute(attr::kAxis), kScatterReduction},
     .infer = InferScatter<PickedElementDims>},
    {.id = OpId::kScatterND,
     .summary = "x, indices, updates: A copy of x with the updates written, in order, where "
                "GatherND would read, or combined with what is there by `reduction`.",
     .min_inputs = 3,
     .attributes = {kScatterReduction},
     .infer = InferScatter<PickedSliceDims>},
    {.id = OpId::kOneHot,
     .summary =
         "indices, depth, values: Adds an `axis` of that depth, which holds values[1] at the "
         "index and values[0] elsewhere. An index out of range marks nothing; a negative one "
         "counts from the end unless `ignore_negative` is set.",
     .min_inputs = 3,
     .attributes = {IntAttribute(attr::kAxis, -1), OptionalAttribute(attr::kIgnoreNegative)},
     .infer = InferOneHot,
     .shape_operands = Operands(1)},
    {.id = OpId::kTrilu,
     .summary = "x, [k]: Keeps each matrix from diagonal k (by default 0) upwards, or with `lower` "
                "downwards, and zeroes the rest.",
     .max_inputs = 2,
     .attributes = {OptionalAttribute(attr::kLower)},
     .infer = InferTrilu},
};

}  // namespace

absl::Span<const OpDef> IndexingOps() { return kIndexingOps; }

}  // namespace troupe::ops
