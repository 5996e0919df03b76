// Chooses the dense layers whose weights stay compact, and packs those.
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "graph/ops/layers/linear.h"
#include "kernels/simd/compact/format.h"
#include "kernels/simd/compact/lookup.h"
#include "kernels/simd/compact/products.h"
#include "kernels/simd/compact/tiles.h"
#include "kernels/simd/lambda_kernel.h"
#include "kernels/simd/registry.h"

namespace troupe::simd {
namespace {

// `bind(node, format, packed)` gives the bound kernel.
template <class Weights, class Bind>
absl::StatusOr<std::unique_ptr<Kernel>> PackCompact(PackContext& context,
                                                    const CompactFormat& format,
                                                    const Weights& weights, uint32_t operands,
                                                    const std::string& layout, Bind bind) {
  TROUPE_ASSIGN_OR_RETURN(const PackContext::Weights packed,
                          context.Pack(operands, layout, format.packed_bytes(),
                                       [&](std::byte* to) { format.Pack(weights, to); }));
  return KernelBoundBy([=](const NodeView& node) { return bind(node, format, packed.get()); },
                       operands);
}

auto AsProduct(Isa isa, int64_t input_block) {
  return [=](const NodeView& node, const CompactFormat& format, const std::byte* packed) {
    return BindCompactProduct(isa, format, packed, input_block, node);
  };
}

// `place(BlockOperand)` is where the node has that operand.
template <class Place, class Bind>
absl::StatusOr<std::unique_ptr<Kernel>> PackBlocks(PackContext& context, Place place,
                                                   int64_t input_block, Bind bind) {
  const BlockMatrix weights(context.attributes(),
                            [&](int operand) { return context.constant(place(operand)); });
  const std::optional<CompactFormat> format =
      CompactFormat::OfBlocks(weights, input_block, WideningTiles::For(context.isa()).panel_width);
  if (!format) return nullptr;
  uint32_t operands = 0;
  for (int i = 0; i < kBlockOperands; ++i) operands |= Operands(place(i));
  const std::string layout =
      Cat(weights.size, " of ", weights.bits, " bits from ", weights.zero_point, " in blocks of ",
          weights.block, " and ", format->block, ", groups of ", weights.unit_blocks);
  return PackCompact(context, *format, weights, operands, layout, bind);
}

// Passes widen float16 and bfloat16 weights, and many float32 files were trained in 16 bits.
// Looking at the values finds both kinds.
absl::StatusOr<std::unique_ptr<Kernel>> PackIfHalves(PackContext& context) {
  // Smaller matrices stay in the cache, where widening would only cost time.
  constexpr int64_t kFewestWeights = 64 * 1024;
  const Tensor* weights = context.constant(kLayerWeights);
  if (weights == nullptr || weights->dtype() != DType::kFloat32 || weights->size() < kFewestWeights)
    return nullptr;
  const bool is_product = context.node().op->matrix_product;
  if (is_product ? weights->rank() != 2 || attr::kTransposeA.Of(context)
                 : !IsPointwiseConv(context.attributes(), weights->shape())) {
    return nullptr;
  }
  const bool by_columns = !is_product || attr::kTransposeB.Of(context);
  const int64_t columns = by_columns ? weights->dim(0) : weights->dim(1);
  const int64_t depth = weights->size() / columns;
  const int64_t width = WideningTiles::For(context.isa()).panel_width;
  // At a lower precision the weights are as small, and the arithmetic is quicker.
  if (columns < width ||
      Gemm(context.isa(), depth, columns).At(context.precision()).precision() != Precision::k32) {
    return nullptr;
  }
  const Encoding encoding = ExactEncoding(weights->values<float>());
  if (encoding == Encoding::kFloat32) return nullptr;
  return PackCompact(context, CompactFormat::OfHalves(encoding, depth, columns, width),
                     GemmMatrix{weights->data<float>(), by_columns ? depth : columns, by_columns},
                     Operands(kLayerWeights), by_columns ? "halves by columns" : "halves by rows",
                     AsProduct(context.isa(), 0));
}

absl::StatusOr<std::unique_ptr<Kernel>> PackBlockMatMul(PackContext& context) {
  int64_t input_block = attr::kInputBlock.Of(context);
  if (input_block == 0 && context.precision() == Precision::k8 && attr::kLevels.Of(context).empty())
    input_block = 32;
  return PackBlocks(context, InBlockMatMul, input_block, AsProduct(context.isa(), input_block));
}

// The table is packed as a product's weights are, so a product by the same table shares it.
absl::StatusOr<std::unique_ptr<Kernel>> PackBlockLookup(PackContext& context) {
  if (!context.has_input(kBlockRows) || attr::kSize.Of(context) == 0) return nullptr;
  for (int i = 0; i < kBlockOperands; ++i) {
    if (context.has_input(i) &&
        (context.constant(i) == nullptr || context.constant(i)->size() == 0))
      return nullptr;
  }
  const auto bind = [isa = context.isa()](const NodeView&, const CompactFormat& format,
                                          const std::byte* packed) {
    return BindCompactLookup(isa, format, packed);
  };
  return PackBlocks(context, std::identity(), /*input_block=*/0, bind);
}

constexpr Entry kCompactKernels[] = {
    {OpId::kMatMul, PackIfHalves},         {OpId::kFusedMatMul, PackIfHalves},
    {OpId::kConv, PackIfHalves},           {OpId::kFusedConv, PackIfHalves},
    {OpId::kBlockMatMul, PackBlockMatMul}, {OpId::kDequantizeBlocks, PackBlockLookup},
};

}  // namespace

absl::Span<const Entry> CompactKernels() { return kCompactKernels; }

}  // namespace troupe::simd
