// Convolution as a matrix product whose rows are the windows, read in place. Where there is padding
// they are read from a padded copy of just the pixels that a block of outputs needs. Widely
// dilated taps often lie wholly on the padding, for a line of outputs or for all, and are skipped.
#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "graph/base/dims.h"
#include "graph/ir/attribute_keys.h"
#include "graph/ops/layers/linear.h"
#include "kernels/simd/conv/algorithms.h"
#include "kernels/simd/gemm/gemm.h"
#include "kernels/simd/gemm/layer.h"
#include "kernels/simd/gemm/matmul.h"
#include "kernels/simd/tiling/pixel_blocks.h"

namespace troupe::simd {
namespace {

using Range = WindowAxis::Range;

// The taps that lie on the input for some output in [first, last]; all, if none does.
Range UsefulTaps(const WindowAxis& axis, int64_t first, int64_t last) {
  const Range taps = {axis.TapsInside(last).begin, axis.TapsInside(first).end};
  return taps.begin < taps.end ? taps : Range{0, axis.size};
}

// A convolution's window, less the taps at its ends that only ever meet padding.
struct TrimmedWindow {
  TrimmedWindow(const Window& whole, bool trims) : window(whole) {
    for (int i = 0; trims && i < kMaxSpatialAxes; ++i) {
      WindowAxis& axis = window[i];
      const Range taps = UsefulTaps(axis, 0, axis.output - 1);
      first_tap[i] = taps.begin;
      axis.size = taps.size();
      axis.pad_begin -= taps.begin * axis.dilation;
    }
  }

  Window window;
  std::array<int64_t, kMaxSpatialAxes> first_tap = {};
};

bool ReachesPadding(const WindowAxis& axis) {
  return axis.Source(0, 0) < 0 || axis.Source(axis.output - 1, axis.size - 1) >= axis.input;
}

class BoundGemmConv final : public BoundAlgorithm {
 public:
  BoundGemmConv(const Gemm& gemm, int64_t segment_taps, const NodeView& node)
      : gemm_(gemm),
        groups_(attr::kGroups.Of(node)),
        channels_(node.input_shape(kLayerInput).back()),
        activation_(Activation::Of(node.attributes())),
        skips_taps_(gemm.CanSkipSegments() && !AllEqual(attr::kDilations.Of(node), 1)),
        window_(TrimmedWindow(WindowOf(node), skips_taps_).window),
        blocks_(node.input_shape(kLayerInput).front(), window_, MaxBlockPixels()),
        padded_(std::ranges::any_of(window_, ReachesPadding)) {
    may_overwrite_residual = true;
    const auto& [depth, height, width] = window_;
    line_stride_ = channels_ * (padded_ ? Covered(width, blocks_.max_columns()) : width.input);
    plane_stride_ = line_stride_ * (padded_ ? Covered(height, blocks_.max_lines()) : height.input);
    ListSegments(WindowOf(node), segment_taps);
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
          const auto convolve = [&](const PixelBlock& block, Range line_taps) {
            GemmRows rows = WindowsOf(block, line_taps, input, reinterpret_cast<float*>(scratch));
            if (by_panels)
              return gemm_.MultiplyPanels(rows, packed, out.At(block.first_pixel, 0), begin, end);
            MultiplyGroups(rows, packed, out.At(block.first_pixel, 0));
          };
          blocks_.ForEach(by_panels ? 0 : begin, by_panels ? blocks_.items() : end,
                          [&](const PixelBlock& block) { ForEachBand(block, convolve); });
        });
  }

 private:
  // The Gemm has a run for each of the whole window's taps, or for each of its lines.
  void ListSegments(const Window& whole, int64_t segment_taps) {
    const auto& [depth, height, width] = window_;
    const auto [z0, y0, x0] = TrimmedWindow(whole, skips_taps_).first_tap;
    const auto has = [](const WindowAxis& axis, int64_t tap) {
      return tap >= 0 && tap < axis.size;
    };
    if (skips_taps_) segments_of_line_tap_.resize(height.size);
    for (int64_t z = -z0; z < whole[0].size - z0; ++z) {
      for (int64_t y = -y0; y < whole[1].size - y0; ++y) {
        for (int64_t x = -x0; x < whole[2].size - x0; x += segment_taps) {
          const bool is_kept = has(depth, z) && has(height, y) && has(width, x);
          if (skips_taps_ && is_kept)
            segments_of_line_tap_[y] |= uint64_t{1} << segment_offsets_.size();
          segment_offsets_.push_back(!is_kept ? 0
                                              : z * depth.dilation * plane_stride_ +
                                                    y * height.dilation * line_stride_ +
                                                    x * width.dilation * channels_);
        }
      }
    }
  }

