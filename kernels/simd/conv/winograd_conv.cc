// 3x3 convolution by Winograd's algorithm. A block of squares is transformed into the thread's
// scratch, multiplied place by place with a strip of the filters, and transformed back.
#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "graph/base/dims.h"
#include "graph/ir/attribute_keys.h"
#include "graph/ops/layers/linear.h"
#include "kernels/simd/conv/algorithms.h"
#include "kernels/simd/conv/conv_costs.h"
#include "kernels/simd/conv/winograd_transforms.h"
#include "kernels/simd/gemm/gemm.h"
#include "kernels/simd/gemm/layer.h"
#include "kernels/simd/tiling/pixel_blocks.h"
#include "kernels/simd/vector/sizes.h"

namespace troupe::simd {
namespace {

// The weights are packed as [strip][place], in the order of their use.
struct WinogradPlan {
  WinogradPlan(Isa isa, int64_t side, const Shape& weights)
      : isa(isa),
        transforms(&WinogradTransforms::For(isa, side)),
        side(side),
        positions((side + 2) * (side + 2)),
        channels(weights.back()),
        output_channels(weights.front()),
        strips(isa, channels, output_channels, /*max_columns=*/64) {}

  int64_t StripOffset(int64_t strip) const { return positions * strips.Offset(strip); }
  int64_t packed_size() const { return positions * strips.packed_size(); }
  double tile_ns() const {
    return static_cast<double>(positions) *
           (Gemm(isa, channels, output_channels).row_ns() +
            kWinogradTransformNs * static_cast<double>(channels + output_channels));
  }

  Isa isa;
  const WinogradTransforms* transforms;
  int64_t side;
  int64_t positions;
  int64_t channels;
  int64_t output_channels;
  GemmStrips strips;
};

class BoundWinograd final : public BoundAlgorithm {
 public:
  BoundWinograd(const WinogradPlan& plan, const NodeView& node)
      : plan_(plan),
        activation_(Activation::Of(node.attributes())),
        height_(WindowOf(node)[1]),
        width_(WindowOf(node)[2]),
        tiles_across_(DivideUp(width_.output, plan.side)),
        tiles_down_(DivideUp(height_.output, plan.side)),
        tiles_(node.input_shape(kLayerInput).front() * tiles_down_ * tiles_across_),
        tile_ns_(plan.tile_ns()),
        inputs_(plan.channels, std::min(tiles_, kBlockTiles)),
        products_(plan.strips.width(), std::min(tiles_, kBlockTiles)) {
    may_overwrite_residual = true;
  }

  void Run(KernelContext& context, const float* packed) const override {
    const float* input = context.input(kLayerInput).data<float>();
    const Epilogue out = Epilogue::OfLayer(context, activation_);
    // Sharing out the strips repeats the input's transform, but not the reading of the weights.
    const int64_t strips = plan_.strips.count();
    const bool by_strips = strips > 1 && tiles_ < 2 * kBlockTiles;
    // Few squares do not pay for a pass over weights that overflow the cache.
    const int64_t item_tiles = plan_.packed_size() > kCachedWeights ? 24 : 8;
    const int64_t items = by_strips ? strips : DivideUp(tiles_, item_tiles);
    context.ParallelForWithScratch(
        items, tile_ns_ * static_cast<double>(tiles_) / static_cast<double>(items),
        plan_.positions * (inputs_.position_stride + products_.position_stride) * sizeof(float),
        [&](int64_t begin, int64_t end, std::byte* scratch) {
          const Range tiles = by_strips
                                  ? Range{0, tiles_}
                                  : Range{begin * item_tiles, std::min(end * item_tiles, tiles_)};
          Convolve(tiles, by_strips ? Range{begin, end} : Range{0, strips}, input, packed, out,
                   reinterpret_cast<float*>(scratch));
        });
  }

 private:
  using Range = WindowAxis::Range;

  static constexpr int64_t kCachedWeights = 256 * 1024;
  static constexpr int64_t kBlockTiles = 32;

  // Scratch as [place][square][channel].
  struct PositionLayout {
    PositionLayout(int64_t channels, int64_t tiles)
        : stride(RoundUp(channels, 16)), position_stride(InOddCacheLines(tiles * stride)) {}

    int64_t stride;
    int64_t position_stride;
  };

  struct Corner {
    int64_t image;
    int64_t y;
    int64_t x;
  };

  Corner CornerOf(int64_t tile) const {
    const int64_t line = tile / tiles_across_;
    return {line / tiles_down_, line % tiles_down_ * plan_.side, tile % tiles_across_ * plan_.side};
  }

  void Convolve(Range tiles, Range strips, const float* input, const float* packed,
                const Epilogue& out, float* inputs) const {
    float* products = inputs + plan_.positions * inputs_.position_stride;
    const int64_t block = EvenPiece(tiles.size(), kBlockTiles, /*grain=*/4);
    for (int64_t first = tiles.begin; first < tiles.end; first += block) {
      const int64_t count = std::min(block, tiles.end - first);
      for (int64_t i = 0; i < count; ++i) {
        TransformInput(CornerOf(first + i), input, inputs + i * inputs_.stride);
      }
      for (int64_t strip = strips.begin; strip < strips.end; ++strip) {
        const Gemm& gemm = plan_.strips.gemm(strip);
        for (int64_t position = 0; position < plan_.positions; ++position) {
          gemm.Multiply({inputs + position * inputs_.position_stride, count, inputs_.stride},
                        packed + plan_.StripOffset(strip) + position * gemm.packed_size(),
                        {products + position * products_.position_stride, products_.stride});
        }
        for (int64_t i = 0; i < count; ++i) {
          TransformOutput(CornerOf(first + i), products + i * products_.stride, gemm.N(),
                          out.At(0, strip * plan_.strips.width()));
        }
      }
    }
  }

