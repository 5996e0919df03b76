// The layers of language models that carry a state of fixed size in place of a cache.
#include <cstdint>
#include <optional>
#include <string>

#include "graph/formats/lowering/steps.h"
#include "graph/formats/onnx/attention/heads.h"
#include "graph/formats/onnx/lowering/scope.h"
#include "graph/formats/onnx/rules/rules.h"

namespace troupe::onnx {
namespace {

// One more sample of padding keeps the convolution valid for an empty input, and is cut off again.
Lowered LowerCausalConv(Lowering& n) {
  const Value x = n.OfRank(n.Input(0), 3);
  const Value weights = n.OfRank(n.Input(1), 3);
  const std::optional<int64_t> channels = n.KnownDim(weights, 0);
  if (!channels) return Unsupported("the number of channels must be known before the run");
  const int64_t dilation = n.Int("dilation", 1);
  const Value history = n.Mul(n.Sub(n.SizeOf(weights, 2), n.Index(1)), n.Index(dilation));
  const Value state_shape = n.Concat({n.ShapeOf(x, 0, 2), history});
  const Value past = n.has_input(3) ? n.Reshape(n.Input(3), state_shape)
                                    : n.Op("Expand", {n.Like(x, 0), state_shape})[0];
  const Value samples = n.Concat({past, x}, 2);
  const Value length = n.SizeOf(x, 2);
  const bool may_be_empty = n.KnownDim(x, 2).value_or(0) == 0;
  Value y =
      n.Op("Conv", {n.ChannelsLast(samples, 3), n.ChannelsLast(weights, 3), n.OptionalInput(2)},
           {{"groups", *channels}, {"dilations", {dilation}}, {"pads", {0, may_be_empty ? 1 : 0}}});
  if (n.Choice("activation", {"none", "silu", "swish"}) != "none") y = n.Op("Swish", {y});
  if (may_be_empty) y = n.Slice(y, 1, n.Ints({0}), length);
  return ValueList{n.ChannelsFirst(y, 3), n.Slice(samples, 2, length, n.Ints({INT64_MAX}))};
}

// Input `index`, from [batch, steps, heads * size] to float32 [steps, batch, heads, 1, size].
Value HeadsByStep(Lowering& n, int index, Value heads) {
  const Value x = n.Cast(n.OfRank(n.Input(index), 3), DType::kFloat32);
  return n.Unsqueeze(n.Transpose(SplitHeads(n, x, heads), {2, 0, 1, 3}), {3});
}

// The state is [batch, heads, key size, value size], and each of its heads has a row of keys and of
// values, and some rows of queries.
ValueList LinearAttentionStep(Emitter& e, const StepOperands& in, bool gives_states) {
  const Value query = in.sequences[0];
  const Value key = in.sequences[1];
  const Value decay = in.sequences[3];
  const Value beta = in.sequences[4];
  Value state = decay.is_left_out() ? in.states[0] : e.Mul(in.states[0], decay);
  Value update = in.sequences[2];
  if (!beta.is_left_out()) update = e.Mul(beta, e.Sub(update, e.Op("MatMul", {key, state})));
  state = e.Add(state, e.Mul(e.Transpose(key, {0, 1, 3, 2}), update));
  ValueList results = {state, e.Op("MatMul", {query, state})};
  if (gives_states) results.push_back(state);
  return results;
}

absl::Status CheckUpdateRule(Lowering& n) {
  const std::string rule = n.Choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  if (n.has_input(4) == rule.starts_with("gated") && n.has_input(5) == rule.ends_with("delta"))
    return absl::OkStatus();
  return Invalid("the inputs decay and beta do not suit the update_rule '", rule, "'");
}

Lowered LowerLinearAttention(Lowering& n) {
  n.Ignore("chunk_size");
  TROUPE_RETURN_IF_ERROR(CheckUpdateRule(n));
  TROUPE_ASSIGN_OR_RETURN(const int64_t query_heads, HeadCount(n, "q_num_heads"));
  TROUPE_ASSIGN_OR_RETURN(const int64_t key_heads, HeadCount(n, "kv_num_heads"));
  const int64_t stated = n.Int("v_num_heads", 0);
  const int64_t state_heads = stated == 0 ? key_heads : stated;
  if (query_heads % key_heads != 0 || state_heads < 1 || state_heads % key_heads != 0 ||
      (stated != 0 && query_heads != key_heads)) {
    return Invalid(query_heads, " heads of queries, ", key_heads, " of keys and ", state_heads,
                   " of values do not make groups");
  }
  const Value heads = n.Ints({state_heads});
  const auto for_each_state = [&](Value x) {
    if (state_heads == key_heads) return x;
    return n.Gather(x, n.Div(n.Iota(heads), n.Index(state_heads / key_heads)), 2);
  };
  const Value key = for_each_state(HeadsByStep(n, 1, n.Ints({key_heads})));
  const Value value = HeadsByStep(n, 2, heads);
  const Value key_size = n.SizeOf(key, 4);
  const Value group = n.Ints({query_heads / key_heads});
  Value query = for_each_state(HeadsByStep(n, 0, n.Ints({key_heads})));
  query = n.Reshape(query, n.Concat({n.ShapeOf(query, 0, 3), group, key_size}));
  const float scale = n.Float("scale", 0);
  query = scale != 0 ? n.Scale(query, scale)
                     : n.Mul(query, n.Op("Rsqrt", {n.Cast(key_size, DType::kFloat32)}));
  Value decay;
  if (n.has_input(4)) decay = n.Op("Exp", {n.Transpose(HeadsByStep(n, 4, heads), {0, 1, 2, 4, 3})});
  const Value beta = n.has_input(5) ? HeadsByStep(n, 5, n.SizeOf(n.Input(5), 2)) : Value();

  const Value state_shape = n.Concat({n.ShapeOf(key, 1, 3), key_size, n.SizeOf(value, 4)});
  const Value past = n.has_input(3) ? n.Reshape(n.Cast(n.Input(3), DType::kFloat32), state_shape)
                                    : n.Op("Expand", {n.Like(key, 0), state_shape})[0];
  TROUPE_ASSIGN_OR_RETURN(
      const ValueList results,
      EmitSteps(n, GraphBuilder(n.scope().options()), {{past}, {query, key, value, decay, beta}},
                [&](Emitter& e, const StepOperands& in) {
                  return LinearAttentionStep(e, in, n.wants_output(2));
                }));

  const Value width = n.Mul(n.Mul(heads, group), n.SizeOf(value, 4));
  const Value y = n.Reshape(results[1], n.Concat({n.ShapeOf(key, 0, 2), width}));
  const DType state_dtype = n.DTypeOf(n.Input(n.has_input(3) ? 3 : 0));
  ValueList outputs = {n.Cast(n.Transpose(y, {1, 0, 2}), n.DTypeOf(n.Input(0))),
                       n.Cast(n.Reshape(results[0], state_shape), state_dtype)};
  if (n.wants_output(2)) {
    const Value states = n.Reshape(results[2], n.Concat({n.SizeOf(key, 0), state_shape}));
    outputs.push_back(n.Cast(n.MoveAxis(states, 5, 0, 1), state_dtype));
  }
  return outputs;
}

constexpr Rule kLinearAttentionRules[] = {
    {"CausalConvWithState", LowerCausalConv},
    {"LinearAttention", LowerLinearAttention},
};

}  // namespace

absl::Span<const Rule> LinearAttentionRules() { return kLinearAttentionRules; }

}  // namespace troupe::onnx
