#include "graph/formats/onnx/attention/heads.h"

#include <algorithm>
#include <cmath>

namespace troupe::onnx {

std::optional<float> ScaleUnlessZero(Lowering& n) {
  const float scale = n.Float("scale", 0);
  return scale != 0 ? std::optional(scale) : std::nullopt;
}

absl::Status RefuseFlag(Lowering& n, std::string_view name) {
  return n.Flag(name) ? Unsupported(name, " is not supported") : absl::OkStatus();
}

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
  if (width.is_left_out()) width = e.SizeOf(x, 3);
  const Value two = e.Index(2);
  const Value pairs =
      interleaved ? e.Div(e.Iota(width), two) : e.Op("Mod", {e.Iota(width), e.Div(width, two)})[0];
  for (Value* table : {&cos, &sin}) *table = e.Unsqueeze(e.Gather(*table, pairs, -1), {1});
  return e.Op("Rotary", {x, cos, sin}, {{"interleaved", interleaved}});
}

}  // namespace troupe::onnx
