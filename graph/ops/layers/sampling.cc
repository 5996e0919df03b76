// Operators that read an image at positions given as data.
#include <optional>
#include <utility>

#include "graph/base/dims.h"
#include "graph/ops/element_kinds.h"
#include "graph/ops/layers/window.h"
#include "graph/ops/movement/movement.h"
#include "graph/ops/registry.h"

namespace troupe::ops {
namespace {

constexpr int64_t kMaxSamplesPerAxis = 256;

absl::Status InferGridSample(Inference& node) {
  TROUPE_RETURN_IF_ERROR(CheckElements(node, 0, Takes::kFloats));
  TROUPE_RETURN_IF_ERROR(CheckSameDType(node, 1, 0));
  const std::optional<Dims>& ranked = node.input(node.input(0).dims ? 0 : 1).dims;
  if (!ranked) return AddMoved(node, std::nullopt);
  const int rank = static_cast<int>(ranked->size());
  if (rank < 3 || rank > kMaxSpatialAxes + 2) {
    return Invalid("the operands need 1 to ", kMaxSpatialAxes, " spatial axes, not ", *ranked);
  }
  TROUPE_ASSIGN_OR_RETURN(const Dims x, DimsOfRank(node.input(0), rank, "the input"));
  TROUPE_ASSIGN_OR_RETURN(Dims dims, DimsOfRank(node.input(1), rank, "the grid"));
  if (!MaybeEqual(dims[0], x[0]) || !MaybeEqual(dims.back(), rank - 2)) {
    return Invalid("a grid of shape ", dims, " does not fit an input of shape ", x);
  }
  dims[0] = BetterKnown(x[0], dims[0]);
  dims.back() = x.back();
  return AddMoved(node, std::move(dims));
}

absl::Status InferRoiAlign(Inference& node) {
  TROUPE_RETURN_IF_ERROR(CheckElements(node, 0, Takes::kFloats));
  TROUPE_RETURN_IF_ERROR(CheckSameDType(node, 1, 0));
  TROUPE_RETURN_IF_ERROR(CheckIndexOperand(node, 2, "the images"));
  TROUPE_ASSIGN_OR_RETURN(const Dims x, DimsOfRank(node.input(0), 4, "the input"));
  TROUPE_ASSIGN_OR_RETURN(const Dims boxes, DimsOfRank(node.input(1), 2, "the boxes"));
  TROUPE_ASSIGN_OR_RETURN(const Dims images, DimsOfRank(node.input(2), 1, "the images"));
  if (!MaybeEqual(boxes[1], 4) || !MaybeEqual(boxes[0], images[0])) {
    return Invalid("the boxes ", boxes, " need four numbers for each of ", images[0], " images");
  }
  const absl::Span<const int64_t> size = attr::kBins.Of(node);
  if (size.size() != 2 || size[0] < 1 || size[1] < 1) {
    return Invalid("the size must be a positive height and width, not ", size);
  }
  const int64_t samples = attr::kSamples.Of(node);
  if (samples < 0 || samples > kMaxSamplesPerAxis) {
    return Invalid("samples must be from 0 to ", kMaxSamplesPerAxis, ", not ", samples);
  }
  return AddMoved(node, Dims{BetterKnown(boxes[0], images[0]), size[0], size[1], x[3]});
}

constexpr OpDef kSamplingOps[] = {
    {.id = OpId::kGridSample,
     .summary = "x[N,spatial...,C], grid[N,output...,axes]: Interpolates x at the grid's points, "
                "whose coordinates go from the last spatial axis to the first. -1 and 1 are the "
                "image's edges, or with `align_corners` the centres of its outer pixels.",
     .min_inputs = 2,
     .attributes = {ChoiceAttribute(attr::kMode, "linear|nearest|cubic"),
                    ChoiceAttribute(attr::kPadding, "zeros|border|reflection"),
                    OptionalAttribute(attr::kAlignCorners)},
     .infer = InferGridSample},
    {.id = OpId::kRoiAlign,
     .summary = "x[N,H,W,C], boxes[R,4], images[R]: Cuts each box (x1, y1, x2, y2, times `scale`) "
                "into `size` bins, and pools `samples` by `samples` bilinear samples in each, by "
                "default one to a pixel, as ONNX does.",
     .min_inputs = 3,
     .attributes = {RequiredAttribute(attr::kBins), ChoiceAttribute(attr::kMode, "avg|max"),
                    IntAttribute(attr::kSamples), FloatAttribute(attr::kScale, 1),
                    OptionalAttribute(attr::kHalfPixel)},
     .infer = InferRoiAlign,
     .unbounded_work = true},
};

}  // namespace

absl::Span<const OpDef> SamplingOps() { return kSamplingOps; }

}  // namespace troupe::ops
