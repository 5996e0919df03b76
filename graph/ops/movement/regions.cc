// Operators that take a part of a tensor, or make a larger one out of it.
#include "graph/ops/movement/regions.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "graph/base/dims.h"
#include "graph/base/dtype.h"
#include "graph/base/size_limits.h"
#include "graph/ops/movement/movement.h"
#include "graph/ops/registry.h"

namespace troupe {

bool MeansToTheEnd(int64_t end) { return end == INT32_MAX || end >= kMaxTensorBytes; }

AxisSlice SliceAxis(int64_t size, int64_t start, int64_t end, int64_t step) {
  if (size == 0) return {};
  if (start < 0) start += size;
  if (MeansToTheEnd(end)) end = size;
  if (end < 0) end += size;
  const int64_t last_bound = step > 0 ? size : size - 1;
  start = std::clamp<int64_t>(start, 0, last_bound);
  end = std::clamp<int64_t>(end, step > 0 ? 0 : -1, last_bound);
  step = std::clamp(step, -size, size);
  const int64_t distance = step > 0 ? end - start : start - end;
  if (distance <= 0) return {};
  return {start, step, (distance - 1) / std::abs(step) + 1};
}

namespace ops {
namespace {

Dim SlicedDim(const Dim& dim, const Element& start, const Element& end, const Element& step) {
  if (!start.number || !step.number) return {};
  if (dim.is_constant() && end.number) {
    return SliceAxis(dim.size(), *start.number, *end.number, *step.number).count;
  }
  const bool to_end = MeansToTheEnd(end.number.value_or(0)) || SurelyEqual(end.AsDim(), dim);
  return start.number == 0 && step.number == 1 && to_end ? dim : Dim();
}

// Slices the elements of a tensor of `dims` along one axis.
std::optional<Elements> SlicedElements(const Elements& whole, absl::Span<const Dim> dims, int axis,
                                       const Element& start, const Element& end,
                                       const Element& step) {
  if (!start.number || !end.number || !step.number) return std::nullopt;
  const int64_t size = dims[axis].size();
  const int64_t inner = DimProduct(dims.subspan(axis + 1)).size();
  const AxisSlice slice = SliceAxis(size, *start.number, *end.number, *step.number);
  Elements part;
  for (auto block = whole.begin(); block != whole.end(); block += size * inner) {
    for (int64_t i = 0; i < slice.count; ++i) {
      const auto first = block + (slice.start + i * slice.step) * inner;
      part.insert(part.end(), first, first + inner);
    }
  }
  return part;
}

absl::Status InferSlice(Inference& node) {
  TROUPE_ASSIGN_OR_RETURN(auto starts, IndexList(node, 1, "starts"));
  TROUPE_ASSIGN_OR_RETURN(auto ends, IndexList(node, 2, "ends"));
  TROUPE_ASSIGN_OR_RETURN(auto steps, IndexList(node, 4, "steps"));
  if (!node.input(0).dims) return AddMoved(node, std::nullopt);
  Dims dims = *node.input(0).dims;
  const int rank = static_cast<int>(dims.size());
  if (!starts && !node.has_input(3)) return AddMoved(node, Dims(rank));
  const int fallback = starts ? static_cast<int>(starts->size()) : 0;
  TROUPE_ASSIGN_OR_RETURN(const auto axes, ListedAxes(node, 3, rank, fallback));
  if (!axes) return AddMoved(node, Dims(rank));

  const size_t count = axes->size();
  if (!node.has_input(4)) steps.emplace(count, Element{.number = 1});
  for (std::optional<Elements>* list : {&starts, &ends, &steps}) {
    if (!*list) list->emplace(count);
    if ((*list)->size() != count) {
      return Invalid("starts, ends, axes and steps differ in length: ", (*list)->size(), " and ",
                     count);
    }
  }
  std::optional<Elements> elements = node.elements(0);
  for (size_t i = 0; i < count; ++i) {
    const int axis = (*axes)[i];
    const auto& [start, end, step] = std::tie((*starts)[i], (*ends)[i], (*steps)[i]);
    if (step.number == 0) return Invalid("the step along axis ", axis, " is 0");
    if (elements) elements = SlicedElements(*elements, dims, axis, start, end, step);
    dims[axis] = SlicedDim(dims[axis], start, end, step);
  }
  return AddMoved(node, std::move(dims), std::move(elements));
}

absl::StatusOr<Dim> PaddedDim(const Dim& dim, int64_t before, int64_t after, bool repeats) {
  if (std::min(before, after) < -kMaxTensorBytes || std::max(before, after) > kMaxTensorBytes) {
    return Invalid("pads of ", before, " and ", after, " are out of range");
  }
  if (!dim.is_constant()) return before + after == 0 ? dim : Dim();
  const int64_t kept = dim.size() + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0);
  const int64_t added = std::max<int64_t>(before, 0) + std::max<int64_t>(after, 0);
  if (kept + added < 0 || (kept <= 0 && added > 0 && repeats)) {
    return Invalid("a dimension of ", dim, " is too small for pads of ", before, " and ", after);
  }
  return Dim(kept + added);
}

absl::Status InferPad(Inference& node) {
  TROUPE_ASSIGN_OR_RETURN(auto pads, IndexList(node, 1, "pads"));
  TROUPE_RETURN_IF_ERROR(CheckSameElements(node, 2, "the value"));
  TROUPE_RETURN_IF_ERROR(CheckSingleElement(node, 2, "the value"));
  std::optional<Dims> dims = node.input(0).dims;
  if (!dims && pads && !node.has_input(3)) dims.emplace(pads->size() / 2);
  if (!dims) return AddMoved(node, std::nullopt);
  const int rank = static_cast<int>(dims->size());
  TROUPE_ASSIGN_OR_RETURN(const auto axes, ListedAxes(node, 3, rank, rank));
  if (!axes) return AddMoved(node, Dims(rank));

  const size_t count = axes->size();
  if (!pads) pads.emplace(2 * count);
  if (pads->size() != 2 * count) {
    return Invalid(count, " axes need ", 2 * count, " pads, not ", pads->size());
  }
  const bool repeats = attr::kMode.Of(node) != "constant";
  for (size_t i = 0; i < count; ++i) {
    const std::optional<int64_t> before = (*pads)[i].number;
    const std::optional<int64_t> after = (*pads)[count + i].number;
    Dim& dim = (*dims)[(*axes)[i]];
    TROUPE_ASSIGN_OR_RETURN(dim,
                            before && after ? PaddedDim(dim, *before, *after, repeats) : Dim());
  }
  return AddMoved(node, std::move(dims));
}

// A list of sizes or counts, as dimensions.
absl::StatusOr<std::optional<Dims>> SizeList(const NodeView& node, int index,
                                             std::string_view role) {
  TROUPE_ASSIGN_OR_RETURN(const auto list, IndexList(node, index, role));
  if (!list) return std::nullopt;
  Dims dims;
  for (const Element& size : *list) {
    if (size.number.value_or(0) < 0) return Invalid(role, " has the negative size ", *size.number);
    dims.push_back(size.AsDim());
  }
  return dims;
}

absl::Status InferExpand(Inference& node) {
  TROUPE_ASSIGN_OR_RETURN(const auto shape, SizeList(node, 1, "the shape"));
  TROUPE_ASSIGN_OR_RETURN(std::optional<Dims> dims, Broadcast(node.input(0).dims, shape));
  std::optional<Elements> elements = node.elements(0);
  const int64_t size = dims ? DimProduct(*dims).size() : -1;
  if (elements && elements->size() == 1 && size >= 0 && size <= kMaxTrackedElements) {
    elements = Elements(size, elements->front());
  }
  return AddMoved(node, std::move(dims), std::move(elements));
}

absl::Status InferTile(Inference& node) {
  TROUPE_ASSIGN_OR_RETURN(const auto repeats, SizeList(node, 1, "repeats"));
  const std::optional<Dims>& input = node.input(0).dims;
  if (!repeats) return AddMoved(node, input ? std::optional(Dims(input->size())) : std::nullopt);
  TROUPE_ASSIGN_OR_RETURN(Dims dims, DimsOfRank(node.input(0), static_cast<int>(repeats->size()),
                                                "an operand with that many repeats"));
  for (size_t i = 0; i < dims.size(); ++i) dims[i] = DimProduct(dims[i], (*repeats)[i]);
  return AddMoved(node, std::move(dims));
}

absl::StatusOr<Dim> IntegerRangeLength(const NodeView& node) {
  Element bounds[3];
  for (int i = 0; i < 3; ++i) {
    if (const auto elements = node.elements(i)) bounds[i] = elements->front();
  }
  const auto& [start, limit, delta] = bounds;
  if (delta.number == 0) return Invalid("delta is 0");
  if (!start.number || !delta.number) return Dim();
  if (!limit.number) return start.number == 0 && delta.number == 1 ? limit.AsDim() : Dim();

  // The distance between two int64 values needs all 64 bits.
  const bool rising = *delta.number > 0;
  const auto [low, high] =
      rising ? std::pair(*start.number, *limit.number) : std::pair(*limit.number, *start.number);
  if (low >= high) return Dim(0);
  const uint64_t distance = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
  const auto step = static_cast<uint64_t>(*delta.number);
  return Dim(std::min<uint64_t>((distance - 1) / (rising ? step : -step) + 1, INT64_MAX));
}

absl::StatusOr<Dim> FloatRangeLength(const NodeView& node) {
  double bounds[3];
  for (int i = 0; i < 3; ++i) {
    const Tensor* bound = node.constant(i);
    if (bound == nullptr) return Dim();
    bounds[i] = bound->dtype() == DType::kFloat32 ? *bound->data<float>() : *bound->data<double>();
  }
  const auto [start, limit, delta] = bounds;
  const double length = std::ceil((limit - start) / delta);
  if (!std::isfinite(length) || length > kMaxTensorBytes) {
    return Invalid("cannot count from ", start, " to ", limit, " in steps of ", delta);
  }
  return Dim(static_cast<int64_t>(std::max(length, 0.0)));
}

absl::Status InferRange(Inference& node) {
  for (int i = 0; i < 3; ++i) {
    TROUPE_RETURN_IF_ERROR(CheckSameElements(node, i, "each operand"));
    TROUPE_RETURN_IF_ERROR(CheckSingleElement(node, i, "each operand"));
  }
  const DType dtype = node.input(0).dtype;
  const bool integer = dtype == DType::kInt16 || dtype == DType::kInt32 || dtype == DType::kInt64;
  if (!integer && dtype != DType::kFloat32 && dtype != DType::kFloat64) {
    return Unsupported("a range of ", dtype, " is not supported");
  }
  TROUPE_ASSIGN_OR_RETURN(Dim length, integer ? IntegerRangeLength(node) : FloatRangeLength(node));
  node.AddOutput({dtype, {std::move(length)}});
  return absl::OkStatus();
}

constexpr OpDef kRegionOps[] = {
    {.id = OpId::kSlice,
     .summary = "x, starts, ends, [axes], [steps]: x[start:end:step] along each of the axes, by "
                "default the first ones. Negative bounds count from the end; all are clamped. "
                "An end of the largest int32 is the axis's end, however long.",
     .min_inputs = 3,
     .max_inputs = 5,
     .infer = InferSlice,
     .shape_operands = Operands(1, 2, 3, 4),
     .moves_data = true},
    {.id = OpId::kPad,
     .summary = "x, pads, [value], [axes]: Pads the axes, by default all, in one of NumPy's modes. "
                "`pads` has all the begins, then all the ends; negative ones crop first, and in "
                "mode constant may go on to crop the other end's padding. `value` is "
                "one element as stored, by default 0.",
     .min_inputs = 2,
     .max_inputs = 4,
     .attributes = {ChoiceAttribute(attr::kMode, "constant|reflect|symmetric|edge|wrap")},
     .infer = InferPad,
     .shape_operands = Operands(1, 3),
     .moves_data = true},
    {.id = OpId::kExpand,
     .summary = "x, shape: x broadcast against a tensor of that shape.",
     .min_inputs = 2,
     .infer = InferExpand,
     .shape_operands = Operands(1),
     .moves_data = true},
    {.id = OpId::kTile,
     .summary = "x, repeats: x repeated that many times along each axis.",
     .min_inputs = 2,
     .infer = InferTile,
     .shape_operands = Operands(1),
     .moves_data = true},
    {.id = OpId::kRange,
     .summary = "start, limit, delta: start, start + delta, ... up to but without limit. All are "
                "int16, int32, int64, float32 or float64.",
     .min_inputs = 3,
     .infer = InferRange,
     .shape_operands = Operands(0, 1, 2)},
};

}  // namespace

absl::Span<const OpDef> RegionOps() { return kRegionOps; }

}  // namespace ops
}  // namespace troupe
