#include "kernels/simd/int8/packing.h"

#include <cstring>

#include "graph/ops/layers/fused_quantized.h"

namespace troupe::simd {
namespace {

// Loops of this fixed length are ones that the compiler vectorises.
constexpr int64_t kPackedChunk = 16;

// These write stored int8 as [steps][padded][kGroup], and add each column to its sum.

template <int kGroup>
void PackByteLines(const uint8_t* __restrict from, int64_t stride, int64_t size, int64_t columns,
                   int64_t padded, uint8_t flip, int8_t* __restrict to, uint32_t* __restrict sums) {
  for (int64_t k = 0; k < size; k += kGroup, from += kGroup * stride, to += kGroup * padded) {
    int64_t first = 0;
    for (; k + kGroup <= size && first + kPackedChunk <= columns; first += kPackedChunk) {
      for (int64_t j = 0; j < kPackedChunk; ++j) {
        const int64_t c = first + j;
#pragma GCC unroll 4
        for (int i = 0; i < kGroup; ++i) {
          sums[c] += to[c * kGroup + i] = static_cast<int8_t>(from[i * stride + c] ^ flip);
        }
      }
    }
    for (int64_t i = 0; i < std::min<int64_t>(kGroup, size - k); ++i) {
      for (int64_t c = first; c < columns; ++c) {
        sums[c] += to[c * kGroup + i] = static_cast<int8_t>(from[i * stride + c] ^ flip);
      }
    }
  }
}

template <int kGroup>
void PackByteColumns(const uint8_t* __restrict from, int64_t stride, int64_t size, int64_t columns,
                     int64_t padded, uint8_t flip, int8_t* __restrict to,
                     uint32_t* __restrict sums) {
  for (int64_t c = 0; c < columns; ++c, from += stride, to += kGroup) {
    int64_t k = 0;
    for (; k + kPackedChunk <= size; k += kPackedChunk) {
      int8_t chunk[kPackedChunk];
      int16_t sum = 0;
      for (int i = 0; i < kPackedChunk; ++i) {
        chunk[i] = static_cast<int8_t>(from[k + i] ^ flip);
        sum = static_cast<int16_t>(sum + chunk[i]);
      }
      sums[c] += sum;
#pragma GCC unroll 4
      for (int i = 0; i < kPackedChunk; i += kGroup)
        std::memcpy(to + (k + i) * padded, chunk + i, kGroup);
    }
    for (; k < size; ++k) {
      sums[c] += to[k / kGroup * kGroup * padded + k % kGroup] =
          static_cast<int8_t>(from[k] ^ flip);
    }
  }
}

template <int kGroup>
auto BytePackerOf(bool by_columns) {
  return by_columns ? PackByteColumns<kGroup> : PackByteLines<kGroup>;
}

}  // namespace

ByteWeights ByteWeights::Of(const NodeView& node, int operand, QuantizedOperand scale) {
  const Tensor& weights = *node.constant(operand);
  const Tensor& scales = *node.constant(scale);
  return {weights.data<uint8_t>(),
          weights.dtype(),
          !node.node().Is(OpId::kQuantizedFusedMatMul) || attr::kTransposeB.Of(node),
          weights.size() / scales.size(),
          scales.values<float>(),
          node.constant(scale + 1)->values<int32_t>()};
}

BytePanels::BytePanels(const ByteGemmTiles& tiles, const ByteWeights& weights, int64_t groups,
                       int64_t runs)
    : tiles(&tiles),
      groups(groups),
      columns(std::ssize(weights.scales) / groups),
      depth(weights.depth),
      run_size(depth / runs),
      run_steps(DivideUp(run_size, tiles.group)),
      steps(runs * run_steps),
      width(EvenPiece(DivideUp(columns, tiles.vector_columns), tiles.max_vectors) *
            tiles.vector_columns),
      count(DivideUp(columns, width)),
      group_bytes_((count - 1) * BytesOf(width) + BytesOf(ColumnsOf(count - 1))) {
  if (std::ranges::count(weights.zero_points, weights.zero_points[0]) == groups * columns) {
    common_offset = weights.Offset(0);
  }
}

BytePanels::Panel BytePanels::PanelAt(std::byte* packed, int64_t index) const {
  const int64_t group = index / count;
  const int64_t panel = index % count;
  return {packed + Offset(group, panel), group * columns + panel * width, ColumnsOf(panel),
          RoundUp(ColumnsOf(panel), tiles->vector_columns)};
}

void BytePanels::Pack(const ByteWeights& weights, std::byte* packed) const {
  for (int64_t i = 0; i < groups * count; ++i) PackPanel(weights, PanelAt(packed, i));
}

void BytePanels::PackPanel(const ByteWeights& weights, const Panel& panel) const {
  std::fill_n(panel.bytes, BytesOf(panel.used), std::byte{0});
  const auto pack = tiles->group == 4   ? BytePackerOf<4>(weights.by_columns)
                    : tiles->group == 2 ? BytePackerOf<2>(weights.by_columns)
                                        : BytePackerOf<1>(weights.by_columns);
  const int64_t group = tiles->group;
  const uint8_t* from = weights.data + panel.first * (weights.by_columns ? depth : 1);
  auto* const starts = panel.header<int32_t>(kColumnStarts);
  auto* to = reinterpret_cast<int8_t*>(panel.header<int32_t>(kPanelHeaders));
  for (int64_t k = 0; k < depth; k += run_size) {
    pack(from + k, weights.by_columns ? depth : columns, run_size, panel.used, panel.padded,
         SignFlip(weights.dtype) ^ 0x80, to, panel.header<uint32_t>(kColumnStarts));
    to += run_steps * group * panel.padded;
    // A run's last step reads past its end. The weights there stand for zero.
    for (int64_t i = run_size - (run_steps - 1) * group; i < group; ++i) {
      for (int64_t c = 0; c < panel.used; ++c) {
        to[(c - panel.padded) * group + i] = static_cast<int8_t>(-weights.Offset(panel.first + c));
      }
    }
  }
  for (int64_t c = 0; c < panel.used; ++c) {
    const int32_t offset = weights.Offset(panel.first + c);
    // Only products of bytes use these sums, and theirs fit.
    starts[c] = static_cast<int32_t>(-offset * depth - starts[c]);
    panel.header<int32_t>(kColumnOffsets)[c] = offset;
    panel.header<float>(kColumnScales)[c] = weights.scales[panel.first + c];
  }
}

void BytePanels::ScaleToBytes(const NodeView& layer, std::byte* packed) const {
  const int64_t zero = ByteInput(layer, kLayerInput).zero;
  const float output_scale = ByteOutput::Of(layer.attributes()).scale;
  for (int64_t i = 0; i < groups * count; ++i) {
    const Panel panel = PanelAt(packed, i);
    for (int64_t c = 0; c < panel.used; ++c) {
      const ChannelScaling scaling(layer, panel.first + c, depth, output_scale);
      int32_t& start = panel.header<int32_t>(kColumnStarts)[c];
      start = static_cast<int32_t>(scaling.bias + start * zero);
      panel.header<float>(kColumnScales)[c] = scaling.scale;
      panel.header<float>(kColumnShifts)[c] = scaling.shift;
    }
  }
}

void BytePanels::SumRows(ByteRows& rows, std::byte* scratch) const {
  if (!has_offsets()) return;
  tiles->sum_rows(rows, common_offset.value_or(1), scratch);
  rows.sums = scratch;
  rows.sums_are_offset = common_offset.has_value();
}

}  // namespace troupe::simd