  // Splits `block` into bands of lines that use the same taps down the window.
  void ForEachBand(PixelBlock block,
                   absl::FunctionRef<void(const PixelBlock&, Range)> visit) const {
    const WindowAxis& height = window_[1];
    if (!skips_taps_) return visit(block, {0, height.size});
    const auto taps_of = [&](int64_t line) { return UsefulTaps(height, line, line); };
    for (const int64_t end = block.lines.end; block.lines.begin < end;) {
      Range& lines = block.lines;
      lines.end = lines.begin + 1;
      while (lines.end < end && taps_of(lines.end) == taps_of(lines.begin)) ++lines.end;
      visit(block, taps_of(lines.begin));
      block.first_pixel += block.pixels();
      lines.begin = lines.end;
    }
  }

  uint64_t SkippedSegments(Range line_taps) const {
    if (!skips_taps_) return 0;
    uint64_t skipped = ~uint64_t{0} >> (64 - segment_offsets_.size());
    for (int64_t tap = line_taps.begin; tap < line_taps.end; ++tap)
      skipped &= ~segments_of_line_tap_[tap];
    return skipped;
  }

  int64_t MaxBlockPixels() const {
    constexpr int64_t kBlockInputFloats = 48 * 1024;
    const int64_t per_pixel = channels_ * window_[1].stride * window_[2].stride;
    const int64_t most = (gemm_.N() == 1 ? 512 : 32) * Gemm::kRowGrain;
    return std::clamp(kBlockInputFloats / per_pixel, 2 * Gemm::kRowGrain, most);
  }

  const float* InputLine(const float* input, int64_t image, int64_t z, int64_t y) const {
    const auto& [depth, height, width] = window_;
    return input + ((image * depth.input + z) * height.input + y) * width.input * channels_;
  }

  GemmRows WindowsOf(const PixelBlock& block, Range line_taps, const float* input,
                     float* patch) const {
    const auto& [depth, height, width] = window_;
    const float* first = patch;
    if (padded_) {
      CopyPatch(block, line_taps, input, patch);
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
            .segment_offsets = segment_offsets_.data(),
            .skipped_segments = SkippedSegments(line_taps)};
  }

  void CopyLine(const PixelBlock& block, const float* input, int64_t z, int64_t y,
                float* to) const {
    const auto& [depth, height, width] = window_;
    const int64_t span = Covered(width, block.columns.size());
    const int64_t x = width.Source(block.columns.begin, 0);
    const int64_t before = std::clamp<int64_t>(-x, 0, span);
    const int64_t inside = std::clamp(width.input - x, before, span) - before;
    float* const end = to + span * channels_;
    if (inside > 0 && z >= 0 && z < depth.input && y >= 0 && y < height.input) {
      to = std::fill_n(to, before * channels_, 0.f);
      to = std::copy_n(InputLine(input, block.image, z, y) + (x + before) * channels_,
                       inside * channels_, to);
    }
    std::fill(to, end, 0.f);
  }

  // Only the lines that `line_taps` read, which under a dilation are few.
  void CopyPatch(const PixelBlock& block, Range line_taps, const float* input, float* patch) const {
    const auto& [depth, height, width] = window_;
    const int64_t lines_per_tap = (block.lines.size() - 1) * height.stride + 1;
    for (int64_t z = 0; z < depth.size; ++z) {
      float* const plane = patch + z * depth.dilation * plane_stride_;
      for (int64_t tap = line_taps.begin, line = 0; tap < line_taps.end; ++tap) {
        const int64_t first = tap * height.dilation;
        for (line = std::max(line, first); line < first + lines_per_tap; ++line) {
          CopyLine(block, input, depth.Source(block.plane, z),
                   height.Source(block.lines.begin, 0) + line, plane + line * line_stride_);
        }
      }
    }
  }

