// Depthwise convolution with 8-bit input and output. Input lines are first staged: copied to
// scratch with their padding, and with their pixels grouped by column modulo the stride (the
// phase). After that, the pixels that one tap reads for a line of output are contiguous.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <numeric>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "graph/ops/layers/linear.h"
#include "kernels/simd/int8/depthwise_tiles.h"
#include "kernels/simd/int8/scales.h"
#include "kernels/simd/lambda_kernel.h"
#include "kernels/simd/registry.h"
#include "kernels/simd/tiling/pixel_blocks.h"
#include "kernels/simd/tiling/work_grid.h"
#include "kernels/simd/vector/sizes.h"

namespace troupe::simd {
namespace {

// Larger windows are left to the GEMM kernel, which bounds the scratch for staged lines.
constexpr int64_t kMaxStagedStride = 8;
constexpr int64_t kMaxStagedExtent = 128;

// The weights minus their zero points, as [channels, taps].
std::vector<int16_t> CenteredWeights(const NodeView& node) {
  const Tensor& weights = *node.constant(kLayerWeights);
  const uint8_t flip = SignFlip(weights.dtype());
  const int64_t taps = weights.size() / weights.dim(0);
  std::vector<int16_t> centered;
  centered.reserve(weights.size());
  const auto* next = weights.data<uint8_t>();
  for (const int32_t zero : node.constant(kSecondZeroPoint)->values<int32_t>()) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      centered.push_back(static_cast<int16_t>((*next++ ^ flip) - flip - zero));
    }
  }
  return centered;
}

// Describes how a layer's weights are packed. It does not hold them.
struct Int8DepthwiseLayout {
  Int8DepthwiseLayout(const Int8DepthwiseTiles& tiles, const NodeView& node)
      : tiles(&tiles),
        input(node, kLayerInput),
        output(Int8Output::Of(node.attributes())),
        channels(node.constant(kLayerWeights)->dim(0)),
        taps(node.constant(kLayerWeights)->size() / channels),
        steps(DivideUp(taps, tiles.group)),
        segment(std::lcm(channels, tiles.block)) {
    // If whole blocks would need many copies of the weights, accept a partial block at the end of
    // each segment.
    if (segment > 16 * tiles.block) segment = RoundUp(8 * tiles.block, channels);
  }

  int64_t block_bytes() const { return (kLaneHeaders + steps) * 4 * tiles->block; }
  int64_t packed_bytes() const { return DivideUp(segment, tiles->block) * block_bytes(); }

  void Pack(const NodeView& node, const std::vector<int16_t>& weights, std::byte* packed) const {
    std::fill_n(packed, packed_bytes(), std::byte{0});
    for (int64_t i = 0; i < segment; ++i) {
      const int64_t index = i % tiles->block;
      PackLane(node, i % channels, weights.data() + i % channels * taps,
               packed + i / tiles->block * block_bytes() + VectorOfByte(index) * tiles->block +
                   4 * LaneOfByte(index));
    }
  }

  void PackLane(const NodeView& node, int64_t channel, const int16_t* weights,
                std::byte* lane) const {
    const int64_t step_bytes = 4 * tiles->block;
    const ChannelScaling scaling(node, channel, taps, output.scale);
    const auto start = static_cast<int32_t>(
        scaling.bias - std::accumulate(weights, weights + taps, int64_t{0}) * input.zero);
    std::memcpy(lane + kLaneStarts * step_bytes, &start, 4);
    std::memcpy(lane + kLaneScales * step_bytes, &scaling.scale, 4);
    std::memcpy(lane + kLaneShifts * step_bytes, &scaling.shift, 4);
    lane += kLaneHeaders * step_bytes;
    for (int64_t tap = 0; tap < taps; ++tap) {
      if (tiles->group == 4) {
        lane[tap / 4 * step_bytes + tap % 4] = static_cast<std::byte>(weights[tap]);
      } else {
        std::memcpy(lane + tap / 2 * step_bytes + tap % 2 * 2, weights + tap, 2);
      }
    }
  }

  const Int8DepthwiseTiles* tiles;
  Int8Input input;
  Int8Output output;
  int64_t channels;
  int64_t taps;
  int64_t steps;
  int64_t segment;
};

