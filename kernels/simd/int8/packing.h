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
struct Int8Weights {
  // Reads the weights from `operand`, their scales from `scale`, and their zero points from the
  // operand after that.
  static Int8Weights Of(const NodeView& node, int operand, QuantizedOperand scale);

  // What to add to a packed int8 to get the weight minus its zero point.
  int32_t Offset(int64_t column) const {
    return (dtype == DType::kUInt8 ? 128 : 0) - zero_points[column];
  }

  const uint8_t* data;
  DType dtype;
  bool by_columns;  // True if stored as [N, K], false if as [K, N].
  int64_t k_size;
  absl::Span<const float> scales;
  absl::Span<const int32_t> zero_points;
};

// Describes how such weights are packed: as panels of neighbouring columns, for each group of a
// convolution. It does not hold the weights.
struct Int8Panels {
  // K consists of `segments` segments, each of which is padded to whole steps. More than one
  // segment requires weights that are stored by columns.
  Int8Panels(const Int8GemmTiles& tiles, const Int8Weights& weights, int64_t groups = 1,
             int64_t segments = 1);

  int64_t packed_bytes() const { return groups * group_bytes_; }
  // Packs the weights for a product with a float output.
  void Pack(const Int8Weights& weights, std::byte* packed) const;
  // Adapts packed weights to the 8-bit output of `layer`, by adding its bias and scales to their
  // headers.
  void ScaleToInt8(const NodeView& layer, std::byte* packed) const;

  // If the weights have offsets, computes the sums of the rows in `scratch` and points `rows` at
  // them.
  void SumRows(Int8Rows& rows, std::byte* scratch) const;
  int64_t SumBytes(int64_t rows) const { return has_offsets() ? 4 * RoundUp(rows, 4) : 0; }
  bool has_offsets() const { return common_offset != 0; }

  int64_t Offset(int64_t group, int64_t panel) const {
    return group * group_bytes_ + panel * BytesOf(width);
  }
  int64_t ColumnsOf(int64_t panel) const { return std::min(width, columns - panel * width); }

  const Int8GemmTiles* tiles;
  int64_t groups;
  int64_t columns;  // In each group.
  int64_t k_size;
  int64_t segment_size;
  int64_t segment_steps;
  int64_t steps;
  int64_t width;  // The columns of each panel but the last.
  int64_t count;  // In each group.
  std::optional<int32_t> common_offset;

 private:
  // One panel. It has the `used` columns from `first` on, and room for `padded`.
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
  // `index` numbers the panels of all groups together.
  Panel PanelAt(std::byte* packed, int64_t index) const;
  void PackPanel(const Int8Weights& weights, const Panel& panel) const;

  int64_t group_bytes_;
};

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_INT8_PACKING_H_
