// Depthwise convolution, alone or followed by a 1x1 convolution.
#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "graph/base/dims.h"
#include "graph/ops/layers/linear.h"
#include "kernels/common/operands.h"
#include "kernels/simd/conv/algorithms.h"
#include "kernels/simd/conv/depthwise_tiles.h"
#include "kernels/simd/gemm/gemm.h"
#include "kernels/simd/gemm/layer.h"
#include "kernels/simd/tiling/pixel_blocks.h"
#include "kernels/simd/vector/sizes.h"

namespace troupe::simd {
namespace {

// The counterpart of Gemm: how depthwise weights of one shape are packed and applied.
class DepthwiseFilter {
 public:
  DepthwiseFilter(Isa isa, const Shape& weights)
      : isa_(isa),
        tiles_(&DepthwiseTiles::For(isa, weights.front())),
        channels_(weights.front()),
        taps_(Product(Spatial(weights))) {}

  int64_t channels() const { return channels_; }
  int64_t packed_size() const { return RoundUp(RoundUp(channels_, tiles_->lanes) * taps_, 16); }
  double pixel_ns() const {
    return 0.25 * static_cast<double>(DivideUp(channels_, tiles_->lanes) * (taps_ + 4));
  }

  void Pack(const float* weights, float* packed) const {
    const int64_t lanes = tiles_->lanes;
    for (int64_t next = 0; next < channels_; next += lanes) {
      const int64_t first = std::min(next, std::max<int64_t>(channels_ - lanes, 0));
      for (int64_t tap = 0; tap < taps_; ++tap) {
        for (int64_t c = first; c < first + lanes; ++c) {
          *packed++ = c < channels_ ? weights[c * taps_ + tap] : 0;
        }
      }
    }
  }

  // `out` is at the block's first pixel.
  void Apply(const Window& window, const PixelBlock& block, const float* input, const float* packed,
             const Epilogue& out) const {
    const auto& [depth, height, width] = window;
    const int64_t line_size = width.input * channels_;
    DepthwiseLine line = {.line_stride = height.dilation * line_size,
                          .taps = taps_,
                          .channels = channels_,
                          .width = width,
                          .interior = width.Interior(),
                          .columns = block.columns};
    for (int64_t y = block.lines.begin; y < block.lines.end; ++y) {
      const WindowAxis::Range taps = height.TapsInside(y);
      const int64_t source = taps.size() > 0 ? height.Source(y, taps.begin) : 0;
      line.input = input + (block.image * height.input + source) * line_size;
      line.lines = taps.size();
      line.weights = packed + taps.begin * width.size * tiles_->lanes;
      line.out = out.At((y - block.lines.begin) * block.columns.size(), 0);
      tiles_->convolve(line);
      FinishActivation(isa_, line.out, block.columns.size(), channels_);
    }
  }

 private:
  Isa isa_;
  const DepthwiseTiles* tiles_;
  int64_t channels_;
  int64_t taps_;
};

class BoundDepthwise final : public BoundAlgorithm {
 public:
  BoundDepthwise(const DepthwiseFilter& filter, const NodeView& node)
      : filter_(filter),
        activation_(Activation::Of(node.attributes())),
        window_(LinewiseWindowOf(node)),
        blocks_(node.input_shape(kLayerInput).front(), window_, /*max_pixels=*/512) {}

  void Run(KernelContext& context, const float* packed) const override {
    const float* input = context.input(kLayerInput).data<float>();
    const Epilogue out = Epilogue::OfLayer(context, activation_);
    context.ParallelFor(blocks_.items(), blocks_.pixels_per_item() * filter_.pixel_ns(),
                        [&](int64_t begin, int64_t end) {
                          blocks_.ForEach(begin, end, [&](const PixelBlock& block) {
                            filter_.Apply(window_, block, input, packed,
                                          out.At(block.first_pixel, 0));
                          });
                        });
  }

 private:
  DepthwiseFilter filter_;
  Activation activation_;
  Window window_;
  PixelBlocks blocks_;
};

class Depthwise final : public LayerAlgorithm {
 public:
  explicit Depthwise(const DepthwiseFilter& filter) : filter_(filter) {}