// Threads divide pairs of output lines, and if those are few, also their columns.
class BoundInt8Depthwise final : public BoundKernel {
 public:
  BoundInt8Depthwise(const Int8DepthwiseLayout& layout, const std::byte* packed,
                     const NodeView& node)
      : layout_(layout),
        packed_(packed),
        images_(node.input_shape(kLayerInput)[0]),
        height_(LinewiseWindowOf(node)[1]),
        width_(LinewiseWindowOf(node)[2]),
        pairs_(DivideUp(height_.output, 2)),
        columns_{width_.output, layout.segment / layout.channels},
        grid_(images_ * pairs_, columns_.count()),
        halo_pixels_((width_.extent() - 1) / width_.stride),
        phase_bytes_(RoundUp((width_.output + halo_pixels_) * layout.channels, 64) + 64),
        ring_size_(height_.extent() + height_.stride),
        table_size_(layout.steps * layout.tiles->group) {
    for (int64_t tap = 0; tap < width_.size; ++tap) {
      const int64_t distance = tap * width_.dilation;
      tap_offsets_.push_back(distance % width_.stride * phase_bytes_ +
                             distance / width_.stride * layout.channels);
    }
  }

  std::string_view name() const override { return "int8 depthwise"; }

  absl::Status Run(KernelContext& context) const override {
    const int64_t blocks = DivideUp(width_.output * layout_.channels, layout_.tiles->block);
    const size_t bytes =
        ring_size_ * (line_bytes() + sizeof(int64_t)) + 2 * table_size_ * sizeof(uint8_t*);
    const double pair_ns = kStepNs * static_cast<double>(2 * blocks * (layout_.steps + 3));
    grid_.ParallelFor(context, static_cast<double>(images_ * pairs_) * pair_ns, bytes,
                      [&](Range pairs, Range parts, std::byte* scratch) {
                        ConvolvePairs(context.input(kLayerInput), pairs, columns_.Span(parts),
                                      scratch, context.output(0).mutable_data<uint8_t>());
                      });
    return absl::OkStatus();
  }

 private:
  static constexpr double kStepNs = 0.8;  // For one step of one block.

  // A ring buffer of staged lines. Line i is kept in entry i modulo the size, and `held` says which
  // line each entry has now.
  struct LineRing {
    uint8_t* lines;
    int64_t* held;
  };

  int64_t line_bytes() const { return width_.stride * phase_bytes_; }

  void ConvolvePairs(const Tensor& x, Range pairs, Range columns, std::byte* scratch,
                     uint8_t* y) const {
    const LineRing ring = {reinterpret_cast<uint8_t*>(scratch),
                           reinterpret_cast<int64_t*>(scratch + ring_size_ * line_bytes())};
    auto* const tables = reinterpret_cast<const uint8_t**>(ring.held + ring_size_);
    // Taps that only pad the last group have zero weights, but are still read, so they need a valid
    // address.
    std::fill_n(tables, 2 * table_size_, ring.lines);
    Int8DepthwiseLines lines = {.taps = {tables, tables + table_size_},
                                .steps = layout_.steps,
                                .weights = packed_,
                                .segment = layout_.segment,
                                .length = columns.size() * layout_.channels,
                                .output_stride = width_.output * layout_.channels,
                                .quantization = layout_.output};
    for (int64_t pair = pairs.begin; pair < pairs.end; ++pair) {
      const int64_t image = pair / pairs_;
      const int64_t line = pair % pairs_ * 2;
      if (pair == pairs.begin || line == 0) std::fill_n(ring.held, ring_size_, -1);
      lines.count = std::min<int64_t>(2, height_.output - line);
      for (int64_t i = 0; i < lines.count; ++i) {
        FindTaps(x, image, line + i, columns, ring, tables + i * table_size_);
      }
      lines.output = y + (image * height_.output + line) * lines.output_stride +
                     columns.begin * layout_.channels;
      layout_.tiles->convolve(lines);
    }
  }

  void FindTaps(const Tensor& x, int64_t image, int64_t line, Range columns, const LineRing& ring,
                const uint8_t** table) const {
    for (int64_t tap = 0; tap < height_.size; ++tap) {
      const int64_t padded = height_.Source(line, tap) + height_.pad_begin;
      const int64_t entry = padded % ring_size_;
      uint8_t* staged = ring.lines + entry * line_bytes();
      if (std::exchange(ring.held[entry], padded) != padded) {
        StageLine(x, image, padded - height_.pad_begin, columns, staged);
      }
      for (const int64_t offset : tap_offsets_) *table++ = staged + offset;
    }
  }