  void TransformInput(Corner corner, const float* input, float* positions) const {
    const int64_t y = height_.Source(corner.y, 0);
    const int64_t x = width_.Source(corner.x, 0);
    const auto inside = [&](int64_t first, int64_t size) {
      return Range{std::clamp<int64_t>(-first, 0, plan_.side + 2),
                   std::clamp<int64_t>(size - first, 0, plan_.side + 2)};
    };
    plan_.transforms->transform_input(
        {.image = input,
         .corner = ((corner.image * height_.input + y) * width_.input + x) * plan_.channels,
         .line_stride = width_.input * plan_.channels,
         .channels = plan_.channels,
         .lines = inside(y, height_.input),
         .columns = inside(x, width_.input)},
        positions, inputs_.position_stride);
  }

  void TransformOutput(Corner corner, const float* positions, int64_t output_channels,
                       const Epilogue& out) const {
    const WinogradOutput tile = {
        .out = out.At((corner.image * height_.output + corner.y) * width_.output + corner.x, 0),
        .width = width_.output,
        .lines = std::min(plan_.side, height_.output - corner.y),
        .columns = std::min(plan_.side, width_.output - corner.x),
        .channels = output_channels};
    plan_.transforms->transform_output(positions, products_.position_stride, tile);
    for (int64_t y = 0; out.NeedsSecondPass() && y < tile.lines; ++y) {
      FinishActivation(plan_.isa, tile.out.At(y * tile.width, 0), tile.columns, output_channels);
    }
  }

  const WinogradPlan& plan_;
  Activation activation_;
  WindowAxis height_;
  WindowAxis width_;
  int64_t tiles_across_;
  int64_t tiles_down_;
  int64_t tiles_;
  double tile_ns_;
  PositionLayout inputs_;
  PositionLayout products_;
};

class Winograd final : public LayerAlgorithm {
 public:
  explicit Winograd(const WinogradPlan& plan) : plan_(plan) {}

  std::string_view name() const override { return "winograd"; }
  std::string layout() const override { return Cat("Winograd ", plan_.side); }
  int64_t packed_size() const override { return plan_.packed_size(); }

  // The transform is the same for every weight, so it may as well come after the packing.
  void Pack(WeightsOf weights, float* packed) const override {
    const int64_t filter_size = 9 * plan_.channels;
    for (int64_t strip = 0; strip < plan_.strips.count(); ++strip) {
      const Gemm& gemm = plan_.strips.gemm(strip);
      const float* output_channels =
          weights(kLayerWeights) + strip * plan_.strips.width() * filter_size;
      float* positions = packed + plan_.StripOffset(strip);
      for (int64_t tap = 0; tap < 9; ++tap) {
        float* position = positions + tap * gemm.packed_size();
        std::fill_n(position + gemm.packed_size() - 16, 16, 0.f);  // Alignment that packing skips.
        gemm.PackColumns(output_channels + tap * plan_.channels, filter_size, position);
      }
      plan_.transforms->transform_weights(positions, gemm.packed_size());
    }
  }

  std::unique_ptr<BoundAlgorithm> Bind(const NodeView& node) const override {
    return std::make_unique<BoundWinograd>(plan_, node);
  }

 private:
  WinogradPlan plan_;
};

}  // namespace

std::unique_ptr<LayerAlgorithm> WinogradAlgorithm(Isa isa, const NodeView& node) {
  const Attributes& attributes = node.attributes();
  const Shape weights = node.input_shape(kLayerWeights);
  if (node.constant(kLayerWeights) == nullptr || weights.size() != 4 ||
      !AllEqual(Spatial(weights), 3) || attr::kGroups.Of(attributes) != 1 ||
      !AllEqual(attr::kStrides.Of(attributes), 1) ||
      !AllEqual(attr::kDilations.Of(attributes), 1) ||
      std::min(weights.front(), weights.back()) < 8) {
    return nullptr;
  }
  const int64_t height = LikelyOutputSize(node, 1);
  const int64_t width = LikelyOutputSize(node, 2);
  double best_ns =
      DirectConvNs(isa, weights, static_cast<double>(height) * static_cast<double>(width));
  std::unique_ptr<LayerAlgorithm> best;
  for (const int64_t side : {2, 4}) {
    const WinogradPlan plan(isa, side, weights);
    const double tiles =
        static_cast<double>(DivideUp(height, side)) * static_cast<double>(DivideUp(width, side));
    const double ns = WithFetching(plan.tile_ns() * tiles, plan.packed_size());
    if (ns >= best_ns) continue;
    best_ns = ns;
    best = std::make_unique<Winograd>(plan);
  }
  return best;
}

}  // namespace troupe::simd
