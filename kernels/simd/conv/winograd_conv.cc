// 3x3 convolution by Winograd's algorithm. A block of squares is transformed into the thread's
// scratch, multiplied place by place with a strip of the filters, and transformed back.
#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>

#include "graph/base/dims.h"
#include "graph/ir/attribute_keys.h"
#include "graph/ops/layers/linear.h"
#include "kernels/simd/conv/conv_costs.h"
#include "kernels/simd/conv/layer.h"
#include "kernels/simd/conv/pixel_blocks.h"
#include "kernels/simd/conv/winograd_tiles.h"
#include "kernels/simd/gemm/gemm.h"
#include "kernels/simd/vector/sizes.h"

namespace troupe::simd {
namespace {

// The weights are packed as [strip][place], in the order of their use.
struct WinogradPlan {
  WinogradPlan(Isa isa, int64_t side, const Shape& weights)
      : isa(isa),
        tiles(&WinogradTiles::For(isa, side)),
        side(side),
        places((side + 2) * (side + 2)),
        channels(weights.back()),
        filters(weights.front()),
        strips(isa, channels, filters, /*max_columns=*/64) {}

  int64_t StripOffset(int64_t strip) const { return places * strips.Offset(strip); }
  int64_t packed_size() const { return places * strips.packed_size(); }
  double square_ns() const {
    return static_cast<double>(places) *
           (Gemm(isa, channels, filters).row_ns() +
            kWinogradTransformNs * static_cast<double>(channels + filters));
  }

  Isa isa;
  const WinogradTiles* tiles;
  int64_t side;
  int64_t places;
  int64_t channels;
  int64_t filters;
  GemmStrips strips;
};

class BoundWinograd final : public BoundMethod {
 public:
  BoundWinograd(const WinogradPlan& plan, const NodeView& node)
      : plan_(plan),
        activation_(Activation::Of(node.attributes())),
        height_(WindowOf(node)[1]),
        width_(WindowOf(node)[2]),
        squares_across_(DivideUp(width_.output, plan.side)),
        squares_down_(DivideUp(height_.output, plan.side)),
        squares_(node.input_shape(kLayerInput).front() * squares_down_ * squares_across_),
        square_ns_(plan.square_ns()),
        inputs_(plan.channels, std::min(squares_, kBlockSquares)),
        products_(plan.strips.width(), std::min(squares_, kBlockSquares)) {
    may_overwrite_residual = true;
  }

  void Run(KernelContext& context, const float* packed) const override {
    const float* input = context.input(kLayerInput).data<float>();
    const Epilogue out = Epilogue::OfLayer(context, activation_);
    // Sharing out the strips repeats the input's transform, but not the reading of the weights.
    const int64_t strips = plan_.strips.count();
    const bool by_strips = strips > 1 && squares_ < 2 * kBlockSquares;
    // Few squares do not pay for a pass over weights that overflow the cache.
    const int64_t item_squares = plan_.packed_size() > kCachedWeights ? 24 : 8;
    const int64_t items = by_strips ? strips : DivideUp(squares_, item_squares);
    context.ParallelForWithScratch(
        items, square_ns_ * static_cast<double>(squares_) / static_cast<double>(items),
        plan_.places * (inputs_.place_stride + products_.place_stride) * sizeof(float),
        [&](int64_t begin, int64_t end, std::byte* scratch) {
          const Range squares =
              by_strips ? Range{0, squares_}
                        : Range{begin * item_squares, std::min(end * item_squares, squares_)};
          Convolve(squares, by_strips ? Range{begin, end} : Range{0, strips}, input, packed, out,
                   reinterpret_cast<float*>(scratch));
        });
  }

 private:
  using Range = WindowAxis::Range;

  static constexpr int64_t kCachedWeights = 256 * 1024;
  static constexpr int64_t kBlockSquares = 32;

  // Scratch as [place][square][channel].
  struct PlaceLayout {
    PlaceLayout(int64_t channels, int64_t squares)
        : stride(RoundUp(channels, 16)), place_stride(InOddCacheLines(squares * stride)) {}

    int64_t stride;
    int64_t place_stride;
  };

  struct Corner {
    int64_t image;
    int64_t y;
    int64_t x;
  };

  Corner CornerOf(int64_t square) const {
    const int64_t line = square / squares_across_;
    return {line / squares_down_, line % squares_down_ * plan_.side,
            square % squares_across_ * plan_.side};
  }

