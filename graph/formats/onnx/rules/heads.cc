#include "graph/formats/onnx/rules/heads.h"

#include <algorithm>
#include <cmath>

namespace troupe::onnx {

absl::StatusOr<int64_t> HeadCount(Lowering& n, std::string_view name) {
  const int64_t count = n.Int(name);
  if (count < 1 || count > INT32_MAX)
    return Invalid(name, " must be a positive int32, not ", count);
  return count;
}

Value SplitHeads(Emitter& e, Value x, Value heads) {
  const Value shape = e.Concat({e.ShapeOf(x, 0, 2), heads, e.Div(e.SizeOf(x, 2), heads)});
  return e.Transpose(e.Reshape(x, shape), {0, 2, 1, 3});
}

// Only the transposed tensor's shape is read, so that a fused Attention can write it directly.
Value JoinHeads(Emitter& e, Value x) {
  const Value joined = e.Transpose(x, {0, 2, 1, 3});
  const Value width = e.Mul(e.SizeOf(joined, 2), e.SizeOf(joined, 3));
  return e.Reshape(joined, e.Concat({e.ShapeOf(joined, 0, 2), width}));
}

absl::StatusOr<Value> WithHeads(Lowering& n, int index, std::string_view heads) {
  TROUPE_ASSIGN_OR_RETURN(const int rank, n.RankOfInput(index, 3));
  if (rank > 4) return Invalid("input ", index, " has rank ", rank, ", not 3 or 4");
  if (rank == 4) {
    n.Ignore(heads);
    return n.Input(index);
  }
  TROUPE_ASSIGN_OR_RETURN(const int64_t count, HeadCount(n, heads));
  return SplitHeads(n, n.Input(index), n.Ints({count}));
}

Value ScaledScores(Emitter& e, Value query, Value key, std::optional<float> scale) {
  Value factor;
  if (scale) {
    factor = e.Like(query, *scale);
  } else if (const std::optional<int64_t> size = e.KnownDim(query, -1)) {
    factor = e.Like(query, 1 / std::sqrt(std::max(static_cast<double>(*size), 1.0)));
  } else {
    factor = e.Cast(e.Op("Rsqrt", {e.AsFloat(e.SizeOf(query, -1))}), e.DTypeOf(query));
  }
  return e.Op("MatMul", {e.Mul(query, factor), key}, {{"transpose_b", true}});
}

Value SoftCapped(Emitter& e, Value scores, float cap) {
  return cap > 0 ? e.Scale(e.Op("Tanh", {e.Scale(scores, 1.0 / cap)}), cap) : scores;
}

Value Rotated(Emitter& e, Value x, Value cos, Value sin, Value width, bool interleaved) {
  const bool is_whole =
      width.is_left_out() || (e.KnownDim(x, 3) && e.KnownDim(x, 3) == e.KnownDim(e.Iota(width), 0));
  if (is_whole) width = e.SizeOf(x, 3);
  const Value zero = e.Ints({0});
  const Value half = e.Div(width, e.Index(2));
  for (Value* table : {&cos, &sin}) *table = e.Unsqueeze(e.Slice(*table, -1, zero, half), {1});
  const auto every_other = [&](int64_t first) -> Value {
    return e.Op("Slice", {x, e.Ints({first}), width, e.Ints({3}), e.Ints({2})});
  };
  const Value a = interleaved ? every_other(0) : e.Slice(x, 3, zero, half);
  const Value b = interleaved ? every_other(1) : e.Slice(x, 3, half, width);
  const Value real = e.Sub(e.Mul(a, cos), e.Mul(b, sin));
  const Value imaginary = e.Add(e.Mul(a, sin), e.Mul(b, cos));
  const Value y =
      interleaved ? e.Reshape(e.Concat({e.Unsqueeze(real, {4}), e.Unsqueeze(imaginary, {4})}, 4),
                              e.Concat({e.ShapeOf(x, 0, 3), width}))
                  : e.Concat({real, imaginary}, 3);
  return is_whole ? y : e.Concat({y, e.Slice(x, 3, width, e.Ints({INT64_MAX}))}, 3);
}

}  // namespace troupe::onnx
