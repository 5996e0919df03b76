#include "graph/ops/layers/blocks.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "graph/base/bit_packing.h"
#include "graph/base/dims.h"
#include "graph/ops/element_kinds.h"
#include "graph/ops/layers/linear.h"
#include "graph/ops/movement/movement.h"
#include "graph/ops/registry.h"

namespace troupe::ops {
namespace {

int64_t CountBlocks(int64_t size, int64_t block) { return size / block + (size % block != 0); }

absl::Status CheckBlockAttributes(const NodeView& node) {
  const int64_t bits = attr::kBits.Of(node);
  if (bits < 1 || bits > 8) return Invalid("bits must be from 1 to 8, not ", bits);
  if (attr::kSize.Of(node) < 0 || attr::kBlock.Of(node) < 1 || attr::kUnitBlocks.Of(node) < 1) {
    return Invalid("size must not be negative, and block and unit_blocks must be positive");
  }
  if (const int64_t zero = attr::kZeroPoint.Of(node); zero < 0 || zero >= 1 << bits) {
    return Invalid("the zero point ", zero, " does not fit ", bits, " bits");
  }
  const size_t levels = attr::kLevels.Of(node).size();
  if (levels != 0 && levels != size_t{1} << bits) {
    return Invalid(bits, " bits need ", 1 << bits, " levels, not ", levels);
  }
  return absl::OkStatus();
}

// Checks an operand that has `count` elements for each row of the integers, if it is there.
absl::Status CheckPerRow(const NodeView& node, int operand, std::string_view role, DType dtype,
                         int64_t count) {
  if (!node.has_input(operand)) return absl::OkStatus();
  const TensorType& type = node.input(operand);
  if (type.dtype != dtype) return Invalid(role, " must be ", dtype, ", not ", type.dtype);
  std::optional<Dims> wanted = node.input(kBlockIntegers).dims;
  if (!wanted || !type.dims) return absl::OkStatus();
  wanted->back() = count;
  if (std::ranges::equal(*type.dims, *wanted, MaybeEqual)) return absl::OkStatus();
  return Invalid(role, " must have the shape ", *wanted, ", not ", *type.dims);
}

absl::Status InferDequantizeBlocks(Inference& node) {
  TROUPE_RETURN_IF_ERROR(CheckBlockAttributes(node));
  const int64_t size = attr::kSize.Of(node);
  const int64_t bytes = PackedBytes(size, attr::kBits.Of(node));
  TensorType type = node.input(kBlockIntegers);
  if (type.dtype != DType::kUInt8 ||
      (type.dims && (type.dims->empty() ||
                     (type.dims->back().is_constant() && type.dims->back().size() < bytes)))) {
    return Invalid("the integers must be uint8 rows of at least ", bytes, " bytes, not ", type);
  }
  if (node.has_input(kBlockZeroPoints) && node.has_input(kBlockOffsets)) {
    return Invalid("it takes zero points or offsets, not both");
  }
  if (node.has_input(kBlockOffsetUnits) && !node.has_input(kBlockOffsets)) {
    return Invalid("there are units for offsets, but no offsets");
  }
  const int64_t blocks = CountBlocks(size, attr::kBlock.Of(node));
  const int64_t units = CountBlocks(blocks, attr::kUnitBlocks.Of(node));
  const auto in = [&](int units) { return node.has_input(units) ? DType::kInt8 : DType::kFloat32; };
  TROUPE_RETURN_IF_ERROR(
      CheckPerRow(node, kBlockScales, "the scales", in(kBlockScaleUnits), blocks));
  TROUPE_RETURN_IF_ERROR(
      CheckPerRow(node, kBlockZeroPoints, "the zero points", DType::kUInt8, blocks));
  TROUPE_RETURN_IF_ERROR(
      CheckPerRow(node, kBlockOffsets, "the offsets", in(kBlockOffsetUnits), blocks));
  for (const int operand : {kBlockScaleUnits, kBlockOffsetUnits}) {
    TROUPE_RETURN_IF_ERROR(CheckPerRow(node, operand, "the units", DType::kFloat32, units));
  }
  if (node.has_input(kBlockRows)) {
    TROUPE_RETURN_IF_ERROR(CheckIndexOperand(node, kBlockRows, "rows"));
    if (type.dims && type.dims->size() != 2) return Invalid("rows need a matrix, not ", type);
    type.dims = type.dims ? node.input(kBlockRows).dims : std::nullopt;
    if (type.dims) type.dims->emplace_back();
  }
  type = WithDType(type, DType::kFloat32);
  if (type.dims) type.dims->back() = size;
  node.AddOutput(std::move(type));
  return absl::OkStatus();
}

absl::Status InferRoundBlocks(Inference& node) {
  const TensorType& x = node.input(0);
  if (x.dtype != DType::kFloat32 || (x.dims && x.dims->empty())) {
    return Invalid("it takes rows of float32, not ", x);
  }
  if (attr::kBlock.Of(node) < 1) return Invalid("block must be positive");
  node.AddOutput(x);
  return absl::OkStatus();
}

// The weights were checked when they were the operands of a DequantizeBlocks.
absl::Status InferBlockMatMul(Inference& node) {
  TensorType type = node.input(kLayerInput);
  if (type.dims) {
    if (type.dims->empty() || !MaybeEqual(type.dims->back(), attr::kSize.Of(node))) {
      return Invalid("cannot multiply ", type, " by weights of ", attr::kSize.Of(node), " rows");
    }
    type.dims->back() = node.input_shape(kLayerWeights).front();
  }
  return AddLayerOutput(node, std::move(type));
}

double BlockMatMulOperations(const NodeView& node) {
  return 2.0 * static_cast<double>(Product(node.output_shape(0))) *
         static_cast<double>(attr::kSize.Of(node));
}

constexpr OpDef kBlockOps[] = {
    {.id = OpId::kDequantizeBlocks,
     .summary = "integers, scales, [zero points], [offsets], [scale units], [offset units], "
                "[rows]: Rows of `size` float32 weights, (integer - zero point) * scale + offset. "
                "The last axis of the integers holds `bits` for each, lowest first. The next "
                "three operands have an element for each `block` weights; the zero point is by "
                "default `zero_point`. With `levels`, an integer stands for the level that it "
                "indexes. With units, one for each `unit_blocks` blocks, scales or offsets are "
                "int8 multiples of those. With the indices `rows`, it gathers those rows of a "
                "matrix. A MatMul or a Gather reads such weights without widening them.",
     .min_inputs = 2,
     .max_inputs = kBlockRows + 1,
     .attributes = {RequiredAttribute(attr::kBits), RequiredAttribute(attr::kSize),
                    RequiredAttribute(attr::kBlock), IntAttribute(attr::kZeroPoint),
                    IntAttribute(attr::kUnitBlocks, 1), OptionalAttribute(attr::kLevels)},
     .infer = InferDequantizeBlocks},
    {.id = OpId::kRoundBlocks,
     .summary = "x: Rounds each `block` elements along the last axis to whole steps, ties to even. "
                "Their largest magnitude is 127 steps. A block that is not finite becomes NaN.",
     .attributes = {RequiredAttribute(attr::kBlock)},
     .infer = InferRoundBlocks},
    {.id = OpId::kBlockMatMul,
     .summary = "x, integers, [bias], [residual], [slopes], scales, ...: FusedMatMul by the "
                "transpose of a DequantizeBlocks of constants. With an `input_block`, x goes "
                "through RoundBlocks first.",
     .min_inputs = 2,
     .max_inputs = InBlockMatMul(kBlockOperands),
     .attributes = {RequiredAttribute(attr::kBits), RequiredAttribute(attr::kSize),
                    RequiredAttribute(attr::kBlock), IntAttribute(attr::kZeroPoint),
                    IntAttribute(attr::kUnitBlocks, 1), OptionalAttribute(attr::kLevels),
                    IntAttribute(attr::kInputBlock), IntAttribute(attr::kActivation),
                    FloatAttribute(attr::kAlpha, 0), FloatAttribute(attr::kBeta, 0)},
     .infer = InferBlockMatMul,
     .fused = true,
     .operations = BlockMatMulOperations},
};

}  // namespace

absl::Span<const OpDef> BlockOps() { return kBlockOps; }

}  // namespace troupe::ops
