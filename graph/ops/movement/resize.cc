#include "graph/ops/movement/resize.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "graph/base/dims.h"
#include "graph/base/dtype.h"
#include "graph/base/size_limits.h"
#include "graph/ops/movement/movement.h"
#include "graph/ops/registry.h"

namespace troupe {

double AspectKeepingScale(std::string_view aspect, absl::Span<const int64_t> from,
                          absl::Span<const int64_t> to) {
  double scale = 1;
  for (size_t i = 0; i < from.size(); ++i) {
    const double own =
        static_cast<double>(to[i]) / static_cast<double>(std::max<int64_t>(from[i], 1));
    if (i == 0 || (aspect == "not_larger" ? own < scale : own > scale)) scale = own;
  }
  return scale;
}

namespace ops {
namespace {

absl::Status CheckFloatList(const NodeView& node, int index, size_t length, std::string_view role) {
  TROUPE_ASSIGN_OR_RETURN(const Dims dims, DimsOfRank(node.input(index), 1, role));
  if (node.input(index).dtype == DType::kFloat32 && MaybeEqual(dims[0], length)) {
    return absl::OkStatus();
  }
  return Invalid(role, " must be float32[", length, "], not ", node.input(index));
}

absl::StatusOr<Dim> ResizedLength(double length) {
  if (length > kMaxTensorBytes) return Invalid("a size of ", length, " is out of range");
  return Dim(static_cast<int64_t>(length));
}

absl::StatusOr<Dims> ResizeByScales(const NodeView& node, Dims dims) {
  TROUPE_RETURN_IF_ERROR(CheckFloatList(node, 2, dims.size(), "scales"));
  const Tensor* scales = node.constant(2);
  if (scales == nullptr) return Dims(dims.size());
  for (size_t i = 0; i < dims.size(); ++i) {
    const float scale = scales->data<float>()[i];
    if (!std::isfinite(scale) || scale <= 0) return Invalid("cannot scale by ", scale);
    if (scale == 1) continue;
    // The product is taken in float32, in which 10 * 0.7f is 7. In double it would be just below,
    // and would be truncated to 6.
    const float length = static_cast<float>(dims[i].size()) * scale;
    TROUPE_ASSIGN_OR_RETURN(dims[i], dims[i].is_constant() ? ResizedLength(length) : Dim());
  }
  return dims;
}

absl::StatusOr<Dims> ResizeToSizes(const NodeView& node, const Dims& from) {
  TROUPE_ASSIGN_OR_RETURN(const auto sizes, IndexList(node, 1, "sizes"));
  if (!sizes) return Dims(from.size());
  if (sizes->size() != from.size()) {
    return Invalid("there are ", sizes->size(), " sizes for ", from.size(), " axes");
  }
  Dims to;
  for (const Element& size : *sizes) {
    const Dim& old = from[to.size()];
    if (size.number && (*size.number < 0 || (*size.number > 0 && old.size() == 0))) {
      return Invalid("cannot resize a dimension of ", old, " to ", *size.number);
    }
    to.push_back(size.AsDim());
  }
  const std::string_view aspect = attr::kAspect.Of(node);
  if (aspect == "stretch") return to;

  const std::optional<Shape> from_shape = TensorType(DType::kInt64, from).shape();
  const auto to_shape = node.ints(1);
  if (!from_shape || !to_shape) return Dims(from.size());
  const double scale = AspectKeepingScale(aspect, *from_shape, *to_shape);
  for (size_t i = 0; i < to.size(); ++i) {
    const double length = std::round(scale * static_cast<double>(from[i].size()));
    TROUPE_ASSIGN_OR_RETURN(to[i], ResizedLength(length));
  }
  return to;
}

absl::Status InferResize(Inference& node) {
  const Attributes& attributes = node.attributes();
  if (node.has_input(1) == node.has_input(2)) return Invalid("give either sizes or scales");
  const bool crops = attr::kCoordinates.Of(attributes) == "tf_crop_and_resize";
  if (crops && !node.has_input(3)) return Invalid("tf_crop_and_resize needs a roi");
  if (!IsNumber(node.input(0).dtype) && attr::kMode.Of(attributes) != "nearest") {
    return Invalid("cannot interpolate ", node.input(0));
  }
  if (!node.input(0).dims) return AddMoved(node, std::nullopt);

  Dims dims = *node.input(0).dims;
  TROUPE_ASSIGN_OR_RETURN(std::vector<int> axes,
                          NormalizeAxes(attr::kAxes.Of(attributes), static_cast<int>(dims.size())));
  if (axes.empty()) {
    axes.resize(dims.size());
    std::iota(axes.begin(), axes.end(), 0);
  }
  if (crops) TROUPE_RETURN_IF_ERROR(CheckFloatList(node, 3, 2 * axes.size(), "roi"));
  Dims from;
  for (const int axis : axes) from.push_back(dims[axis]);
  TROUPE_ASSIGN_OR_RETURN(
      const Dims to, node.has_input(1) ? ResizeToSizes(node, from) : ResizeByScales(node, from));
  for (size_t i = 0; i < axes.size(); ++i) dims[axes[i]] = to[i];
  return AddMoved(node, std::move(dims));
}

constexpr OpDef kResizeOps[] = {
    {.id = OpId::kResize,
     .summary =
         "x, [sizes], [scales], [roi]: Resamples `axes` (by default all) to the sizes or by the "
         "float32 scales, as ONNX does; `aspect` is its keep_aspect_ratio_policy. Only "
         "tf_crop_and_resize reads the float32 roi. Integers are saturated, and rounded with ties "
         "away from zero, to even or to odd. TensorFlow's modes are asymmetric, align_corners and "
         "half_pixel for linear; for nearest they are asymmetric with floor, align_corners with "
         "round_prefer_ceil, and tf_half_pixel_for_nn with floor, or with both of its flags "
         "tf_half_pixel_align_corners with round_prefer_ceil. With `single_precision`, those four "
         "multiply by the ratio of the sizes in float32, as TensorFlow does.",
     .max_inputs = 4,
     .attributes =
         {OptionalAttribute(attr::kAxes), ChoiceAttribute(attr::kMode, "nearest|linear|cubic"),
          ChoiceAttribute(attr::kCoordinates,
                          "half_pixel|half_pixel_symmetric|pytorch_half_pixel|"
                          "align_corners|asymmetric|tf_half_pixel_for_nn|"
                          "tf_crop_and_resize|tf_half_pixel_align_corners"),
          ChoiceAttribute(attr::kRounding, "round_prefer_floor|round_prefer_ceil|floor|ceil"),
          ChoiceAttribute(attr::kAspect, "stretch|not_larger|not_smaller"),
          FloatAttribute(attr::kCubicCoeffA, -0.75), OptionalAttribute(attr::kExcludeOutside),
          FloatAttribute(attr::kExtrapolationValue, 0), OptionalAttribute(attr::kAntialias),
          ChoiceAttribute(attr::kTies, "away|even|odd"), OptionalAttribute(attr::kSinglePrecision)},
     .infer = InferResize,
     .shape_operands = Operands(1, 2)},
};

}  // namespace

absl::Span<const OpDef> ResizeOps() { return kResizeOps; }

}  // namespace ops
}  // namespace troupe
