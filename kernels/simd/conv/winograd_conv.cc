// 3x3 convolution by Winograd's algorithm, in three phases: transform tiles of the input; for each
// tile position, multiply the transformed tiles by that position's weights; and transform the
// products back into tiles of the output. Output channels are handled in strips.
#include <algorithm>
#include <cstddef>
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
#include "kernels/simd/tiling/work_grid.h"
#include "kernels/simd/vector/sizes.h"

namespace troupe::simd {
namespace {

// The weights are packed as [strip][tile position], which is the order in which they are used.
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

// With many tiles, each thread takes blocks of tiles through all three phases in its own scratch.
// With few, that gives few items, each of which reads all the weights. Then each phase is a loop of
// its own, and the threads divide the weights by strip and tile position.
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
        by_phases_(tiles_ > 0 &&
                   (has_large_weights() ? tiles_ < kLeastFusedItems * kLargeItemTiles
                                        : tiles_ < kPhaseTiles && plan.strips.count() > 1)),
        block_tiles_(std::min(
            tiles_, by_phases_ ? EvenPiece(tiles_, kPhaseTiles, /*grain=*/6) : kFusedTiles)),
        inputs_(plan.channels, block_tiles_),
        products_(plan.strips.width(), block_tiles_) {
    may_overwrite_residual = true;
    if (by_phases_) scratch_floats = ScratchFloats(plan.strips.count());
  }

  void Run(KernelContext& context, const float* packed) const override {
    const Arguments arguments = {context.input(kLayerInput).data<float>(), packed,
                                 Epilogue::OfLayer(context, activation_)};
    if (by_phases_) {
      for (int64_t first = 0; first < tiles_; first += block_tiles_) {
        RunPhases(context, arguments, first, std::min(block_tiles_, tiles_ - first));
      }
      return;
    }
    WorkGrid(tiles_, 1, FusedItemTiles())
        .ParallelFor(context, tile_ns_ * static_cast<double>(tiles_),
                     ScratchFloats(1) * sizeof(float), [&](Range tiles, Range, std::byte* scratch) {
                       RunFused(arguments, tiles, reinterpret_cast<float*>(scratch));
                     });
  }

 private:
  // The most tiles in a block, when the phases are fused and when they are not.
  static constexpr int64_t kFusedTiles = 32;
  static constexpr int64_t kPhaseTiles = 64;
  static constexpr int64_t kTileGrain = 4;
  static constexpr int64_t kLargeItemTiles = 24;
  static constexpr int64_t kLeastFusedItems = 32;

  struct Arguments {
    const float* input;
    const float* packed;
    Epilogue out;
  };

  // Transformed values in scratch, as [tile position][tile][channel].
  struct PositionLayout {
    PositionLayout(int64_t channels, int64_t tiles)
        : stride(RoundUp(channels, 16)), position_stride(InOddCacheLines(tiles * stride)) {}

    int64_t stride;
    int64_t position_stride;
  };

  // A tile's first output pixel.
  struct Corner {
    int64_t image;
    int64_t y;
    int64_t x;
  };

  Corner CornerOf(int64_t tile) const {
    const int64_t line = tile / tiles_across_;
    return {line / tiles_down_, line % tiles_down_ * plan_.side, tile % tiles_across_ * plan_.side};
  }

  bool has_large_weights() const { return plan_.packed_size() > 256 * 1024; }

  // Each block makes a product for every tile position, and fetches the weights again if they
  // overflow the cache. An item has enough tiles to repay that.
  int64_t FusedItemTiles() const {
    if (has_large_weights()) return kLargeItemTiles;
    return tile_ns_ < 1500 ? 2 * kTileGrain : kTileGrain;
  }

  // The scratch has a block's transformed inputs, and then its products for so many strips.
  int64_t ScratchFloats(int64_t strips) const {
    return plan_.positions * (inputs_.position_stride + strips * products_.position_stride);
  }

  void RunFused(const Arguments& arguments, Range tiles, float* inputs) const {
    float* products = inputs + ScratchFloats(0);
    const int64_t block = EvenPiece(tiles.size(), kFusedTiles, kTileGrain);
    for (int64_t first = tiles.begin; first < tiles.end; first += block) {
      const int64_t count = std::min(block, tiles.end - first);
      for (int64_t i = 0; i < count; ++i) {
        TransformInput(first + i, {0, plan_.channels}, arguments.input,
                       inputs + i * inputs_.stride);
      }
      for (int64_t strip = 0; strip < plan_.strips.count(); ++strip) {
        for (int64_t position = 0; position < plan_.positions; ++position) {
          Multiply(arguments, strip, position, {0, count}, inputs, products);
        }
        for (int64_t i = 0; i < count; ++i) {
          TransformOutput(first + i, strip, products + i * products_.stride, arguments.out);
        }
      }
    }
  }

