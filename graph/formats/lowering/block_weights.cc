#include "graph/formats/lowering/block_weights.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "graph/base/bit_packing.h"
#include "graph/base/dims.h"
#include "graph/base/status.h"

namespace troupe {
namespace {

// What makes integers of this dtype and width unsigned.
uint8_t UnsigningBias(DType dtype, int bits) { return dtype == DType::kInt8 ? 1 << (bits - 1) : 0; }

bool FitsFourBits(const Tensor* integers) {
  if (integers == nullptr) return false;
  const uint8_t bias = UnsigningBias(integers->dtype(), 4);
  const auto* bytes = integers->data<uint8_t>();
  return std::all_of(bytes, bytes + integers->size(),
                     [bias](uint8_t byte) { return static_cast<uint8_t>(byte + bias) < 16; });
}

// Moves `axis` to the end, and packs it.
absl::StatusOr<Tensor> PackedAlong(const Tensor& integers, int axis, int bits) {
  Shape shape = integers.shape();
  const int64_t size = shape[axis];
  const int64_t step = Product(absl::MakeConstSpan(shape).subspan(axis + 1));
  shape.erase(shape.begin() + axis);
  shape.push_back(PackedBytes(size, bits));
  TROUPE_ASSIGN_OR_RETURN(Tensor packed, Tensor::Zeros(DType::kUInt8, shape));
  const uint8_t bias = UnsigningBias(integers.dtype(), bits);
  std::vector<uint8_t> row(packed.size() > 0 ? size : 0);
  for (int64_t i = 0; i * shape.back() < packed.size(); ++i) {
    const uint8_t* from = integers.data<uint8_t>() + i / step * size * step + i % step;
    for (int64_t k = 0; k < size; ++k) row[k] = from[k * step] + bias;
    PackBits(row.data(), size, bits, packed.mutable_data<uint8_t>() + i * shape.back());
  }
  return packed;
}

// `by_rows` gives the scales or the zero points as DequantizeBlocks takes them.
absl::StatusOr<Value> DequantizedAlong(Emitter& e, const Tensor& integers, int axis, int64_t block,
                                       Value scales, Value zero_points,
                                       absl::FunctionRef<Value(Value)> by_rows) {
  const bool has_zeros = !zero_points.is_left_out();
  if (has_zeros && e.DTypeOf(zero_points) != integers.dtype()) {
    return Invalid("the zero point must be ", integers.dtype(), ", not ", e.DTypeOf(zero_points));
  }
  const bool is_narrow =
      FitsFourBits(&integers) && (!has_zeros || FitsFourBits(e.builder().ConstantOf(zero_points)));
  const int bits = is_narrow ? 4 : 8;
  const int rank = integers.rank();
  const int64_t size = integers.dim(axis);
  const int bias = UnsigningBias(integers.dtype(), bits);
  // Adding constants to the builder may move `integers`, so this reads them first.
  TROUPE_ASSIGN_OR_RETURN(Tensor packed, PackedAlong(integers, axis, bits));
  if (has_zeros) {
    const Value wide = e.Cast(by_rows(zero_points), DType::kInt32);
    zero_points = e.Cast(e.Add(wide, e.Like(wide, bias)), DType::kUInt8);
  }
  scales = e.Cast(by_rows(scales), DType::kFloat32);
  const Value rows = e.Op("DequantizeBlocks", {e.Constant(std::move(packed)), scales, zero_points},
                          {{"bits", bits}, {"size", size}, {"block", block}, {"zero_point", bias}});
  return e.MoveAxis(rows, rank, rank - 1, axis);
}

}  // namespace

absl::StatusOr<Tensor> FromNibbles(DType dtype, const Shape& shape, const Tensor& pairs) {
  TROUPE_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Zeros(dtype, shape));
  auto* const bytes = tensor.mutable_data<uint8_t>();
  UnpackBits(pairs.data<uint8_t>(), tensor.size(), 4, bytes);
  // This extends the sign of a signed nibble.
  const uint8_t sign = UnsigningBias(dtype, 4);
  std::transform(bytes, bytes + tensor.size(), bytes,
                 [sign](uint8_t nibble) { return static_cast<uint8_t>((nibble ^ sign) - sign); });
  return tensor;
}

absl::StatusOr<Value> DequantizedBlocks(Emitter& e, const Tensor& integers, int axis, int64_t block,
                                        Value scales, Value zero_points) {
  const int rank = integers.rank();
  return DequantizedAlong(e, integers, axis, block, scales, zero_points,
                          [&](Value x) { return e.MoveAxis(x, rank, axis, rank - 1); });
}

absl::StatusOr<Value> DequantizedChannels(Emitter& e, const Tensor& matrix, int axis, Value scales,
                                          Value zero_points) {
  const int64_t channels = matrix.dim(1 - axis);
  return DequantizedAlong(e, matrix, axis, matrix.dim(axis), scales, zero_points,
                          [&](Value x) -> Value {
                            const Value column = e.Regroup(x, {-1, 1});
                            return e.Op("Expand", {column, e.Ints({channels, 1})});
                          });
}

}  // namespace troupe
