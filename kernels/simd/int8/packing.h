#ifndef TROUPE_KERNELS_SIMD_INT8_PACKING_H_
#define TROUPE_KERNELS_SIMD_INT8_PACKING_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/types/span.h"
#include "graph/ir/node_view.h"
#include "kernels/simd/int8/gemm_tiles.h"
#include "kernels/simd/vector/sizes.h"

namespace troupe::simd {

// A constant matrix of 8-bit weights that is not empty, with a scale and a zero point for each
// column.
struct ByteWeights {
  // The zero points are the operand after `scale`.
  static ByteWeights Of(const NodeView& node, int operand, QuantizedOperand scale);

  // What turns a stored int8 into its weight, in steps.
  int32_t Offset(int64_t column) const {
    return (dtype == DType::kUInt8 ? 128 : 0) - zero_points[column];
  }

  const uint8_t* data;
  DType dtype;
  bool by_columns;  // Whether it is [columns, depth] and not [depth, columns].
  int64_t depth;
  absl::Span<const float> scales;
  absl::Span<const int32_t> zero_points;
};

// How such weights are packed: for each group of a convolution, panels of neighbouring columns.
// Holds no weights.
struct BytePanels {
  // The depth is `runs` runs, each of which is filled up to whole steps. More than one needs
  // weights that are by columns.
  BytePanels(const ByteGemmTiles& tiles, const ByteWeights& weights, int64_t groups = 1,
             int64_t runs = 1);

  int64_t packed_bytes() const { return groups * group_bytes_; }
  // For products that give floats.
  void Pack(const ByteWeights& weights, std::byte* packed) const;
  // Then makes them give the bytes of `layer`.
  void ScaleToBytes(const NodeView& layer, std::byte* packed) const;

  // Sums the rows into `scratch`, if the weights have offsets.
  void SumRows(ByteRows& rows, std::byte* scratch) const;
  int64_t SumBytes(int64_t rows) const { return has_offsets() ? 4 * RoundUp(rows, 4) : 0; }
  bool has_offsets() const { return common_offset != 0; }

  int64_t Offset(int64_t group, int64_t panel) const {
    return group * group_bytes_ + panel * BytesOf(width);
  }
  int64_t ColumnsOf(int64_t panel) const { return std::min(width, columns - panel * width); }

  const ByteGemmTiles* tiles;
  int64_t groups;
  int64_t columns;  // In each group.
  int64_t depth;
  int64_t run_size;
  int64_t run_steps;
  int64_t steps;
  int64_t width;  // Of all panels but the last.
  int64_t count;  // In each group.
  std::optional<int32_t> common_offset;

 private:
  // One panel, of `used` columns from `first` on.
  struct Panel {
    template <class T>
    T* header(PanelHeader which) const {
      return reinterpret_cast<T*>(bytes) + which * padded;
    }

    std::byte* bytes;
    int64_t first;
    int64_t used;
    int64_t padded;
  };

  int64_t BytesOf(int64_t columns) const {
    const int64_t column_bytes = 4 * kPanelHeaders + steps * tiles->group;
    return RoundUp(RoundUp(columns, tiles->vector_columns) * column_bytes, 64);
  }
  // `index` counts through all groups.
  Panel PanelAt(std::byte* packed, int64_t index) const;
  void PackPanel(const ByteWeights& weights, const Panel& panel) const;

  int64_t group_bytes_;
};

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_INT8_PACKING_H_
