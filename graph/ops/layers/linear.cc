// Convolutions and matrix products.
#include "graph/ops/layers/linear.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "graph/base/dims.h"
#include "graph/base/dtype.h"
#include "graph/base/size_limits.h"
#include "graph/ops/layers/window.h"
#include "graph/ops/movement/movement.h"
#include "graph/ops/registry.h"

namespace troupe {

MatMulShape::MatMulShape(const Attributes& attributes, const Shape& a, const Shape& b)
    // IntegerMatMul has neither flag.
    : transpose_a(a.size() > 1 && attr::kTransposeA.Find(attributes).value_or(false)),
      transpose_b(b.size() > 1 && attr::kTransposeB.Find(attributes).value_or(false)) {
  depth = a[a.size() - (transpose_a ? 2 : 1)];
  if (a.size() > 1) rows = a[a.size() - (transpose_a ? 1 : 2)];
  if (b.size() > 1) columns = b[b.size() - (transpose_b ? 2 : 1)];
  for (size_t back = std::max(a.size(), b.size()); back > 2; --back) {
    a_batch.push_back(back <= a.size() ? a[a.size() - back] : 1);
    b_batch.push_back(back <= b.size() ? b[b.size() - back] : 1);
    batch.push_back(a_batch.back() == 1 ? b_batch.back() : a_batch.back());
  }
}

int64_t MatMulShape::MatrixOf(const Shape& operand_batch, int64_t index) const {
  int64_t matrix = 0;
  int64_t stride = 1;
  for (size_t axis = batch.size(); axis-- > 0;) {
    if (operand_batch[axis] != 1) matrix += index % batch[axis] * stride;
    index /= batch[axis];
    stride *= operand_batch[axis];
  }
  return matrix;
}

bool AllEqual(absl::Span<const int64_t> list, int64_t value) {
  return std::all_of(list.begin(), list.end(), [&](int64_t entry) { return entry == value; });
}

bool IsPointwiseConv(const Attributes& attributes, const Shape& weights) {
  return AllEqual(Spatial(weights), 1) && attr::kGroups.Of(attributes) == 1 &&
         AllEqual(attr::kStrides.Of(attributes), 1) && AllEqual(attr::kPads.Of(attributes), 0);
}

bool IsDepthwiseConv(const Attributes& attributes, const Shape& weights) {
  return weights.size() <= 4 && weights.back() == 1 && weights.front() > 1 &&
         weights.front() == attr::kGroups.Of(attributes);
}

namespace ops {
namespace {

absl::Status CheckConvDTypes(const NodeView& node) {
  const DType dtype = node.input(0).dtype;
  if (!IsFloat(dtype)) return Unsupported("the input is ", dtype, ", not floating-point");
  for (const int operand : {1, 2}) {
    if (node.has_input(operand) && node.input(operand).dtype != dtype) {
      return Invalid("the input is ", dtype, " but the ",
                     operand == 1 ? "weights are " : "bias is ", node.input(operand).dtype);
    }
  }
  return absl::OkStatus();
}

// Checks that the input, weights, bias and groups agree, and returns the number of output channels.
absl::StatusOr<Dim> CheckConvChannels(const NodeView& node, const Dims& x, const Dims& w) {
  const int64_t groups = attr::kGroups.Of(node);
  if (groups < 1 || groups > kMaxTensorBytes) return Invalid("there cannot be ", groups, " groups");
  if (x.back().is_constant() &&
      (x.back().size() % groups != 0 || !MaybeEqual(x.back().size() / groups, w.back()))) {
    return Invalid("the input has ", x.back(), " channels, but the weights ", w, " take ", w.back(),
                   " in each of ", groups, " groups");
  }
  if (w[0].is_constant() && w[0].size() % groups != 0) {
    return Invalid(w[0], " output channels do not divide into ", groups, " groups");
  }
  if (!node.has_input(2)) return w[0];
  TROUPE_ASSIGN_OR_RETURN(const Dims bias, DimsOfRank(node.input(2), 1, "the bias"));
  if (!MaybeEqual(bias[0], w[0])) {
    return Invalid("the bias has ", bias[0], " elements for ", w[0], " output channels");
  }
  return BetterKnown(w[0], bias[0]);
}

using SpatialInference = absl::StatusOr<Dims> (*)(const Attributes&, absl::Span<const Dim> input,
                                                  absl::Span<const Dim> size);

absl::StatusOr<TensorType> ConvTypeWith(const NodeView& node, SpatialInference infer_spatial) {
  TROUPE_RETURN_IF_ERROR(CheckConvDTypes(node));
  const DType dtype = node.input(0).dtype;
  const std::optional<Dims>& ranked = node.input(node.input(0).dims ? 0 : 1).dims;
  if (!ranked) return TensorType(dtype);
  const int rank = static_cast<int>(ranked->size());
  if (rank < 3) return Invalid("a convolution's operands need rank 3 or more, not ", *ranked);
  TROUPE_ASSIGN_OR_RETURN(const Dims x, DimsOfRank(node.input(0), rank, "the input"));
  TROUPE_ASSIGN_OR_RETURN(const Dims w, DimsOfRank(node.input(1), rank, "the weights"));
  TROUPE_ASSIGN_OR_RETURN(Dim channels, CheckConvChannels(node, x, w));
  TROUPE_ASSIGN_OR_RETURN(Dims dims, infer_spatial(node.attributes(), Spatial(x), Spatial(w)));
  dims.insert(dims.begin(), x[0]);
  dims.push_back(std::move(channels));
  return TensorType(dtype, std::move(dims));
}

absl::Status InferConv(Inference& node) {
  TROUPE_ASSIGN_OR_RETURN(TensorType type, ConvType(node));
  node.AddOutput(std::move(type));
  return absl::OkStatus();
}

absl::Status TakeStatedOutputSizes(const NodeView& node, Dims& dims) {
  const size_t axes = dims.size() - 2;
  std::fill_n(dims.begin() + 1, axes, Dim());
  TROUPE_ASSIGN_OR_RETURN(const auto sizes, IndexList(node, 3, "the output sizes"));
  if (!sizes) return absl::OkStatus();
  if (sizes->size() != axes) {
    return Invalid("there are ", sizes->size(), " output sizes for ", axes, " spatial axes");
  }
  for (size_t i = 0; i < axes; ++i) {
    const Element& size = (*sizes)[i];
    if (size.number.value_or(0) < 0) return Invalid("output size ", *size.number, " is negative");
    dims[i + 1] = size.AsDim();
  }
  return absl::OkStatus();
}

absl::Status InferConvTranspose(Inference& node) {
  TROUPE_ASSIGN_OR_RETURN(TensorType type, ConvTypeWith(node, InferTransposedWindow));
  if (node.has_input(3) && type.dims)
    TROUPE_RETURN_IF_ERROR(TakeStatedOutputSizes(node, *type.dims));
  node.AddOutput(std::move(type));
  return absl::OkStatus();
}

absl::Status InferMatMul(Inference& node) {
  TROUPE_ASSIGN_OR_RETURN(TensorType type, MatMulType(node));
  node.AddOutput(std::move(type));
  return absl::OkStatus();
}

// One operand of a matrix product: its batch dimensions, the dimension that is summed over, and the
// one that appears in the result, which a vector lacks.
struct MatMulSide {
  MatMulSide(const Dims& dims, bool depth_is_last) : batch(dims), depth(dims.back()) {
    batch.pop_back();
    if (batch.empty()) return;
    kept = batch.back();
    batch.pop_back();
    if (!depth_is_last) std::swap(depth, *kept);
  }

