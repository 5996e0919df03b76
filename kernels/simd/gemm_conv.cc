// Convolution as a matrix product whose rows are the windows, read in place. Where there is padding
// they are read from a padded copy of just the pixels that a block of outputs needs.
#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "graph/dims.h"
#include "graph/ops/linear.h"
#include "kernels/simd/gemm.h"
#include "kernels/simd/layer.h"
#include "kernels/simd/pixel_blocks.h"

namespace troupe::simd {
namespace {

class BoundGemmConv final : public BoundMethod {
 public:
  BoundGemmConv(const Gemm& gemm, int64_t run_taps, const NodeView& node)
      : gemm_(gemm),
        groups_(node.attributes().Int("groups")),
        channels_(node.input_shape(kLayerInput).back()),
        activation_(Activation::Of(node.attributes())),
        window_(WindowOf(node)),
        blocks_(node.input_shape(kLayerInput).front(), window_, MaxBlockPixels()),
        padded_(std::any_of(window_.begin(), window_.end(), [](const WindowAxis& axis) {
          return axis.Interior().size() < axis.output;
        })) {
    may_overwrite_residual = true;
    const auto& [depth, height, width] = window_;
    line_stride_ = channels_ * (padded_ ? Covered(width, blocks_.max_columns()) : width.input);
    plane_stride_ = line_stride_ * (padded_ ? Covered(height, blocks_.max_lines()) : height.input);
    for (int64_t z = 0; z < depth.extent(); z += depth.dilation) {
      for (int64_t y = 0; y < height.extent(); y += height.dilation) {
        for (int64_t x = 0; x < width.extent(); x += width.dilation * run_taps) {
          run_offsets_.push_back(z * plane_stride_ + y * line_stride_ + x * channels_);
        }
      }
    }
  }

  void Run(KernelContext& context, const float* packed) const override {
    const float* input = context.input(kLayerInput).data<float>();
    const Epilogue out = Epilogue::OfLayer(context, activation_);
    const int64_t pixels = context.output(0).size() / out.stride;
    const bool by_panels = groups_ == 1 && gemm_.PrefersPanels(pixels);
    const int64_t items = by_panels ? gemm_.panels() : blocks_.items();
    const double total_ns =
        gemm_.row_ns() * static_cast<double>(std::max<int64_t>(pixels, 4) * groups_);
    const size_t patch_bytes = padded_ ? window_[0].extent() * plane_stride_ * sizeof(float) : 0;
    context.ParallelForWithScratch(
        items, std::max(total_ns / static_cast<double>(items), LeastStagingNs(patch_bytes)),
        patch_bytes, [&](int64_t begin, int64_t end, std::byte* scratch) {
          const auto convolve = [&](const PixelBlock& block) {
            GemmRows rows = WindowsOf(block, input, reinterpret_cast<float*>(scratch));
            if (by_panels)
              return gemm_.MultiplyPanels(rows, packed, out.At(block.first_pixel, 0), begin, end);
            MultiplyGroups(rows, packed, out.At(block.first_pixel, 0));
          };
          blocks_.ForEach(by_panels ? 0 : begin, by_panels ? blocks_.items() : end, convolve);
        });
  }

 private:
  int64_t MaxBlockPixels() const {
    constexpr int64_t kBlockInputFloats = 48 * 1024;
    const int64_t per_pixel = channels_ * window_[1].stride * window_[2].stride;
    const int64_t most = (gemm_.columns() == 1 ? 512 : 32) * Gemm::kRowGrain;
    return std::clamp(kBlockInputFloats / per_pixel, 2 * Gemm::kRowGrain, most);
  }

  const float* InputLine(const float* input, int64_t image, int64_t z, int64_t y) const {
    const auto& [depth, height, width] = window_;
    return input + ((image * depth.input + z) * height.input + y) * width.input * channels_;
  }

  GemmRows WindowsOf(const PixelBlock& block, const float* input, float* patch) const {
    const auto& [depth, height, width] = window_;
    const float* first = patch;
    if (padded_) {
      CopyPatch(block, input, patch);
    } else {
      first = InputLine(input, block.image, depth.Source(block.plane, 0),
                        height.Source(block.lines.begin, 0)) +
              width.Source(block.columns.begin, 0) * channels_;
    }
    return {.data = first,
            .count = block.pixels(),
            .stride = width.stride * channels_,
            .line_size = block.columns.size(),
            .line_stride = height.stride * line_stride_,
            .run_offsets = run_offsets_.data()};
  }

