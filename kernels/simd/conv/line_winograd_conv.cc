// Winograd's algorithm along one axis only, for windows that are wide but not 3x3. A stretch of
// four outputs comes from one product for each of the places under it. A window that is wider than
// the transform goes in pieces a stretch apart, so that all of them read the same transformed
// input.
#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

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

constexpr int64_t kLineTile = LineWinogradTransforms::kOutputs;

// The weights are packed as [strip][place], each with a depth of [line][piece][channel].
struct LinePlan {
  LinePlan(Isa isa, const Shape& weights, bool upright)
      : isa(isa),
        upright(upright),
        width(weights[upright ? 1 : weights.size() - 2]),
        lines(Product(Spatial(weights)) / width),
        channels(weights.back()),
        output_channels(weights.front()),
        transforms(&LineWinogradTransforms::For(isa, width)),
        pieces(1 + DivideUp(std::max<int64_t>(width - transforms->taps, 0), kLineTile)),
        strips(isa, pieces * channels, output_channels, /*max_columns=*/64, lines) {}

  int64_t positions() const { return transforms->taps + kLineTile - 1; }
  int64_t StripOffset(int64_t strip) const { return positions() * strips.Offset(strip); }
  int64_t packed_size() const { return positions() * strips.packed_size(); }
  double tile_ns() const {
    const auto values =
        static_cast<double>(2 * RoundUp(channels, 16) + RoundUp(output_channels, 16));
    return static_cast<double>(positions()) *
           (Gemm(isa, pieces * channels, output_channels, lines).row_ns() +
            kWinogradTransformNs * values);
  }

  Isa isa;
  bool upright;   // The image is one pixel wide, and is taken as one line.
  int64_t width;  // Of the window, like `lines`.
  int64_t lines;
  int64_t channels;
  int64_t output_channels;
  const LineWinogradTransforms* transforms;
  int64_t pieces;
  GemmStrips strips;
};

class BoundLineWinograd final : public BoundAlgorithm {
 public:
  BoundLineWinograd(const LinePlan& plan, const NodeView& node)
      : plan_(plan),
        activation_(Activation::Of(node.attributes())),
        height_(WindowOf(node)[plan.upright ? 2 : 1]),
        width_(WindowOf(node)[plan.upright ? 1 : 2]),
        images_(node.input_shape(kLayerInput).front()),
        tiles_across_(DivideUp(std::max<int64_t>(width_.output, 1), kLineTile)),
        block_tiles_(std::min(EvenPiece(tiles_across_, BlockRows(), /*grain=*/6), tiles_across_)),
        block_lines_(EvenPiece(std::max<int64_t>(height_.output, 1),
                               std::max<int64_t>(BlockRows() / tiles_across_, 1))),
        line_stride_((block_tiles_ + plan.pieces - 1) * plan.channels),
        input_stride_(InOddCacheLines(InputLines(block_lines_) * line_stride_)),
        product_width_(RoundUp(plan.strips.width(), 16)),
        product_stride_(InOddCacheLines(block_lines_ * block_tiles_ * product_width_)),
        block_ns_(plan.tile_ns() * static_cast<double>(block_lines_ * block_tiles_)) {
    may_overwrite_residual = true;
    for (int64_t y = 0; y < plan.lines; ++y) {
      segment_offsets_.push_back(y * line_stride_);
    }
  }

  void Run(KernelContext& context, const float* packed) const override {
    const float* input = context.input(kLayerInput).data<float>();
    const Epilogue out = Epilogue::OfLayer(context, activation_);
    const int64_t blocks =
        images_ * DivideUp(height_.output, block_lines_) * DivideUp(tiles_across_, block_tiles_);
    const int64_t strips = plan_.strips.count();
    context.ParallelForWithScratch(
        blocks * strips, block_ns_ / static_cast<double>(strips),
        plan_.positions() * (input_stride_ + product_stride_) * sizeof(float),
        [&](int64_t begin, int64_t end, std::byte* scratch) {
          auto* inputs = reinterpret_cast<float*>(scratch);
          for (int64_t item = begin; item < end; ++item) {
            const PixelBlock block = BlockAt(item / strips);
            if (item == begin || item % strips == 0) TransformInput(block, input, inputs);
            Convolve(block, item % strips, inputs, packed, out);
          }
        });
  }

 private:
  // As many as keep the transformed input in the second-level cache.
  int64_t BlockRows() const {
    return std::clamp<int64_t>(48 * 1024 / (plan_.positions() * plan_.channels), 48, 288);
  }

  int64_t InputLines(int64_t lines) const { return lines + plan_.lines - 1; }

  // Its columns count stretches.
  PixelBlock BlockAt(int64_t index) const {
    const int64_t across = DivideUp(tiles_across_, block_tiles_);
    const int64_t down = DivideUp(height_.output, block_lines_);
    const int64_t image = index / across / down;
    const int64_t y = index / across % down * block_lines_;
    const int64_t x = index % across * block_tiles_;
    return {.image = image,
            .lines = {y, std::min(y + block_lines_, height_.output)},
            .columns = {x, std::min(x + block_tiles_, tiles_across_)},
            .first_pixel = (image * height_.output + y) * width_.output + x * kLineTile};
  }

  void TransformInput(const PixelBlock& block, const float* input, float* positions) const {
    for (int64_t line = 0; line < InputLines(block.lines.size()); ++line) {
      const int64_t y = height_.Source(block.lines.begin, 0) + line;
      const bool inside = y >= 0 && y < height_.input;
      const int64_t first_pixel = inside ? (block.image * height_.input + y) * width_.input : 0;
      plan_.transforms->transform_input({.pixels = input + first_pixel * plan_.channels,
                                         .width = inside ? width_.input : 0,
                                         .channels = plan_.channels,
                                         .first = width_.Source(block.columns.begin * kLineTile, 0),
                                         .tiles = block.columns.size() + plan_.pieces - 1},
                                        positions + line * line_stride_, input_stride_);
    }
  }

