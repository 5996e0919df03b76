// Conv and MatMul with constant 8-bit weights, computed as a matrix product. The input and the
// output may each be 8-bit or float.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_format.h"
#include "graph/base/dims.h"
#include "graph/ops/layers/fused_quantized.h"
#include "graph/ops/layers/linear.h"
#include "kernels/simd/int8/product.h"
#include "kernels/simd/lambda_kernel.h"
#include "kernels/simd/registry.h"
#include "kernels/simd/tiling/pixel_blocks.h"

namespace troupe::simd {
namespace {

// Which parts of a layer's input have their own scale and zero point.
enum class Scaled { kWhole, kEachRow, kEachImage };

Scaled ScaledOf(const NodeView& node) {
  if (!node.has_input(kFirstScale) || Product(node.input_shape(kFirstScale)) == 1) {
    return Scaled::kWhole;
  }
  return node.node().Is(OpId::kQuantizedFusedMatMul) ? Scaled::kEachRow : Scaled::kEachImage;
}

Int8Product Int8ProductOf(Isa isa, const Int8Panels& panels, const NodeView& node) {
  const DType x = node.input(kLayerInput).dtype;
  if (node.node().Is(OpId::kQuantizedFusedMatMul)) {
    return {isa, panels, x, Product(node.output_shape(0)) / panels.columns};
  }
  const int64_t images = ScaledOf(node) == Scaled::kWhole ? node.input_shape(kLayerInput)[0] : 1;
  return {isa, panels, x, images, WindowOf(node)};
}

class BoundInt8Layer final : public BoundKernel {
 public:
  // `fixed_input` is set only for an 8-bit output. The input's quantisation is then a constant, and
  // is part of the packed weights.
  BoundInt8Layer(Isa isa, const Int8Panels& panels, const std::byte* packed,
                 const std::optional<Int8Input>& fixed_input, const NodeView& node)
      : product_(Int8ProductOf(isa, panels, node)),
        operands_{.input = fixed_input.value_or(Int8Input(DType::kFloat32)),
                  .packed = packed,
                  .out = {.stride = panels.groups * panels.columns}},
        activation_(Activation::Of(node.attributes())),
        scaled_(ScaledOf(node)) {
    if (fixed_input) operands_.quantization = Int8Output::Of(node.attributes());
  }

  std::string_view name() const override { return "int8 gemm"; }

  absl::Status Run(KernelContext& context) const override {
    Int8Operands operands = operands_;
    operands.x = context.input(kLayerInput).data<std::byte>();
    if (context.output(0).dtype() != DType::kFloat32) {
      operands.bytes = context.output(0).mutable_data<uint8_t>();
    } else {
      operands.out = Epilogue::OfLayer(context, activation_);
      if (scaled_ == Scaled::kEachImage) return MultiplyEachImage(context, operands);
      if (scaled_ == Scaled::kEachRow) {
        operands.row_zeros = context.input(kFirstZeroPoint).data<uint8_t>();
        operands.row_scales = context.input(kFirstScale).data<float>();
      } else if (context.has_input(kFirstScale)) {
        operands.input = Int8Input(context, kLayerInput);
      }
    }
    product_.Run(context, operands);
    return absl::OkStatus();
  }

 private:
  absl::Status MultiplyEachImage(KernelContext& context, Int8Operands operands) const {
    const int64_t images = context.input(kLayerInput).dim(0);
    for (int64_t image = 0; image < images; ++image) {
      operands.input.scale = context.input(kFirstScale).data<float>()[image];
      operands.input.zero = context.input(kFirstZeroPoint).data<uint8_t>()[image];
      product_.Run(context, operands);
      operands.x += context.input(kLayerInput).size() / images;
      operands.out = operands.out.At(context.output(0).size() / images / operands.out.stride, 0);
    }
    return absl::OkStatus();
  }

  Int8Product product_;
  Int8Operands operands_;
  Activation activation_;
  Scaled scaled_;
};

// Returns the number of contiguous segments of the input that make up a window. Returns nothing if
// strides and dilations are so large that a padded copy of the input could dwarf the windows.
std::optional<int64_t> CountSegments(const NodeView& node) {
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

const Int8GemmTiles& TilesForLayer(const PackContext& layer, int64_t k_size) {
  if (layer.input(kLayerInput).dtype != DType::kFloat32) return Int8GemmTiles::ForInt8(layer.isa());
  const bool is_dense = layer.node().Is(OpId::kQuantizedFusedMatMul) ||
                        IsPointwiseConv(layer.attributes(), layer.input_shape(kLayerWeights));
  return is_dense ? Int8GemmTiles::ForDenseFloats(layer.isa(), k_size)
                  : Int8GemmTiles::ForFloats(layer.isa());
}

absl::StatusOr<std::unique_ptr<Kernel>> PackInt8Layer(PackContext& context) {
  const std::optional<int64_t> segments = CountSegments(context);
  if (!segments) return nullptr;
  const Isa isa = context.isa();
  const Int8Weights weights = Int8Weights::Of(context, kLayerWeights, kSecondScale);
  const Int8Panels panels(TilesForLayer(context, weights.k_size), weights,
                          attr::kGroups.Find(context).value_or(1), *segments);
  uint32_t operands = Operands(kLayerWeights, kSecondScale, kSecondZeroPoint);
  std::string layout = Cat(panels.groups, " groups and ", *segments, " segments of byte panels by ",
                           weights.by_columns ? "columns, " : "rows, ", panels.tiles->group);
  std::optional<Int8Input> fixed_input;
  if (context.output(0).dtype != DType::kFloat32) {
    fixed_input.emplace(context, kLayerInput);
    operands |= ScalingOperands(context);
    absl::StrAppendFormat(&layout, " from %d to %a", fixed_input->zero,
                          Int8Output::Of(context.attributes()).scale);
  }
  const auto fill = [&](std::byte* to) {
    panels.Pack(weights, to);
    if (fixed_input) panels.ScaleToInt8(context, to);
  };
  TROUPE_ASSIGN_OR_RETURN(const PackContext::Weights packed,
                          context.Pack(operands, layout, panels.packed_bytes(), fill));
  const auto bind = [=](const NodeView& node) {
    return std::make_unique<BoundInt8Layer>(isa, panels, packed.get(), fixed_input, node);
  };
  return KernelBoundBy(bind, operands);
}

constexpr Entry kInt8LayerKernels[] = {{OpId::kQuantizedFusedConv, PackInt8Layer},
                                       {OpId::kQuantizedFusedMatMul, PackInt8Layer}};

}  // namespace

absl::Span<const Entry> Int8LayerKernels() { return kInt8LayerKernels; }

}  // namespace troupe::simd