  // The last two loops both go strip by strip, so a thread mostly transforms its own products.
  void RunPhases(KernelContext& context, const Arguments& arguments, int64_t first,
                 int64_t count) const {
    auto* inputs = reinterpret_cast<float*>(context.scratch());
    const auto products_of = [&](int64_t strip) { return inputs + ScratchFloats(strip); };
    const auto transform_ns = [&](int64_t channels) {
      return kWinogradTransformNs * static_cast<double>(count * plan_.positions * channels);
    };

    const AxisParts channels = {plan_.channels, /*part_size=*/64};
    WorkGrid(count, channels.count())
        .ParallelFor(context, transform_ns(plan_.channels), [&](Range tiles, Range parts) {
          for (int64_t i = tiles.begin; i < tiles.end; ++i) {
            TransformInput(first + i, channels.Span(parts), arguments.input,
                           inputs + i * inputs_.stride);
          }
        });

    const int64_t strips = plan_.strips.count();
    WorkGrid(count, strips * plan_.positions, plan_.strips.gemm(0).tile_rows(), WorkGrid::kOneBand)
        .ParallelFor(
            context, tile_ns_ * static_cast<double>(count), [&](Range tiles, Range columns) {
              for (int64_t i = columns.begin; i < columns.end; ++i) {
                const int64_t strip = i / plan_.positions;
                Multiply(arguments, strip, i % plan_.positions, tiles, inputs, products_of(strip));
              }
            });

    WorkGrid(count, strips, 1, WorkGrid::kOneBand)
        .ParallelFor(context, transform_ns(plan_.output_channels), [&](Range tiles, Range columns) {
          for (int64_t strip = columns.begin; strip < columns.end; ++strip) {
            for (int64_t i = tiles.begin; i < tiles.end; ++i) {
              TransformOutput(first + i, strip, products_of(strip) + i * products_.stride,
                              arguments.out);
            }
          }
        });
  }

  // `tiles` counts from the start of the block.
  void Multiply(const Arguments& arguments, int64_t strip, int64_t position, Range tiles,
                const float* inputs, float* products) const {
    const Gemm& gemm = plan_.strips.gemm(strip);
    gemm.Multiply({inputs + position * inputs_.position_stride, tiles.end, inputs_.stride}, tiles,
                  arguments.packed + plan_.StripOffset(strip) + position * gemm.packed_size(),
                  {0, gemm.panels()},
                  {products + position * products_.position_stride, products_.stride});
  }

  void TransformInput(int64_t tile, Range channels, const float* input, float* positions) const {
    const Corner corner = CornerOf(tile);
    const int64_t y = height_.Source(corner.y, 0);
    const int64_t x = width_.Source(corner.x, 0);
    const auto inside = [&](int64_t first, int64_t size) {
      return Range{std::clamp<int64_t>(-first, 0, plan_.side + 2),
                   std::clamp<int64_t>(size - first, 0, plan_.side + 2)};
    };
    plan_.transforms->transform_input(
        {.image = input,
         .corner = ((corner.image * height_.input + y) * width_.input + x) * plan_.channels +
                   channels.begin,
         .line_stride = width_.input * plan_.channels,
         .pixel_stride = plan_.channels,
         .channels = channels.size(),
         .lines = inside(y, height_.input),
         .columns = inside(x, width_.input)},
        positions + channels.begin, inputs_.position_stride);
  }

  void TransformOutput(int64_t tile, int64_t strip, const float* positions,
                       const Epilogue& out) const {
    const Corner corner = CornerOf(tile);
    const WinogradOutput to = {
        .out = out.At((corner.image * height_.output + corner.y) * width_.output + corner.x,
                      strip * plan_.strips.width()),
        .width = width_.output,
        .lines = std::min(plan_.side, height_.output - corner.y),
        .columns = std::min(plan_.side, width_.output - corner.x),
        .channels = plan_.strips.gemm(strip).N()};
    plan_.transforms->transform_output(positions, products_.position_stride, to);
    for (int64_t y = 0; out.NeedsSecondPass() && y < to.lines; ++y) {
      FinishActivation(plan_.isa, to.out.At(y * to.width, 0), to.columns, to.channels);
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
  bool by_phases_;
  int64_t block_tiles_;
  PositionLayout inputs_;
  PositionLayout products_;
};

class Winograd final : public LayerAlgorithm {
 public:
  explicit Winograd(const WinogradPlan& plan) : plan_(plan) {}

  std::string_view name() const override { return "winograd"; }
  std::string layout() const override { return Cat("Winograd ", plan_.side); }
  int64_t packed_size() const override { return plan_.packed_size(); }

  // The nine taps are packed first and then transformed in place. That order works because the
  // transform treats every pair of channels alike.
  void Pack(WeightsOf weights, float* packed) const override {
    const int64_t filter_size = 9 * plan_.channels;
    for (int64_t strip = 0; strip < plan_.strips.count(); ++strip) {
      const Gemm& gemm = plan_.strips.gemm(strip);
      const float* filters = weights(kLayerWeights) + strip * plan_.strips.width() * filter_size;
      float* positions = packed + plan_.StripOffset(strip);
      for (int64_t tap = 0; tap < 9; ++tap) {
        float* position = positions + tap * gemm.packed_size();
        // Packing does not write the padding at the end, but the transform reads it.
        std::fill_n(position + gemm.packed_size() - 16, 16, 0.f);
        gemm.PackColumns(filters + tap * plan_.channels, filter_size, position);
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
