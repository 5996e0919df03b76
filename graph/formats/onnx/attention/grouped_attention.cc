// ONNX Runtime's GroupQueryAttention. Its cache has a capacity, of which each row of the batch uses
// its own length.
#include <cstdint>
#include <vector>

#include "graph/formats/onnx/attention/heads.h"
#include "graph/formats/onnx/rules/rules.h"

namespace troupe::onnx {
namespace {

class GroupedAttention {
 public:
  GroupedAttention(Lowering& n, int64_t query_heads, int64_t cache_heads)
      : n_(n),
        query_heads_(query_heads),
        cache_heads_(cache_heads),
        is_plain_(n.has_input(kPastKey) && n.KnownDim(n.Input(kPastKey), 2) == 0 &&
                  !n.has_input(kBias) && !HasSink()),
        tokens_(n.SizeOf(n.Input(0), 1)),
        capacity_(n.AsSize(n.Input(kTotalLength))) {
    // A first prompt may be padded on the right, so its rows all start at 0 whatever their lengths.
    is_prompt_ = n.Op("Equal", {tokens_, capacity_});
    const Value last = n.Reshape(n.Cast(n.Input(kLastPositions), DType::kInt64), n.Ints({-1, 1}));
    lengths_ = n.Add(last, n.Index(1));
    if (is_plain_) {
      starts_ = n.Unsqueeze(n.Ints({0}), {0});
    } else {
      if (n.has_input(kPastKey))
        capacity_ = n.Op("Max", {capacity_, n.SizeOf(n.Input(kPastKey), 2)});
      starts_ = CheckedStarts(n.Select(is_prompt_, n.Index(0), n.Sub(lengths_, tokens_)));
    }
    positions_ = n.Add(starts_, n.Iota(tokens_));
  }

  Lowered Lower() {
    Heads heads = NewHeads();
    Rotate(heads);
    if (is_plain_) return LowerPlain(heads);
    heads.key = Cached(kPastKey, heads.key);
    heads.value = Cached(kPastValue, heads.value);

    // The query heads that share a cache head get an axis of their own, so the cache is broadcast
    // and not copied.
    const Value scores =
        ScaledScores(n_, Grouped(heads.query), n_.Unsqueeze(heads.key, {2}), ScaleUnlessZero(n_));
    const Value capped = SoftCapped(n_, scores, n_.Float("softcap", 0));
    const Value weights = Weights(n_.Add(capped, Bias(n_.DTypeOf(scores))));
    const Value y = n_.Op("MatMul", {weights, n_.Unsqueeze(heads.value, {2})});
    const Value width = n_.Mul(n_.SizeOf(heads.value, 3), n_.Index(query_heads_));
    const Value shape = n_.Concat({n_.ShapeOf(n_.Input(0), 0, 2), width});
    return std::vector<Value>{n_.Reshape(n_.Transpose(y, {0, 3, 1, 2, 4}), shape), heads.key,
                              heads.value};
  }

 private:
  enum Input : uint8_t {
    kPastKey = 3,
    kPastValue,
    kLastPositions,
    kTotalLength,
    kCos,
    kSin,
    kPositions,
    kBias,
    kSink
  };

  // With a past that is known to be empty, this is ordinary attention, which the passes fuse. The
  // mask has the stated total length, so a run fails unless that is the number of tokens.
  Lowered LowerPlain(const Heads& heads) {
    n_.OptionalInput(kPastValue);  // This marks it as read.
    const Value scores = ScaledScores(n_, heads.query, Repeated(heads.key), ScaleUnlessZero(n_));
    const Value capped = SoftCapped(n_, scores, n_.Float("softcap", 0));
    const Value masked = n_.Add(capped, n_.Squeeze(Bias(n_.DTypeOf(scores)), {1}));
    const Value y = n_.Op("MatMul", {n_.Op("Softmax", {masked}), Repeated(heads.value)});
    return std::vector<Value>{JoinHeads(n_, y), heads.key, heads.value};
  }

  // Gives each head of the queries a copy of its head of the cache.
  Value Repeated(Value x) {
    if (query_heads_ == cache_heads_) return x;
    const Value copies =
        n_.Op("Expand", {n_.Unsqueeze(x, {2}), n_.Ints({query_heads_ / cache_heads_, 1, 1})});
    return n_.Reshape(copies,
                      n_.Concat({n_.SizeOf(x, 0), n_.Ints({query_heads_}), n_.ShapeOf(x, 2, 4)}));
  }

  // The same numbers, but a run fails with an index out of range unless the new tokens fit in the
  // cache.
  Value CheckedStarts(Value starts) {
    const Value count = n_.Add(n_.Sub(capacity_, tokens_), n_.Index(1));
    return n_.Gather(n_.Iota(count), n_.Select(n_.Op("Less", {starts, n_.Index(0)}), count, starts),
                     0);
  }

  // Without keys, the first input has the heads of all three.
  Heads NewHeads() {
    const auto split = [&](int index, int64_t heads) {
      return SplitHeads(n_, n_.Input(index), n_.Ints({heads}));
    };
    if (n_.has_input(1))
      return {split(0, query_heads_), split(1, cache_heads_), split(2, cache_heads_)};
    const Values parts = n_.Op("Split",
                               {split(0, query_heads_ + 2 * cache_heads_),
                                n_.Ints({query_heads_, cache_heads_, cache_heads_})},
                               {{"axis", 1}});
    return {parts[0], parts[1], parts[2]};
  }

