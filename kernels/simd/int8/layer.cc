// Conv and MatMul by constant 8-bit weights, of bytes or of floats, as one matrix product.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "graph/base/dims.h"
#include "graph/ops/layers/fused_quantized.h"
#include "graph/ops/layers/linear.h"
#include "kernels/simd/conv/pixel_blocks.h"
#include "kernels/simd/int8/gemm.h"
#include "kernels/simd/lambda_kernel.h"
#include "kernels/simd/registry.h"

namespace troupe::simd {
namespace {

// What a layer's input has a scale and a zero point for.
enum class Scaled { kWhole, kEachRow, kEachImage };

Scaled ScaledOf(const NodeView& node) {
  if (!node.has_input(kFirstScale) || Product(node.input_shape(kFirstScale)) == 1) {
    return Scaled::kWhole;
  }
  return node.node().Is(OpId::kQuantizedFusedMatMul) ? Scaled::kEachRow : Scaled::kEachImage;
}

ByteGemm ByteGemmOf(Isa isa, const BytePanels& panels, const NodeView& node) {
  const DType x = node.input(kLayerInput).dtype;
  if (node.node().Is(OpId::kQuantizedFusedMatMul)) {
    return {isa, panels, x, Product(node.output_shape(0)) / panels.columns};
  }
  const int64_t images = ScaledOf(node) == Scaled::kWhole ? node.input_shape(kLayerInput)[0] : 1;
  return {isa, panels, x, images, WindowOf(node)};
}

class BoundByteLayer final : public BoundKernel {
 public:
  // Only a layer that gives bytes has a `fixed_input`.
  BoundByteLayer(Isa isa, const BytePanels& panels, const std::byte* packed,
                 const std::optional<ByteInput>& fixed_input, const NodeView& node)
      : gemm_(ByteGemmOf(isa, panels, node)),
        product_{.input = fixed_input.value_or(ByteInput(DType::kFloat32)),
                 .packed = packed,
                 .out = {.stride = panels.groups * panels.columns}},
        activation_(Activation::Of(node.attributes())),
        scaled_(ScaledOf(node)) {
    if (fixed_input) product_.quantization = ByteOutput::Of(node.attributes());
    scratch_bytes = gemm_.scratch_bytes();
  }

  absl::Status Run(KernelContext& context) const override {
    ByteProduct product = product_;
    product.x = context.input(kLayerInput).data<std::byte>();
    if (context.output(0).dtype() != DType::kFloat32) {
      product.bytes = context.output(0).mutable_data<uint8_t>();
    } else {
      product.out = Epilogue::OfLayer(context, activation_);
      if (scaled_ == Scaled::kEachImage) return MultiplyEachImage(context, product);
      if (scaled_ == Scaled::kEachRow) {
        product.row_zeros = context.input(kFirstZeroPoint).data<uint8_t>();
        product.row_scales = context.input(kFirstScale).data<float>();
      } else if (context.has_input(kFirstScale)) {
        product.input = ByteInput(context, kLayerInput);
      }
    }
    gemm_.Multiply(context, product);
    return absl::OkStatus();
  }

 private:
  absl::Status MultiplyEachImage(KernelContext& context, ByteProduct product) const {
    const int64_t images = context.input(kLayerInput).dim(0);
    for (int64_t image = 0; image < images; ++image) {
      product.input.scale = context.input(kFirstScale).data<float>()[image];
      product.input.zero = context.input(kFirstZeroPoint).data<uint8_t>()[image];
      gemm_.Multiply(context, product);
      product.x += context.input(kLayerInput).size() / images;
      product.out = product.out.At(context.output(0).size() / images / product.out.stride, 0);
    }
    return absl::OkStatus();
  }

  ByteGemm gemm_;
  ByteProduct product_;
  Activation activation_;
  Scaled scaled_;
};

// How many runs of a window are contiguous in the input. Nothing if a padded copy of the input
// could be far larger than the windows.
std::optional<int64_t> CountRuns(const NodeView& node) {
  constexpr double kMaxPixelsPerTap = 1 << 14;
  if (node.node().Is(OpId::kQuantizedFusedMatMul)) return 1;
  const absl::Span<const int64_t> dilations = attr::kDilations.Of(node);
  double pixels_per_tap = 1;
  for (const auto list : {attr::kStrides.Of(node), dilations}) {
    for (const int64_t factor : list) pixels_per_tap *= static_cast<double>(factor);
  }
  if (pixels_per_tap > kMaxPixelsPerTap) return std::nullopt;
  const Shape weights = node.input_shape(kLayerWeights);
  const bool joins_lines = attr::kGroups.Of(node) == 1 && AllEqual(dilations, 1);
  return Product(Spatial(weights)) / (joins_lines ? Spatial(weights).back() : 1);
}

const ByteGemmTiles& TilesForLayer(const PackContext& layer, int64_t depth) {
  if (layer.input(kLayerInput).dtype != DType::kFloat32)
    return ByteGemmTiles::ForBytes(layer.isa());
  const bool is_dense = layer.node().Is(OpId::kQuantizedFusedMatMul) ||
                        IsPointwiseConv(layer.attributes(), layer.input_shape(kLayerWeights));
  return is_dense ? ByteGemmTiles::ForDenseFloats(layer.isa(), depth)
                  : ByteGemmTiles::ForFloats(layer.isa());
}

absl::StatusOr<std::unique_ptr<Kernel>> PackByteLayer(PackContext& context) {
  const std::optional<int64_t> runs = CountRuns(context);
  if (!runs) return nullptr;
  const Isa isa = context.isa();
  const ByteWeights weights = ByteWeights::Of(context, kLayerWeights, kSecondScale);
  const BytePanels panels(TilesForLayer(context, weights.depth), weights,
                          attr::kGroups.Find(context).value_or(1), *runs);
  uint32_t operands = Operands(kLayerWeights, kSecondScale, kSecondZeroPoint);
  std::string layout = Cat(panels.groups, " groups and ", *runs, " runs of byte panels by ",
                           weights.by_columns ? "columns, " : "rows, ", panels.tiles->group);
  std::optional<ByteInput> fixed_input;
  if (context.output(0).dtype != DType::kFloat32) {
    fixed_input.emplace(context, kLayerInput);
    operands |= ScalingOperands(context);
    absl::StrAppendFormat(&layout, " from %d to %a", fixed_input->zero,
                          ByteOutput::Of(context.attributes()).scale);
  }
  const auto fill = [&](std::byte* to) {
    panels.Pack(weights, to);
    if (fixed_input) panels.ScaleToBytes(context, to);
  };
  TROUPE_ASSIGN_OR_RETURN(const PackContext::Weights packed,
                          context.Pack(operands, layout, panels.packed_bytes(), fill));
  const auto bind = [=](const NodeView& node) {
    return std::make_unique<BoundByteLayer>(isa, panels, packed.get(), fixed_input, node);
  };
  return KernelBoundBy(bind, operands);
}

constexpr Entry kByteLayerKernels[] = {{OpId::kQuantizedFusedConv, PackByteLayer},
                                       {OpId::kQuantizedFusedMatMul, PackByteLayer}};

}  // namespace

absl::Span<const Entry> ByteLayerKernels() { return kByteLayerKernels; }

}  // namespace troupe::simd
