// The operators that transformers are exported with: attention, rotary positions, cache updates.
#include <optional>

#include "graph/base/dims.h"
#include "graph/formats/onnx/attention/heads.h"
#include "graph/formats/onnx/lowering/closure.h"
#include "graph/formats/onnx/rules/rules.h"

namespace troupe::onnx {
namespace {

// Repeats each head of keys or values for the group of query heads that shares it.
Value ForEachQueryHead(Emitter& e, Value x, Value query) {
  const std::optional<int64_t> heads = e.KnownDim(x, 1);
  if (heads && (*heads == 1 || heads == e.KnownDim(query, 1))) return x;
  const Value group = e.Div(e.SizeOf(query, 1), e.SizeOf(x, 1));
  return e.Gather(x, e.Div(e.Iota(e.SizeOf(query, 1)), group), 1);
}

// The attn_mask input as a bias to add to the scores. If it is shorter than the keys, the rest of
// them are masked.
Value MaskBias(Lowering& n, Value scores) {
  Value bias = n.Input(3);
  if (n.DTypeOf(bias) == DType::kBool) {
    bias = n.Select(bias, n.Like(scores, 0), n.Like(scores, kMaskedScore));
  }
  bias = n.Cast(bias, n.DTypeOf(scores));
  const std::optional<int64_t> length = n.KnownDim(bias, -1);
  if (n.opset() < 24 || (length && length == n.KnownDim(scores, -1))) return bias;
  const Value missing = n.Sub(n.SizeOf(scores, -1), n.SizeOf(bias, -1));
  return n.Op("Pad",
              {bias, n.Concat({n.Ints({0}), missing}), n.Like(scores, kMaskedScore), n.Ints({-1})});
}

// A mask of the keys that each query may see, judged by position alone. It is left out if every
// query sees every key.
Value VisibleKeys(Lowering& n, Value scores) {
  const int64_t left = n.Int("left_window_size", -1);
  const int64_t right = n.Int("right_window_size", -1);
  const int64_t ahead = n.Flag("is_causal") ? 0 : right;
  if (left < 0 && ahead < 0 && !n.has_input(6)) return {};

  const Value queries = n.SizeOf(scores, 2);
  const Value key = n.Iota(n.SizeOf(scores, 3));
  Value query = n.Unsqueeze(n.Iota(queries), {1});
  Value visible;
  const auto require = [&](std::string_view comparison, Value a, Value b) {
    const Value holds = n.Op(comparison, {a, b});
    visible = visible.is_left_out() ? holds : n.Op("And", {visible, holds});
  };
  if (n.has_input(4)) query = n.Add(query, n.SizeOf(n.Input(4), 2));
  if (n.has_input(6)) {
    const Value valid = n.Unsqueeze(n.Input(6), {1, 2, 3});
    if (!n.has_input(4)) query = n.Add(query, n.Sub(valid, queries));
    require("Less", key, valid);
  }
  if (left >= 0) require("LessEqual", n.Sub(query, key), n.Index(left));
  if (ahead >= 0) require("LessEqual", n.Sub(key, query), n.Index(ahead));
  return visible;
}

// The bias that all masks together add to the scores. It is left out if there is no mask.
Value ScoreBias(Lowering& n, Value scores) {
  const Value bias = n.has_input(3) ? MaskBias(n, scores) : Value();
  const Value visible = VisibleKeys(n, scores);
  if (visible.is_left_out()) return bias;
  return n.Select(visible, n.has_input(3) ? bias : n.Like(scores, 0), n.Like(scores, kMaskedScore));
}

std::optional<float> ScaleIfAny(Lowering& n) {
  return n.Has("scale") ? std::optional(n.Float("scale", 1)) : std::nullopt;
}

Lowered LowerAttention(Lowering& n) {
  TROUPE_ASSIGN_OR_RETURN(const Value query, WithHeads(n, 0, "q_num_heads"));
  TROUPE_ASSIGN_OR_RETURN(Value key, WithHeads(n, 1, "kv_num_heads"));
  TROUPE_ASSIGN_OR_RETURN(Value value, WithHeads(n, 2, "kv_num_heads"));
  if (n.has_input(4) || n.has_input(5)) {
    key = n.Concat({n.Input(4), key}, 2);
    value = n.Concat({n.Input(5), value}, 2);
  }

  const Value scores = ScaledScores(n, query, ForEachQueryHead(n, key, query), ScaleIfAny(n));
  const Value capped = SoftCapped(n, scores, n.Float("softcap", 0));
  const Value bias = ScoreBias(n, scores);
  const Value biased = bias.is_left_out() ? capped : n.Add(capped, bias);
  const DType dtype = n.DTypeOf(query);
  Value weights = n.Op("Softmax", {n.Cast(biased, n.Type("softmax_precision", dtype))});
  weights = n.Cast(weights, dtype);
  // A query that may see no key gives zeros, where Softmax would give NaN. A causal mask alone
  // always leaves one key, so it needs no such check.
  if (n.has_input(3) || n.has_input(6) || n.Int("left_window_size", -1) >= 0) {
    const Value blind = n.Op("IsInf", {n.Reduce("ReduceMax", bias, n.Ints({-1}))});
    weights = n.Select(blind, n.Like(weights, 0), weights);
  }
  Value y = n.Op("MatMul", {n.Cast(weights, n.DTypeOf(value)), ForEachQueryHead(n, value, query)});
  y = n.Cast(y, dtype);
  if (n.RankOf(n.Input(0)) == 3) y = JoinHeads(n, y);

  const Value stages[] = {scores, capped, biased, weights};
  const int64_t mode = n.Int("qk_matmul_output_mode", 0);
  if (mode < 0 || mode > 3)
    return Unsupported("qk_matmul_output_mode = ", mode, " is not supported");
  return std::vector<Value>{y, key, value, stages[mode]};
}

// Applies the graph in the attribute `name`, if the node has one.
absl::StatusOr<Value> Modified(Lowering& n, std::string_view name, Value x) {
  if (!n.Has(name)) return x;
  const Body& body = n.Subgraph(name);
  TROUPE_ASSIGN_OR_RETURN(const Closure closure, Closure::Of(n.scope(), {&body}));
  TROUPE_ASSIGN_OR_RETURN(const DatumList outputs,
                          closure.Lower(body, n.builder(), {Datum(x)}, closure.arguments()));
  TROUPE_ASSIGN_OR_RETURN(const ValueList tensors, TensorsOf(outputs));
  if (tensors.size() != 1) return Invalid(name, " must have one output, not ", tensors.size());
  return tensors[0];
}

Lowered LowerFlexAttention(Lowering& n) {
  const DType dtype = n.DTypeOf(n.Input(0));
  const DType precision = n.Type("softmax_precision", n.DTypeOf(n.AsFloat(n.Input(0))));
  const Value query = n.Cast(n.OfRank(n.Input(0), 4), precision);
  const Value key = ForEachQueryHead(n, n.Cast(n.Input(1), precision), query);
  const Value value = ForEachQueryHead(n, n.Cast(n.Input(2), precision), query);
  TROUPE_ASSIGN_OR_RETURN(const Value scores,
                          Modified(n, "score_mod", ScaledScores(n, query, key, ScaleIfAny(n))));
  TROUPE_ASSIGN_OR_RETURN(const Value weights, Modified(n, "prob_mod", n.Op("Softmax", {scores})));
  return n.Cast(n.Op("MatMul", {weights, value}), dtype);
}

Lowered LowerRotaryEmbedding(Lowering& n) {
  TROUPE_ASSIGN_OR_RETURN(const Value x, WithHeads(n, 0, "num_heads"));
  const int64_t stated = n.Int("rotary_embedding_dim", 0);
  if (stated < 0) return Invalid("rotary_embedding_dim is negative: ", stated);
  const auto table = [&](int index) {
    return n.has_input(3) ? n.Gather(n.Input(index), n.Input(3), 0) : n.Input(index);
  };
  const Value y = Rotated(n, x, table(1), table(2), stated > 0 ? n.Ints({stated}) : Value(),
                          n.Flag("interleaved"));
  return n.RankOf(n.Input(0)) == 3 ? JoinHeads(n, y) : y;
}

Lowered LowerTensorScatter(Lowering& n) {
  TROUPE_ASSIGN_OR_RETURN(const int rank, n.RankOfInput(0, 2));
  TROUPE_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(n.Int("axis", -2), rank));
  if (axis == 0) return Invalid("the axis cannot be that of the batch");
  const Value cache = n.Input(0);
  const Value update = n.Input(1);
  Value positions = n.AlongAxis(n.Iota(n.SizeOf(update, axis)), rank, axis);
  if (n.has_input(2)) positions = n.Add(positions, n.AlongAxis(n.Input(2), rank, 0));
  if (n.Choice("mode", {"linear", "circular"}) == "circular") {
    positions = n.Op("Mod", {positions, n.SizeOf(cache, axis)});
  }
  const Value indices = n.Op("Expand", {positions, n.ShapeOf(update)});
  return n.Op("ScatterElements", {cache, indices, update}, {{"axis", axis}});
}

constexpr Rule kAttentionRules[] = {
    {"Attention", LowerAttention},
    {"RotaryEmbedding", LowerRotaryEmbedding},
    {"TensorScatter", LowerTensorScatter},
    {"ai.onnx.preview.FlexAttention", LowerFlexAttention},
};

}  // namespace

absl::Span<const Rule> AttentionRules() { return kAttentionRules; }

}  // namespace troupe::onnx