  // Stages the part of an input line that the output `columns` read.
  void StageLine(const Tensor& x, int64_t image, int64_t line, Range columns, uint8_t* to) const {
    const int64_t channels = layout_.channels;
    const auto zero = static_cast<uint8_t>(layout_.input.zero);
    const bool is_padding = line < 0 || line >= height_.input;
    const int64_t stride = width_.stride;
    const int64_t left = width_.Source(columns.begin, 0);
    const int64_t phase_pixels = columns.size() + halo_pixels_;
    for (int64_t phase = 0; phase < stride; ++phase, to += phase_bytes_) {
      const auto pixels_before = [&](int64_t column) {
        return std::clamp<int64_t>(DivideUp(column - left - phase, stride), 0, phase_pixels);
      };
      const int64_t first = pixels_before(0);
      const int64_t last = is_padding ? first : pixels_before(width_.input);
      if (first > 0) std::memset(to, zero, first * channels);
      if (first < last) {
        const int64_t pixel =
            (image * height_.input + line) * width_.input + first * stride + phase + left;
        const int64_t joined = stride == 1 ? last - first : 1;
        layout_.tiles->stage(x.data<uint8_t>() + pixel * channels, x.data<uint8_t>() + x.size(),
                             stride * channels, stride == 1 ? 1 : last - first, joined * channels,
                             layout_.input.flip, to + first * channels);
      }
      std::memset(to + last * channels, zero, (phase_pixels - last) * channels);
    }
  }

  const Int8DepthwiseLayout& layout_;
  const std::byte* packed_;
  int64_t images_;
  WindowAxis height_;
  WindowAxis width_;
  int64_t pairs_;      // The number of pairs of output lines in an image.
  AxisParts columns_;  // Each part fills whole vectors.
  WorkGrid grid_;
  int64_t halo_pixels_;  // How many more pixels a phase has than there are output columns.
  int64_t phase_bytes_;
  int64_t ring_size_;
  int64_t table_size_;
  std::vector<int64_t> tap_offsets_;  // Where each tap starts within a staged line.
};

bool SuitsInt8Depthwise(const NodeView& node) {
  const Shape weights = node.input_shape(kLayerWeights);
  const auto largest = [](absl::Span<const int64_t> list) {
    return list.empty() ? 1 : std::ranges::max(list);
  };
  return node.output(0).dtype != DType::kFloat32 && IsDepthwiseConv(node.attributes(), weights) &&
         largest(attr::kStrides.Of(node)) <= kMaxStagedStride &&
         largest(Spatial(weights)) - 1 < kMaxStagedExtent / largest(attr::kDilations.Of(node));
}

absl::StatusOr<std::unique_ptr<Kernel>> PackInt8Depthwise(PackContext& context) {
  if (!SuitsInt8Depthwise(context)) return nullptr;
  const std::vector<int16_t> weights = CenteredWeights(context);
  const bool narrow = std::ranges::all_of(weights, std::in_range<int8_t, int16_t>);
  const Int8DepthwiseTiles* tiles = Int8DepthwiseTiles::For(context.isa(), narrow);
  if (tiles == nullptr) return nullptr;
  const Int8DepthwiseLayout layout(*tiles, context);
  const uint32_t operands = Operands(kLayerWeights) | ScalingOperands(context);
  const std::string key =
      absl::StrFormat("byte layout from %d to %a", layout.input.zero, layout.output.scale);
  TROUPE_ASSIGN_OR_RETURN(PackContext::Weights packed,
                          context.Pack(operands, key, layout.packed_bytes(),
                                       [&](std::byte* to) { layout.Pack(context, weights, to); }));
  const auto bind = [=](const NodeView& node) {
    return std::make_unique<BoundInt8Depthwise>(layout, packed.get(), node);
  };
  return KernelBoundBy(bind, operands);
}

constexpr Entry kInt8DepthwiseKernels[] = {{OpId::kQuantizedFusedConv, PackInt8Depthwise}};

}  // namespace

absl::Span<const Entry> Int8DepthwiseKernels() { return kInt8DepthwiseKernels; }

}  // namespace troupe::simd