  void MultiplyGroups(GemmRows rows, const float* packed, const Epilogue& out) const {
    for (int64_t group = 0; group < groups_; ++group) {
      gemm_.Multiply(rows, packed + group * gemm_.packed_size(), out.At(0, group * gemm_.N()));
      rows.data += channels_ / groups_;
    }
  }

  Gemm gemm_;
  int64_t groups_;
  int64_t channels_;
  Activation activation_;
  bool skips_taps_;
  Window window_;
  PixelBlocks blocks_;
  bool padded_;
  // Of the patch if there is padding, and otherwise of the input.
  int64_t line_stride_;
  int64_t plane_stride_;
  std::vector<int64_t> segment_offsets_;
  std::vector<uint64_t> segments_of_line_tap_;  // If it skips taps.
};

class GemmConv final : public LayerAlgorithm {
 public:
  // `segment_taps` taps along a line are contiguous in the input.
  GemmConv(const Gemm& gemm, int64_t groups, int64_t segment_taps)
      : gemm_(gemm), groups_(groups), segment_taps_(segment_taps) {}

  std::string_view name() const override { return "gemm conv"; }
  std::string layout() const override {
    return Cat(groups_, " groups in segments of ", segment_taps_, " and ", gemm_.layout());
  }
  int64_t packed_size() const override { return groups_ * gemm_.packed_size(); }

  void Pack(WeightsOf weights, float* packed) const override {
    for (int64_t group = 0; group < groups_; ++group) {
      gemm_.PackColumns(weights(kLayerWeights) + group * gemm_.N() * gemm_.K(), gemm_.K(),
                        packed + group * gemm_.packed_size());
    }
  }

  std::unique_ptr<BoundAlgorithm> Bind(const NodeView& node) const override {
    return std::make_unique<BoundGemmConv>(gemm_, segment_taps_, node);
  }

 private:
  Gemm gemm_;
  int64_t groups_;
  int64_t segment_taps_;
};

// The floats that a patch needs for each output pixel, at most.
double PatchFloatsPerPixel(const Attributes& attributes, const Shape& weights) {
  const absl::Span<const int64_t> strides = attr::kStrides.Of(attributes);
  const absl::Span<const int64_t> dilations = attr::kDilations.Of(attributes);
  auto floats = static_cast<double>(weights.back() * attr::kGroups.Of(attributes));
  for (size_t axis = 0; axis + 2 < weights.size(); ++axis) {
    const int64_t extent = (weights[axis + 1] - 1) * (dilations.empty() ? 1 : dilations[axis]) + 1;
    floats *= static_cast<double>(std::max(extent, strides.empty() ? 1 : strides[axis]));
  }
  return floats;
}

}  // namespace

std::unique_ptr<LayerAlgorithm> GemmConvAlgorithm(Isa isa, const NodeView& node) {
  constexpr double kMaxPatchFloatsPerPixel = 1 << 24;
  const Attributes& attributes = node.attributes();
  const Shape weights = node.input_shape(kLayerWeights);
  if (IsPointwiseConv(attributes, weights)) return DenseAlgorithm(isa, node);
  if (PatchFloatsPerPixel(attributes, weights) > kMaxPatchFloatsPerPixel) return nullptr;
  const int64_t groups = attr::kGroups.Of(attributes);
  const bool contiguous = groups == 1 && AllEqual(attr::kDilations.Of(attributes), 1);
  const int64_t segment_taps = contiguous ? Spatial(weights).back() : 1;
  const Gemm gemm(isa, segment_taps * weights.back(), weights.front() / groups,
                  Product(Spatial(weights)) / segment_taps);
  const bool slides =
      weights.front() == 1 && weights.back() == 1 && AllEqual(attr::kStrides.Of(attributes), 1);
  return std::make_unique<GemmConv>(slides ? gemm.ForSlidingRows() : SuitedToRows(gemm, node),
                                    groups, segment_taps);
}

}  // namespace troupe::simd