  void Convolve(const PixelBlock& block, int64_t strip, float* inputs, const float* packed,
                const Epilogue& out) const {
    const Gemm& gemm = plan_.strips.gemm(strip);
    float* products = inputs + plan_.positions() * input_stride_;
    for (int64_t position = 0; position < plan_.positions(); ++position) {
      gemm.Multiply({.data = inputs + position * input_stride_,
                     .count = block.pixels(),
                     .stride = plan_.channels,
                     .line_size = block.columns.size(),
                     .line_stride = line_stride_,
                     .segment_offsets = segment_offsets_.data()},
                    packed + plan_.StripOffset(strip) + position * gemm.packed_size(),
                    {products + position * product_stride_, product_width_});
    }
    const int64_t pixels =
        std::min(block.columns.end * kLineTile, width_.output) - block.columns.begin * kLineTile;
    for (int64_t line = 0; line < block.lines.size(); ++line) {
      const Epilogue to =
          out.At(block.first_pixel + line * width_.output, strip * plan_.strips.width());
      plan_.transforms->transform_output(products + line * block.columns.size() * product_width_,
                                         product_stride_, product_width_,
                                         {.out = to, .columns = pixels, .channels = gemm.N()});
      FinishActivation(plan_.isa, to, pixels, gemm.N());
    }
  }

  const LinePlan& plan_;
  Activation activation_;
  WindowAxis height_;
  WindowAxis width_;
  int64_t images_;
  int64_t tiles_across_;  // In a line.
  int64_t block_tiles_;
  int64_t block_lines_;
  // The scratch has inputs, then products, both as [place][line][stretch][channel].
  int64_t line_stride_;
  int64_t input_stride_;
  int64_t product_width_;
  int64_t product_stride_;
  double block_ns_;
  std::vector<int64_t> segment_offsets_;
};

class LineWinograd final : public LayerAlgorithm {
 public:
  explicit LineWinograd(const LinePlan& plan) : plan_(plan) {}

  std::string_view name() const override { return "line winograd"; }
  std::string layout() const override { return Cat("Winograd along ", plan_.width); }
  int64_t packed_size() const override { return plan_.packed_size(); }

  void Pack(WeightsOf weights, float* packed) const override {
    std::vector<float> columns;
    for (int64_t strip = 0; strip < plan_.strips.count(); ++strip) {
      const Gemm& gemm = plan_.strips.gemm(strip);
      const int64_t first_line = strip * plan_.strips.width() * plan_.lines;
      float* positions = packed + plan_.StripOffset(strip);
      for (int64_t tap = 0; tap < plan_.transforms->taps; ++tap) {
        columns.assign(gemm.N() * gemm.K(), 0);
        CopyTap(weights(kLayerWeights) + first_line * plan_.width * plan_.channels, tap, columns);
        float* position = positions + tap * gemm.packed_size();
        std::fill_n(position + gemm.packed_size() - 16, 16, 0.f);  // Alignment that packing skips.
        gemm.PackColumns(columns.data(), gemm.K(), position);
      }
      plan_.transforms->transform_weights(positions, gemm.packed_size());
    }
  }

  std::unique_ptr<BoundAlgorithm> Bind(const NodeView& node) const override {
    return std::make_unique<BoundLineWinograd>(plan_, node);
  }

 private:
  // The same tap of each piece, if the piece has it. Only the last may be longer than a stretch.
  void CopyTap(const float* lines, int64_t tap, std::vector<float>& columns) const {
    for (int64_t i = 0; i < std::ssize(columns) / plan_.channels; ++i) {
      const int64_t piece = i % plan_.pieces;
      const int64_t x = piece * kLineTile + tap;
      if (x >= plan_.width || (tap >= kLineTile && piece + 1 < plan_.pieces)) continue;
      std::copy_n(lines + (i / plan_.pieces * plan_.width + x) * plan_.channels, plan_.channels,
                  columns.begin() + i * plan_.channels);
    }
  }

  LinePlan plan_;
};

}  // namespace

std::unique_ptr<LayerAlgorithm> LineWinogradAlgorithm(Isa isa, const NodeView& node) {
  const Attributes& attributes = node.attributes();
  const Shape weights = node.input_shape(kLayerWeights);
  const std::optional<Dims>& input = node.input(kLayerInput).dims;
  if (node.constant(kLayerWeights) == nullptr || weights.size() > 4 || !input ||
      attr::kGroups.Of(attributes) != 1 || !AllEqual(attr::kStrides.Of(attributes), 1) ||
      !AllEqual(attr::kDilations.Of(attributes), 1) ||
      std::min(weights.front(), weights.back()) < 8) {
    return nullptr;
  }
  const Dims& output = *node.output(0).dims;
  const bool upright =
      weights.size() == 4 && weights[2] == 1 && (*input)[2].size() == 1 && output[2].size() == 1;
  const LinePlan plan(isa, weights, upright);
  if (plan.width < 3) return nullptr;

  const int along = upright ? 1 : static_cast<int>(weights.size()) - 2;
  const int64_t width = LikelyOutputSize(node, along);
  const auto lines = static_cast<double>(along == 2 ? LikelyOutputSize(node, 1) : 1);
  const double ns = plan.tile_ns() * lines * static_cast<double>(DivideUp(width, kLineTile));
  if (WithFetching(ns, plan.packed_size()) >=
      DirectConvNs(isa, weights, lines * static_cast<double>(width))) {
    return nullptr;
  }
  return std::make_unique<LineWinograd>(plan);
}

}  // namespace troupe::simd