  void Rotate(Heads& heads) {
    const bool interleaved = n_.Flag("rotary_interleaved");
    const Value stated = n_.OptionalInput(kPositions);
    if (!n_.Flag("do_rotary")) {
      for (const int unused : {kCos, kSin}) n_.OptionalInput(unused);
      return;
    }
    Value positions = positions_;
    if (!stated.is_left_out()) {
      // Of a first prompt's stated positions, ONNX Runtime reads only the first.
      const Value first = n_.Gather(n_.Regroup(stated, {-1}), n_.Index(0), 0);
      positions = n_.Select(is_prompt_, n_.Add(positions_, first), stated);
    }
    const Value cos = n_.Gather(n_.Input(kCos), positions, 0);
    const Value sin = n_.Gather(n_.Input(kSin), positions, 0);
    const Value width = n_.Scale(n_.SizeOf(n_.Input(kCos), 1), 2);
    for (Value* x : {&heads.query, &heads.key}) *x = Rotated(n_, *x, cos, sin, width, interleaved);
  }

  // Each row's used part of the past, then its new tokens, then zeros. The unused part of the past
  // may hold anything, even NaN, so it is not carried over.
  Value Cached(int past, Value fresh) {
    const Value with_zeros = n_.WithLength(fresh, 2, n_.Add(tokens_, n_.Index(1)));
    const Value source =
        n_.has_input(past) ? n_.Concat({with_zeros, n_.Input(past)}, 2) : with_zeros;
    const Value place = n_.Iota(capacity_);
    const Value indices =
        n_.Select(n_.Op("Less", {place, starts_}), n_.Add(place, n_.Add(tokens_, n_.Index(1))),
                  n_.Op("Min", {n_.Sub(place, starts_), tokens_}));
    return n_.Op("Gather", {source, indices}, {{"axis", 2}, {"batch_dims", 1}});
  }

  // From [a, query heads or 1, b, c] to [a, cache heads or 1, group or 1, b, c].
  Value Grouped(Value x) {
    const Value heads = n_.SizeOf(x, 1);
    const Value outer = n_.Op("Min", {heads, n_.Ints({cache_heads_})});
    return n_.Reshape(
        x, n_.Concat({n_.SizeOf(x, 0), outer, n_.Div(heads, outer), n_.ShapeOf(x, 2, 4)}));
  }

  // A window includes the token itself.
  Value Bias(DType dtype) {
    const Value key = n_.Iota(capacity_);
    const Value end = n_.Unsqueeze(lengths_, {1, 2, 3});
    const Value past_query = n_.Add(n_.Unsqueeze(positions_, {1, 2, 4}), n_.Index(1));
    const Value limit = n_.Flag("causal", true) ? n_.Op("Min", {past_query, end})[0] : end;
    Value visible = n_.Op("Less", {key, limit});
    if (const int64_t window = n_.Int("local_window_size", -1); window > 0) {
      visible = n_.Op("And", {visible, n_.Op("LessEqual", {n_.Sub(limit, key), n_.Index(window)})});
    }
    const Value bias = n_.has_input(kBias) ? Grouped(n_.WithLength(n_.Input(kBias), 3, capacity_))
                                           : n_.Number(0, dtype);
    return n_.Select(visible, bias, n_.Number(kMaskedScore, dtype));
  }

  // A sink is one more score, which takes its share of the weight and has no value.
  bool HasSink() { return n_.Int("smooth_softmax", -1) == 1 || n_.has_input(kSink); }

  Value Weights(Value scores) {
    if (!HasSink()) return n_.Op("Softmax", {scores});
    const Value sink = n_.has_input(kSink) ? n_.Regroup(n_.Input(kSink), {cache_heads_, -1, 1, 1})
                                           : n_.Like(scores, 0);
    const Value column =
        n_.Op("Expand", {sink, n_.Concat({n_.ShapeOf(scores, 0, 4), n_.Ints({1})})});
    return n_.Slice(n_.Op("Softmax", {n_.Concat({scores, column}, 4)}), 4, n_.Ints({0}),
                    n_.Ints({-1}));
  }

  Lowering& n_;
  int64_t query_heads_;
  int64_t cache_heads_;
  bool is_plain_;
  Value tokens_;  // A size, like the next.
  Value capacity_;
  Value is_prompt_;
  Value lengths_;    // [batch, 1], with the new tokens.
  Value starts_;     // [batch, 1]: where the new tokens go.
  Value positions_;  // [batch, tokens]
};

Lowered LowerGroupQueryAttention(Lowering& n) {
  TROUPE_ASSIGN_OR_RETURN(const int64_t query_heads, HeadCount(n, "num_heads"));
  TROUPE_ASSIGN_OR_RETURN(const int64_t cache_heads, HeadCount(n, "kv_num_heads"));
  if (query_heads % cache_heads != 0) {
    return Invalid("num_heads ", query_heads, " is not a multiple of kv_num_heads ", cache_heads);
  }
  for (const char* name : {"qk_output", "sliding_window_cache", "kv_cache_bit_width"})
    TROUPE_RETURN_IF_ERROR(RefuseFlag(n, name));
  for (const char* name : {"k_quant_type", "v_quant_type"}) n.Choice(name, {"NONE"});
  return GroupedAttention(n, query_heads, cache_heads).Lower();
}

constexpr Rule kGroupedAttentionRules[] = {
    {"com.microsoft.GroupQueryAttention", LowerGroupQueryAttention},
};

}  // namespace

absl::Span<const Rule> GroupedAttentionRules() { return kGroupedAttentionRules; }

}  // namespace troupe::onnx
