// Operators that choose elements by their values.
#include <utility>

#include "graph/base/dims.h"
#include "graph/base/dtype.h"
#include "graph/ops/movement/movement.h"
#include "graph/ops/registry.h"

namespace troupe::ops {
namespace {

absl::Status InferTopK(Inference& node) {
  if (!IsNumber(node.input(0).dtype)) return Invalid("cannot rank ", node.input(0));
  TROUPE_RETURN_IF_ERROR(CheckIndexOperand(node, 1, "k"));
  TROUPE_RETURN_IF_ERROR(CheckSingleElement(node, 1, "k"));
  const Element k = node.elements(1).value_or(Elements(1)).front();
  TensorType indices(DType::kInt64);
  indices.dims = node.input(0).dims;
  if (indices.dims) {
    const int rank = static_cast<int>(indices.dims->size());
    TROUPE_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(attr::kAxis.Of(node), rank));
    Dim& dim = (*indices.dims)[axis];
    if (k.number && (*k.number < 0 || (dim.is_constant() && *k.number > dim.size()))) {
      return Invalid("k is ", *k.number, " for an axis of size ", dim);
    }
    dim = k.AsDim();
  }
  TROUPE_RETURN_IF_ERROR(AddMoved(node, indices.dims));
  node.AddOutput(std::move(indices));
  return absl::OkStatus();
}

absl::Status InferNonZero(Inference& node) {
  const std::optional<Dims>& dims = node.input(0).dims;
  node.AddOutput({DType::kInt64, {dims ? Dim(dims->size()) : Dim(), Dim()}});
  return absl::OkStatus();
}

absl::Status InferUnique(Inference& node) {
  std::optional<Dims> dims = node.input(0).dims;
  Dim length;
  if (dims) {
    const int rank = static_cast<int>(dims->size());
    TROUPE_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(attr::kAxis.Of(node), rank));
    std::swap(length, (*dims)[axis]);
  }
  TROUPE_RETURN_IF_ERROR(AddMoved(node, std::move(dims)));
  for (const Dim& dim : {Dim(), length, Dim()}) node.AddOutput({DType::kInt64, {dim}});
  return absl::OkStatus();
}

absl::Status InferNonMaxSuppression(Inference& node) {
  TROUPE_ASSIGN_OR_RETURN(const Dims boxes, DimsOfRank(node.input(0), 3, "boxes"));
  TROUPE_ASSIGN_OR_RETURN(const Dims scores, DimsOfRank(node.input(1), 3, "scores"));
  if (!MaybeEqual(boxes[0], scores[0]) || !MaybeEqual(boxes[1], scores[2]) ||
      !MaybeEqual(boxes[2], 4)) {
    return Invalid("boxes ", boxes, " and scores ", scores, " are not [N,B,4] and [N,C,B]");
  }
  for (const int i : {0, 1, 3, 4, 5}) {
    if (node.has_input(i) && node.input(i).dtype != DType::kFloat32) {
      return Invalid("boxes, scores, thresholds and sigma must be float32, not ",
                     node.input(i).dtype);
    }
  }
  TROUPE_RETURN_IF_ERROR(CheckIndexOperand(node, 2, "max_per_class"));
  TROUPE_RETURN_IF_ERROR(CheckSingleElement(node, 2, "max_per_class"));
  TROUPE_RETURN_IF_ERROR(CheckSingleElement(node, 3, "iou_threshold"));
  TROUPE_RETURN_IF_ERROR(CheckSingleElement(node, 4, "score_threshold"));
  TROUPE_RETURN_IF_ERROR(CheckSingleElement(node, 5, "sigma"));
  node.AddOutput({DType::kInt64, {Dim(), 3}});
  if (node.has_input(5)) node.AddOutput({DType::kFloat32, Dims(1)});
  return absl::OkStatus();
}

absl::Status InferCheck(Inference& node) {
  if (node.input(1).dtype != DType::kBool)
    return Invalid("the conditions must be bools, not ", node.input(1).dtype);
  return AddMoved(node, node.input(0).dims);
}

constexpr OpDef kSelectionOps[] = {
    {.id = OpId::kCheck,
     .summary = "x, conditions: A copy of x. Unless x is empty or all the conditions are true, the "
                "run fails with `message`.",
     .min_inputs = 2,
     .attributes = {RequiredAttribute(attr::kMessage)},
     .infer = InferCheck},
    {.id = OpId::kTopK,
     .summary = "x, k: The k largest (or `smallest`) elements along `axis`, best first, and their "
                "int64 indices. Ties go to the lower index; NaN is the largest value.",
     .min_inputs = 2,
     .attributes = {IntAttribute(attr::kAxis, -1), OptionalAttribute(attr::kSmallest)},
     .infer = InferTopK,
     .shape_operands = Operands(1)},
    {.id = OpId::kNonZero,
     .summary = "x: The coordinates of the elements that are not zero, as int64[rank, count].",
     .infer = InferNonZero,
     .data_dependent = true},
    {.id = OpId::kUnique,
     .summary = "x: The distinct slices along `axis`, sorted or, with `keep_order`, as they first "
                "appear. Then, as int64: where each first appears, which one each slice of x is, "
                "and how often each appears.",
     .attributes = {IntAttribute(attr::kAxis), OptionalAttribute(attr::kKeepOrder)},
     .infer = InferUnique,
     .data_dependent = true},
    {.id = OpId::kNonMaxSuppression,
     .summary =
         "boxes[N,B,4], scores[N,C,B], [max_per_class], [iou_threshold], [score_threshold], "
         "[sigma]: Rows of int64 (image, class, box) for the best boxes that score above the "
         "threshold and overlap no better one by more than iou_threshold (by default 0). A box is "
         "two corners, or with `center_point_box` a centre and a size. Without max_per_class "
         "nothing is chosen. With `inclusive`, an overlap equal to the threshold suppresses too. A "
         "positive sigma makes each chosen box multiply the others' scores by exp(-overlap^2 / (2 "
         "* sigma)). If sigma is given, a second result has the chosen boxes' scores.",
     .min_inputs = 2,
     .max_inputs = 6,
     .attributes = {OptionalAttribute(attr::kCenterPointBox), OptionalAttribute(attr::kInclusive)},
     .infer = InferNonMaxSuppression,
     .data_dependent = true,
     .unbounded_work = true},
};

}  // namespace

absl::Span<const OpDef> SelectionOps() { return kSelectionOps; }

}  // namespace troupe::ops
