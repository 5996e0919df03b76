#include "graph/ops/layers/attention.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

#include "graph/base/dims.h"
#include "graph/ops/registry.h"

namespace troupe {
namespace {

// Axis i of the result is axis perm[i] of `sizes`.
template <class Sizes>
Sizes InAttentionOrder(const Sizes& sizes, absl::Span<const int64_t> perm) {
  Sizes ordered = sizes;
  for (size_t axis = 0; axis < perm.size(); ++axis) ordered[axis] = sizes[perm[axis]];
  return ordered;
}

// Describes a tensor of shape `stored` as a batch of matrices, after its axes have been permuted by
// `perm` and its leading ones broadcast to `batch`.
StridedMatrices AsMatrices(const Shape& stored, absl::Span<const int64_t> perm,
                           const Shape& batch) {
  Shape strides(stored.size());
  int64_t stride = 1;
  for (size_t axis = stored.size(); axis-- > 0; stride *= stored[axis]) {
    strides[axis] = stored[axis] == 1 ? 0 : stride;
  }
  strides = InAttentionOrder(strides, perm);
  strides.insert(strides.begin(), batch.size() + 2 - strides.size(), 0);
  return {batch, Shape(strides.begin(), strides.end() - 2), strides[batch.size()], strides.back()};
}

}  // namespace

int64_t StridedMatrices::Start(int64_t index) const {
  int64_t start = 0;
  for (size_t axis = batch.size(); axis-- > 0; index /= batch[axis]) {
    start += index % batch[axis] * batch_strides[axis];
  }
  return start;
}

AttentionShape::AttentionShape(const Attributes& attributes, const Shape& query_shape,
                               const Shape& key_shape, const Shape& value_shape,
                               const Shape& mask_shape, const Shape& output_shape) {
  const absl::Span<const int64_t> output_perm = attr::kOutputPerm.Of(attributes);
  const Shape result = InAttentionOrder(output_shape, output_perm);
  const Shape batch(result.begin(), result.end() - 2);
  const absl::Span<const int64_t> mask_batch = attr::kMaskBatch.Of(attributes);
  heads = Product(batch);
  queries = result[batch.size()];
  keys = InAttentionOrder(value_shape, attr::kValuePerm.Of(attributes))[value_shape.size() - 2];
  depth = InAttentionOrder(query_shape, attr::kQueryPerm.Of(attributes)).back();
  value_depth = result.back();
  query = AsMatrices(query_shape, attr::kQueryPerm.Of(attributes), batch);
  key = AsMatrices(key_shape, attr::kKeyPerm.Of(attributes), batch);
  value = AsMatrices(value_shape, attr::kValuePerm.Of(attributes), batch);
  mask = AsMatrices(mask_shape, {},
                    mask_batch.empty() ? batch : Shape(mask_batch.begin(), mask_batch.end()));
  output = AsMatrices(output_shape, output_perm, batch);
}

namespace ops {
namespace {

absl::StatusOr<Dims> ProductDims(Dims a, Dims b) {
  if (!MaybeEqual(a.back(), b[b.size() - 2])) return Invalid("cannot multiply ", a, " by ", b);
  a.back() = 1;
  b[b.size() - 2] = 1;
  TROUPE_ASSIGN_OR_RETURN(std::optional<Dims> product, Broadcast(a, b));
  return *std::move(product);
}

// Only FuseAttention creates these nodes, and it makes the permutations fit the operands' ranks, so
// they are not checked here.
absl::Status InferAttention(Inference& node) {
  for (int i = 0; i < node.num_inputs(); ++i) {
    if (!node.has_input(i) || node.input(i).dims) continue;
    node.AddOutput(TensorType(DType::kFloat32));
    return absl::OkStatus();
  }
  const auto ordered = [&](AttentionOperand operand, IntsKey perm) {
    return InAttentionOrder(*node.input(operand).dims, perm.Of(node));
  };
  TROUPE_ASSIGN_OR_RETURN(std::optional<Dims> scores,
                          ProductDims(ordered(kAttentionQuery, attr::kQueryPerm),
                                      ordered(kAttentionKey, attr::kKeyPerm)));
  if (node.has_input(kAttentionMask) && attr::kMaskBatch.Of(node).empty()) {
    TROUPE_ASSIGN_OR_RETURN(scores, Broadcast(scores, node.input(kAttentionMask).dims));
  }
  TROUPE_ASSIGN_OR_RETURN(const Dims result,
                          ProductDims(*scores, ordered(kAttentionValue, attr::kValuePerm)));
  Dims stored = result;
  const absl::Span<const int64_t> perm = attr::kOutputPerm.Of(node);
  for (size_t axis = 0; axis < perm.size(); ++axis) stored[perm[axis]] = result[axis];
  node.AddOutput({DType::kFloat32, std::move(stored)});
  return absl::OkStatus();
}

double AttentionOperations(const NodeView& node) {
  const AttentionShape shape(node.attributes(), node.input_shape(kAttentionQuery),
                             node.input_shape(kAttentionKey), node.input_shape(kAttentionValue), {},
                             node.output_shape(0));
  return 2.0 * static_cast<double>(shape.heads * shape.queries) * static_cast<double>(shape.keys) *
         static_cast<double>(shape.depth + shape.value_depth);
}

constexpr OpDef kAttentionOps[] = {
    {.id = OpId::kAttention,
     .summary = "query, key, value, [mask]: MatMul(Softmax(scale * MatMul(query, key) + mask), "
                "value), of the operands and the output as transposed by their perms. The mask "
                "broadcasts against the batch as reshaped to `mask_batch`, if that is given. With "
                "`zero_nans`, weights that are NaN count as zero.",
     .min_inputs = 3,
     .max_inputs = 4,
     .attributes = {FloatAttribute(attr::kScale, 1), OptionalAttribute(attr::kZeroNans),
                    OptionalAttribute(attr::kQueryPerm), OptionalAttribute(attr::kKeyPerm),
                    OptionalAttribute(attr::kValuePerm), OptionalAttribute(attr::kOutputPerm),
                    OptionalAttribute(attr::kMaskBatch)},
     .infer = InferAttention,
     .fused = true,
     .operations = AttentionOperations},
};

}  // namespace

absl::Span<const OpDef> AttentionOps() { return kAttentionOps; }

}  // namespace ops
}  // namespace troupe