  void Convolve(Range squares, Range strips, const float* input, const float* packed,
                const Epilogue& out, float* inputs) const {
    float* products = inputs + plan_.places * inputs_.place_stride;
    const int64_t block = EvenPiece(squares.size(), kBlockSquares, /*grain=*/4);
    for (int64_t first = squares.begin; first < squares.end; first += block) {
      const int64_t count = std::min(block, squares.end - first);
      for (int64_t i = 0; i < count; ++i) {
        TransformInput(CornerOf(first + i), input, inputs + i * inputs_.stride);
      }
      for (int64_t strip = strips.begin; strip < strips.end; ++strip) {
        const Gemm& gemm = plan_.strips.gemm(strip);
        for (int64_t place = 0; place < plan_.places; ++place) {
          gemm.Multiply({inputs + place * inputs_.place_stride, count, inputs_.stride},
                        packed + plan_.StripOffset(strip) + place * gemm.packed_size(),
                        {products + place * products_.place_stride, products_.stride});
        }
        for (int64_t i = 0; i < count; ++i) {
          TransformOutput(CornerOf(first + i), products + i * products_.stride, gemm.columns(),
                          out.At(0, strip * plan_.strips.width()));
        }
      }
    }
  }

  void TransformInput(Corner corner, const float* input, float* places) const {
    const int64_t y = height_.Source(corner.y, 0);
    const int64_t x = width_.Source(corner.x, 0);
    const auto inside = [&](int64_t first, int64_t size) {
      return Range{std::clamp<int64_t>(-first, 0, plan_.side + 2),
                   std::clamp<int64_t>(size - first, 0, plan_.side + 2)};
    };
    plan_.tiles->transform_input(
        {.image = input,
         .corner = ((corner.image * height_.input + y) * width_.input + x) * plan_.channels,
         .line_stride = width_.input * plan_.channels,
         .channels = plan_.channels,
         .lines = inside(y, height_.input),
         .columns = inside(x, width_.input)},
        places, inputs_.place_stride);
  }

  void TransformOutput(Corner corner, const float* places, int64_t filters,
                       const Epilogue& out) const {
    const WinogradOutput square = {
        .out = out.At((corner.image * height_.output + corner.y) * width_.output + corner.x, 0),
        .width = width_.output,
        .lines = std::min(plan_.side, height_.output - corner.y),
        .columns = std::min(plan_.side, width_.output - corner.x),
        .channels = filters};
    plan_.tiles->transform_output(places, products_.place_stride, square);
    for (int64_t y = 0; out.NeedsSecondPass() && y < square.lines; ++y) {
      FinishActivation(plan_.isa, square.out.At(y * square.width, 0), square.columns, filters);
    }
  }

  const WinogradPlan& plan_;
  Activation activation_;
  WindowAxis height_;
  WindowAxis width_;
  int64_t squares_across_;
  int64_t squares_down_;
  int64_t squares_;
  double square_ns_;
  PlaceLayout inputs_;
  PlaceLayout products_;
};

class Winograd final : public Method {
 public:
  explicit Winograd(const WinogradPlan& plan) : plan_(plan) {}

  std::string layout() const override { return Cat("Winograd ", plan_.side); }
  int64_t packed_size() const override { return plan_.packed_size(); }

  // The transform is the same for every weight, so it may as well come after the packing.
  void Pack(WeightsOf weights, float* packed) const override {
    const int64_t filter_size = 9 * plan_.channels;
    for (int64_t strip = 0; strip < plan_.strips.count(); ++strip) {
      const Gemm& gemm = plan_.strips.gemm(strip);
      const float* filters = weights(kLayerWeights) + strip * plan_.strips.width() * filter_size;
      float* places = packed + plan_.StripOffset(strip);
      for (int64_t tap = 0; tap < 9; ++tap) {
        float* place = places + tap * gemm.packed_size();
        std::fill_n(place + gemm.packed_size() - 16, 16, 0.f);  // Alignment that packing skips.
        gemm.PackColumns(filters + tap * plan_.channels, filter_size, place);
      }
      plan_.tiles->transform_weights(places, gemm.packed_size());
    }
  }

  std::unique_ptr<BoundMethod> Bind(const NodeView& node) const override {
    return std::make_unique<BoundWinograd>(plan_, node);
  }

 private:
  WinogradPlan plan_;
};

}  // namespace

std::unique_ptr<Method> WinogradMethod(Isa isa, const NodeView& node) {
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
  std::unique_ptr<Method> best;
  for (const int64_t side : {2, 4}) {
    const WinogradPlan plan(isa, side, weights);
    const double squares =
        static_cast<double>(DivideUp(height, side)) * static_cast<double>(DivideUp(width, side));
    const double ns = WithFetching(plan.square_ns() * squares, plan.packed_size());
    if (ns >= best_ns) continue;
    best_ns = ns;
    best = std::make_unique<Winograd>(plan);
  }
  return best;
}

}  // namespace troupe::simd