  Dims batch;
  Dim depth;
  std::optional<Dim> kept;
};

// Counts a multiplication and an addition for each pair of a pixel of `image` and a weight.
double OperationsOverPixels(const Shape& image, const Shape& weights) {
  return 2.0 * static_cast<double>(image[0] * Product(Spatial(image))) *
         static_cast<double>(Product(weights));
}

double ConvTransposeOperations(const NodeView& node) {
  return OperationsOverPixels(node.input_shape(0), node.input_shape(1));
}

constexpr OpDef kLinearOps[] = {
    {.id = OpId::kConv,
     .summary = "x[N,spatial...,C], w[O,window...,C/groups], [bias[O]]: Convolution "
                "(cross-correlation) over 1 to 3 spatial axes. `pads` lists all begins, then all "
                "ends. Padding `same` gives ceil(size / stride) outputs and puts an odd pad's "
                "extra at the end; `same_lower` puts it at the beginning.",
     .min_inputs = 2,
     .max_inputs = 3,
     .attributes = {kWindowStrides, kWindowDilations, kWindowPads, kWindowPadding, kConvGroups},
     .infer = InferConv,
     .has_window = true,
     .with_epilogue = OpId::kFusedConv,
     .operations = ConvOperations},
    {.id = OpId::kConvTranspose,
     .summary =
         "x[N,spatial...,C], w[O,window...,C/groups], [bias[O]], [output spatial sizes]: "
         "Input i adds its product with tap k to output i * stride + k * dilation - "
         "pad_begin. Unless stated, an output size is (size - 1) * stride + (window - 1) * "
         "dilation + 1 + output_padding - pads, or size * stride with padding `same` or "
         "`same_lower`, which crop any excess evenly, an odd one at the end or the beginning.",
     .min_inputs = 2,
     .max_inputs = 4,
     .attributes = {kWindowStrides, kWindowDilations, kWindowPads, kWindowPadding, kConvGroups,
                    OptionalAttribute(attr::kOutputPadding)},
     .infer = InferConvTranspose,
     .shape_operands = Operands(3),
     .has_window = true,
     .operations = ConvTransposeOperations},
    {.id = OpId::kMatMul,
     .summary = "a, b: Matrix product by NumPy's rules: leading axes broadcast, and a vector loses "
                "its axis. The flags swap an operand's last two axes first. Integers wrap around.",
     .min_inputs = 2,
     .attributes = {OptionalAttribute(attr::kTransposeA), OptionalAttribute(attr::kTransposeB)},
     .infer = InferMatMul,
     .matrix_product = true,
     .with_epilogue = OpId::kFusedMatMul,
     .operations = MatMulOperations},
};

}  // namespace

absl::StatusOr<TensorType> ConvType(const NodeView& node) {
  return ConvTypeWith(node, InferWindow);
}

absl::StatusOr<TensorType> MatMulType(const NodeView& node) {
  const TensorType& a = node.input(0);
  const TensorType& b = node.input(1);
  if (a.dtype != b.dtype || !IsNumber(a.dtype)) {
    return Invalid("the operands must be numbers of one type, not ", a.dtype, " and ", b.dtype);
  }
  if ((a.dims && a.dims->empty()) || (b.dims && b.dims->empty())) {
    return Invalid("cannot multiply ", a, " by ", b, ": a scalar is no matrix");
  }
  if (!a.dims || !b.dims) return TensorType(a.dtype);
  const MatMulSide left(*a.dims, !attr::kTransposeA.Find(node).value_or(false));
  const MatMulSide right(*b.dims, attr::kTransposeB.Find(node).value_or(false));
  if (!MaybeEqual(left.depth, right.depth)) {
    return Invalid("cannot multiply ", a, " by ", b, ": the inner sizes are ", left.depth, " and ",
                   right.depth);
  }
  TensorType type(a.dtype);
  TROUPE_ASSIGN_OR_RETURN(type.dims, Broadcast(left.batch, right.batch));
  if (left.kept) type.dims->push_back(*left.kept);
  if (right.kept) type.dims->push_back(*right.kept);
  return type;
}

double ConvOperations(const NodeView& node) {
  return OperationsOverPixels(node.output_shape(0), node.input_shape(1));
}

double MatMulOperations(const NodeView& node) {
  const MatMulShape shape(node.attributes(), node.input_shape(0), node.input_shape(1));
  return 2.0 * static_cast<double>(Product(node.output_shape(0))) *
         static_cast<double>(shape.depth);
}

absl::Span<const OpDef> LinearOps() { return kLinearOps; }

}  // namespace ops
}  // namespace troupe