  std::string_view name() const override { return "depthwise"; }
  std::string layout() const override { return "depthwise"; }
  int64_t packed_size() const override { return filter_.packed_size(); }
  void Pack(WeightsOf weights, float* packed) const override {
    filter_.Pack(weights(kLayerWeights), packed);
  }
  std::unique_ptr<BoundAlgorithm> Bind(const NodeView& node) const override {
    return std::make_unique<BoundDepthwise>(filter_, node);
  }

 private:
  DepthwiseFilter filter_;
};

// Each block of the depthwise result goes to the thread's scratch, and from there into the product.
class BoundSeparable final : public BoundAlgorithm {
 public:
  BoundSeparable(const DepthwiseFilter& filter, const Gemm& gemm, const NodeView& node)
      : filter_(filter),
        gemm_(gemm),
        inner_activation_(Activation::Inner(node.attributes())),
        activation_(Activation::Of(node.attributes())),
        window_(LinewiseWindowOf(node)),
        blocks_(node.input_shape(kLayerInput).front(), window_,
                std::max(kBlockFloats / filter.channels(), 4 * Gemm::kRowGrain)) {
    may_overwrite_residual = true;
  }

  void Run(KernelContext& context, const float* packed) const override {
    const float* input = context.input(kLayerInput).data<float>();
    const float* bias = FloatsOrNull(context, kLayerBias);
    const Epilogue out = Epilogue::OfLayer(context, activation_, kPointwiseBias);
    const int64_t stride = RoundUp(filter_.channels(), 8);
    context.ParallelForWithScratch(
        blocks_.items(), blocks_.pixels_per_item() * (filter_.pixel_ns() + gemm_.row_ns()),
        blocks_.max_lines() * blocks_.max_columns() * stride * sizeof(float),
        [&](int64_t begin, int64_t end, std::byte* scratch) {
          const Epilogue between = {.output = reinterpret_cast<float*>(scratch),
                                    .stride = stride,
                                    .bias = bias,
                                    .activation = inner_activation_};
          blocks_.ForEach(begin, end, [&](const PixelBlock& block) {
            filter_.Apply(window_, block, input, packed, between);
            gemm_.Multiply({between.output, block.pixels(), stride}, packed + filter_.packed_size(),
                           out.At(block.first_pixel, 0));
          });
        });
  }

 private:
  static constexpr int64_t kBlockFloats = 3 * 1024;

  DepthwiseFilter filter_;
  Gemm gemm_;
  Activation inner_activation_;
  Activation activation_;
  Window window_;
  PixelBlocks blocks_;
};

class Separable final : public LayerAlgorithm {
 public:
  Separable(const DepthwiseFilter& filter, const Gemm& gemm) : filter_(filter), gemm_(gemm) {}

  uint32_t weight_operands() const override { return Operands(kLayerWeights, kPointwiseWeights); }
  std::string_view name() const override { return "separable"; }
  std::string layout() const override { return "separable"; }
  int64_t packed_size() const override { return filter_.packed_size() + gemm_.packed_size(); }

  void Pack(WeightsOf weights, float* packed) const override {
    filter_.Pack(weights(kLayerWeights), packed);
    gemm_.PackColumns(weights(kPointwiseWeights), gemm_.K(), packed + filter_.packed_size());
  }

  std::unique_ptr<BoundAlgorithm> Bind(const NodeView& node) const override {
    return std::make_unique<BoundSeparable>(filter_, gemm_, node);
  }

 private:
  DepthwiseFilter filter_;
  Gemm gemm_;
};

}  // namespace

std::unique_ptr<LayerAlgorithm> DepthwiseAlgorithm(Isa isa, const NodeView& node) {
  const Shape weights = node.input_shape(kLayerWeights);
  if (!IsDepthwiseConv(node.attributes(), weights)) return nullptr;
  return std::make_unique<Depthwise>(DepthwiseFilter(isa, weights));
}

std::unique_ptr<LayerAlgorithm> SeparableAlgorithm(Isa isa, const NodeView& node) {
  const Shape pointwise = node.input_shape(kPointwiseWeights);
  return std::make_unique<Separable>(DepthwiseFilter(isa, node.input_shape(kLayerWeights)),
                                     Gemm(isa, pointwise.back(), pointwise.front()));
}

}  // namespace troupe::simd