  void CopyPatch(const PixelBlock& block, const float* input, float* patch) const {
    const auto& [depth, height, width] = window_;
    const int64_t span = Covered(width, block.columns.size());
    const int64_t x = width.Source(block.columns.begin, 0);
    const int64_t before = std::clamp<int64_t>(-x, 0, span);
    const int64_t inside = std::clamp(width.input - x, before, span) - before;
    for (int64_t tap = 0; tap < depth.size; ++tap) {
      const int64_t z = depth.Source(block.plane, tap);
      for (int64_t line = 0; line < Covered(height, block.lines.size()); ++line) {
        const int64_t y = height.Source(block.lines.begin, 0) + line;
        float* to = patch + tap * depth.dilation * plane_stride_ + line * line_stride_;
        float* const end = to + span * channels_;
        if (inside > 0 && z >= 0 && z < depth.input && y >= 0 && y < height.input) {
          to = std::fill_n(to, before * channels_, 0.f);
          to = std::copy_n(InputLine(input, block.image, z, y) + (x + before) * channels_,
                           inside * channels_, to);
        }
        std::fill(to, end, 0.f);
      }
    }
  }

  void MultiplyGroups(GemmRows rows, const float* packed, const Epilogue& out) const {
    for (int64_t group = 0; group < groups_; ++group) {
      gemm_.Multiply(rows, packed + group * gemm_.packed_size(),
                     out.At(0, group * gemm_.columns()));
      rows.data += channels_ / groups_;
    }
  }

  Gemm gemm_;
  int64_t groups_;
  int64_t channels_;
  Activation activation_;
  Window window_;
  PixelBlocks blocks_;
  bool padded_;
  // Of the patch if there is padding, and otherwise of the input.
  int64_t line_stride_;
  int64_t plane_stride_;
  std::vector<int64_t> run_offsets_;
};

class GemmConv final : public Method {
 public:
  // `run_taps` taps along a line are contiguous in the input.
  GemmConv(const Gemm& gemm, int64_t groups, int64_t run_taps)
      : gemm_(gemm), groups_(groups), run_taps_(run_taps) {}

  std::string layout() const override {
    return Cat(groups_, " groups in runs of ", run_taps_, " and ", gemm_.layout());
  }
  int64_t packed_size() const override { return groups_ * gemm_.packed_size(); }

  void Pack(WeightsOf weights, float* packed) const override {
    for (int64_t group = 0; group < groups_; ++group) {
      gemm_.PackColumns(weights(kLayerWeights) + group * gemm_.columns() * gemm_.depth(),
                        gemm_.depth(), packed + group * gemm_.packed_size());
    }
  }

  std::unique_ptr<BoundMethod> Bind(const NodeView& node) const override {
    return std::make_unique<BoundGemmConv>(gemm_, run_taps_, node);
  }

 private:
  Gemm gemm_;
  int64_t groups_;
  int64_t run_taps_;
};

// The floats that a patch needs for each output pixel, at most.
double PatchFloatsPerPixel(const Attributes& attributes, const Shape& weights) {
  const absl::Span<const int64_t> strides = attributes.Ints("strides");
  const absl::Span<const int64_t> dilations = attributes.Ints("dilations");
  auto floats = static_cast<double>(weights.back() * attributes.Int("groups"));
  for (size_t axis = 0; axis + 2 < weights.size(); ++axis) {
    const int64_t extent = (weights[axis + 1] - 1) * (dilations.empty() ? 1 : dilations[axis]) + 1;
    floats *= static_cast<double>(std::max(extent, strides.empty() ? 1 : strides[axis]));
  }
  return floats;
}

}  // namespace

std::unique_ptr<Method> GemmConvMethod(Isa isa, const NodeView& node) {
  constexpr double kMaxPatchFloatsPerPixel = 1 << 24;
  const Attributes& attributes = node.attributes();
  const Shape weights = node.input_shape(kLayerWeights);
  if (IsPointwiseConv(attributes, weights)) return DenseMethod(isa, node);
  if (PatchFloatsPerPixel(attributes, weights) > kMaxPatchFloatsPerPixel) return nullptr;
  const int64_t groups = attributes.Int("groups");
  const bool contiguous = groups == 1 && AllEqual(attributes.Ints("dilations"), 1);
  const int64_t run_taps = contiguous ? Spatial(weights).back() : 1;
  const Gemm gemm(isa, run_taps * weights.back(), weights.front() / groups,
                  Product(Spatial(weights)) / run_taps);
  const bool slides =
      weights.front() == 1 && weights.back() == 1 && AllEqual(attributes.Ints("strides"), 1);
  return std::make_unique<GemmConv>(slides ? gemm.ForSlidingRows() : SuitedToRows(gemm, node),
                                    groups, run_taps);
}

}  // namespace troupe::simd
