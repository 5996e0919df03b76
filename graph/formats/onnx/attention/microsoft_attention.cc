// ONNX Runtime's attention operators, which its optimiser and its model builder write.
#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <vector>

#include "graph/base/dims.h"
#include "graph/formats/onnx/attention/heads.h"
#include "graph/formats/onnx/quantized/integer_products.h"
#include "graph/formats/onnx/rules/rules.h"

namespace troupe::onnx {
namespace {

// A sum in which either term may be left out.
Value SumOfGiven(Emitter& e, Value a, Value b) {
  if (a.is_left_out()) return b;
  return b.is_left_out() ? a : e.Add(a, b);
}

// Which keys the mask at input `index` keeps, to broadcast against the scores. A vector has each
// row's end, and then perhaps each row's start. Any other mask has a flag for each key.
absl::StatusOr<Value> KeptKeys(Lowering& n, int index, Value batch, Value keys) {
  TROUPE_ASSIGN_OR_RETURN(const int rank, n.RankOfInput(index, 1));
  if (rank > 3) return Unsupported("a mask of rank ", rank, " is not supported");
  const Value mask = n.Input(index);
  if (rank > 1) {
    return n.Unsqueeze(n.Op("Greater", {mask, n.Like(mask, 0)}),
                       rank == 2 ? IntList{1, 2} : IntList{1});
  }
  const Value key = n.Cast(n.Iota(keys), n.DTypeOf(mask));
  if (SurelySameDims(n.builder().TypeOf(mask).dims, n.builder().TypeOf(n.Iota(batch)).dims))
    return n.Op("Less", {key, n.Unsqueeze(mask, {1, 2, 3})})[0];
  const Value bounds = n.Reshape(mask, n.Concat({n.Ints({-1}), batch, n.Ints({1, 1, 1})}));
  const Value ends = n.Gather(bounds, n.Index(0), 0);
  // Missing starts become zeros. A third row stays, and so makes the Squeeze fail.
  const Value rest = n.Slice(bounds, 0, n.Ints({1}), n.Ints({INT64_MAX}));
  const Value starts =
      n.Squeeze(n.WithLength(rest, 0, n.Op("Max", {n.SizeOf(rest, 0), n.Ints({1})})), {0});
  return n.Op("And", {n.Op("GreaterEqual", {key, starts}), n.Op("Less", {key, ends})})[0];
}

// What Attention, QAttention and MultiHeadAttention add to their scores.
struct Masks {
  int mask_input;
  Value bias;  // It may be left out.
  // Sizes. They are not read from the scores, because a fused attention never stores those.
  Value batch;
  Value queries;
  Value past;
  Value keys;
};

// A masked key's score is only lowered, so a row that is wholly masked attends to every key.
absl::StatusOr<Value> BiasOfMasks(Lowering& n, const Masks& masks, DType dtype) {
  const float filter = n.Float("mask_filter_value", -10000);
  Value bias;
  if (n.has_input(masks.mask_input)) {
    TROUPE_ASSIGN_OR_RETURN(const Value kept,
                            KeptKeys(n, masks.mask_input, masks.batch, masks.keys));
    bias = n.Select(kept, n.Number(0, dtype), n.Number(filter, dtype));
  }
  if (n.Flag("unidirectional")) {
    // The last query sees every key, even if there are more keys than the sequence has tokens.
    const Value query = n.Unsqueeze(n.Iota(masks.queries), {1});
    const Value is_last = n.Op("Equal", {query, n.Sub(masks.queries, n.Index(1))});
    const Value last_seen = n.Select(is_last, masks.keys, n.Add(query, masks.past));
    bias = n.Select(n.Op("LessEqual", {n.Iota(masks.keys), last_seen}),
                    bias.is_left_out() ? n.Number(0, dtype) : bias,
                    n.Number(std::numeric_limits<float>::lowest(), dtype));
  }
  return SumOfGiven(n, bias, masks.bias);
}

struct Attended {
  Value output;  // [batch, sequence, heads * size]
  Value scores;  // Before the softmax.
};

absl::StatusOr<Attended> Attend(Lowering& n, const Heads& heads, const Masks& masks) {
  TROUPE_ASSIGN_OR_RETURN(const Value bias, BiasOfMasks(n, masks, n.DTypeOf(heads.query)));
  const Value scores =
      SumOfGiven(n, ScaledScores(n, heads.query, heads.key, ScaleUnlessZero(n)), bias);
  return Attended{JoinHeads(n, n.Op("MatMul", {n.Op("Softmax", {scores}), heads.value})), scores};
}

// Where the columns of the queries, the keys and the values begin in the weights, and where the
// last end.
absl::StatusOr<std::array<Value, 4>> ProjectionBounds(Lowering& n) {
  const IntList stated = n.List("qkv_hidden_sizes");
  if (!stated.empty() && stated.size() != 3)
    return Invalid("qkv_hidden_sizes ", stated, " must have 3 entries");
  const Value columns = n.SizeOf(n.Input(1), 1);
  const Value third = n.Div(columns, n.Index(3));
  const Value queries = stated.empty() ? third : n.Ints({stated[0]});
  const Value keys = stated.empty() ? third : n.Ints({stated[1]});
  return std::array{n.Ints({0}), queries, n.Add(queries, keys), columns};
}

// Attention and QAttention project their own input. The weights are cut into three, so that each
// product is laid out as the fused attention reads it.
Lowered LowerProjectedAttention(Lowering& n) {
  const bool is_quantized = n.op() == "com.microsoft.QAttention";
  TROUPE_RETURN_IF_ERROR(RefuseFlag(n, "do_rotary"));
  TROUPE_RETURN_IF_ERROR(RefuseFlag(n, "past_present_share_buffer"));
  n.Ignore("rotary_embedding_dim");
  TROUPE_ASSIGN_OR_RETURN(const int64_t count, HeadCount(n, "num_heads"));
  TROUPE_ASSIGN_OR_RETURN(const auto bounds, ProjectionBounds(n));
  const Value x = n.RankOf(n.Input(0)) == 3 ? n.Input(0) : n.OfRank(n.Input(0), 3);
  const auto project = [&](int part) {
    const auto columns = [&](Value all) {
      return all.is_left_out() ? all : n.Slice(all, -1, bounds[part], bounds[part + 1]);
    };
    const auto of_each_column = [&](Value values) {
      return values.is_left_out() ? values : columns(n.Op("Expand", {values, bounds[3]}));
    };
    const Value weights = columns(n.Input(1));
    const Value bias = columns(n.OptionalInput(2));
    const Value y =
        is_quantized
            ? ScaledProduct(n, {x, weights, n.OptionalInput(6), of_each_column(n.OptionalInput(7))},
                            n.Input(3), of_each_column(n.Input(4)), bias)
            : SumOfGiven(n, n.Op("MatMul", {x, weights}), bias);
    return SplitHeads(n, y, n.Ints({count}));
  };
  Heads heads = {project(0), project(1), project(2)};
  const Value past = n.OptionalInput(is_quantized ? 8 : 4);
  Masks masks = {.mask_input = is_quantized ? 5 : 3,
                 .bias = is_quantized ? Value() : n.OptionalInput(5),
                 .batch = n.SizeOf(x, 0),
                 .queries = n.SizeOf(x, 1),
                 .past = past.is_left_out() ? n.Ints({0}) : n.SizeOf(past, 3)};
  masks.keys = n.Add(masks.queries, masks.past);
  if (!past.is_left_out()) {
    heads.key = n.Concat({n.Gather(past, n.Index(0), 0), heads.key}, 2);
    heads.value = n.Concat({n.Gather(past, n.Index(1), 0), heads.value}, 2);
  }
  TROUPE_ASSIGN_OR_RETURN(const Attended attended, Attend(n, heads, masks));
  if (!n.wants_output(1)) return attended.output;
  const Value present = n.Concat({n.Unsqueeze(heads.key, {0}), n.Unsqueeze(heads.value, {0})});
  return std::vector<Value>{attended.output, present};
}

// Keys and values of rank 4 are a finished cache, and get no bias.
Lowered LowerMultiHeadAttention(Lowering& n) {
  TROUPE_ASSIGN_OR_RETURN(const int64_t count, HeadCount(n, "num_heads"));
  if (!n.has_input(1) || !n.has_input(2))
    return Unsupported("packed queries, keys and values are not supported");
  TROUPE_ASSIGN_OR_RETURN(const int key_rank, n.RankOfInput(1, 3));
  const Value width = n.SizeOf(n.Input(0), 2);
  const Value bounds[] = {n.Ints({0}), width, n.Add(width, width), n.Ints({INT64_MAX})};
  const auto is_cache = [&](int index) { return index > 0 && key_rank != 3; };
  const Value bias = n.OptionalInput(3);
  Value operands[3];
  for (const int i : {0, 1, 2}) {
    operands[i] = n.Input(i);
    if (bias.is_left_out() || is_cache(i)) continue;
    operands[i] = n.Add(operands[i], n.Slice(bias, 0, bounds[i], bounds[i + 1]));
  }
  const auto split = [&](int i) {
    return is_cache(i) ? n.OfRank(operands[i], 4) : SplitHeads(n, operands[i], n.Ints({count}));
  };
  Heads heads = {split(0), split(1), split(2)};
  // Reading the shape of an input would stop the product before it from absorbing the bias.
  Masks masks = {.mask_input = 4,
                 .bias = n.OptionalInput(5),
                 .batch = n.SizeOf(operands[0], 0),
                 .queries = n.SizeOf(operands[0], 1),
                 .past = n.Ints({0})};
  if (n.has_input(6) || n.has_input(7)) {
    masks.past = n.SizeOf(n.Input(6), 2);
    heads.key = n.Concat({n.Input(6), heads.key}, 2);
    heads.value = n.Concat({n.Input(7), heads.value}, 2);
  }
  masks.keys = n.Add(n.SizeOf(operands[1], -2), masks.past);
  TROUPE_ASSIGN_OR_RETURN(const Attended attended, Attend(n, heads, masks));
  return std::vector<Value>{attended.output, heads.key, heads.value, attended.scores};
}

// The inputs are x, the positions and the two tables. A single position is that of the first token.
Lowered LowerMicrosoftRotaryEmbedding(Lowering& n) {
  TROUPE_RETURN_IF_ERROR(RefuseFlag(n, "is_packed_batching"));
  n.Ignore("scale");  // ONNX Runtime does not apply it.
  const int64_t stated = n.Int("rotary_embedding_dim", 0);
  if (stated < 0) return Invalid("rotary_embedding_dim is negative: ", stated);
  const bool is_joined = n.RankOf(n.Input(0)) == 3;
  Value x;
  if (is_joined && stated == 0 && n.Int("num_heads", 0) == 0) {
    const Value size = n.Scale(n.SizeOf(n.Input(2), 1), 2);
    x = SplitHeads(n, n.Input(0), n.Div(n.SizeOf(n.Input(0), 2), size));
  } else {
    TROUPE_ASSIGN_OR_RETURN(x, WithHeads(n, 0, "num_heads"));
  }
  TROUPE_ASSIGN_OR_RETURN(const int position_rank, n.RankOfInput(1));
  Value positions = n.Input(1);
  if (position_rank < 2) {
    positions = n.Unsqueeze(n.Add(n.Iota(n.SizeOf(n.Input(0), -2)), n.AsSize(positions)), {0});
  }
  const Value y =
      Rotated(n, x, n.Gather(n.Input(2), positions, 0), n.Gather(n.Input(3), positions, 0),
              stated > 0 ? n.Ints({stated}) : Value(), n.Flag("interleaved"));
  return is_joined ? JoinHeads(n, y) : y;
}

constexpr Rule kMicrosoftAttentionRules[] = {
    {"com.microsoft.Attention", LowerProjectedAttention},
    {"com.microsoft.MultiHeadAttention", LowerMultiHeadAttention},
    {"com.microsoft.QAttention", LowerProjectedAttention},
    {"com.microsoft.RotaryEmbedding", LowerMicrosoftRotaryEmbedding},
};

}  // namespace

absl::Span<const Rule> MicrosoftAttentionRules() { return kMicrosoftAttentionRules; }

}  // namespace troupe::onnx
