// The passes that spare an encoder the tokens that reach no output.
#include <algorithm>
#include <cstdint>
#include <vector>

#include "graph/ir/attribute_keys.h"
#include "graph/ops/layers/attention.h"
#include "test/executor/helpers.h"
#include "test/graph/passes/encoder.h"
#include "test/support/kernel_check.h"
#include "troupe/trace.h"

namespace troupe::test {
namespace {

Tensor RunOn(const Executor& executor, const std::vector<Tensor>& inputs) {
  return Must(executor.Run(Inputs(absl::MakeConstSpan(inputs))))[0];
}

Tensor CornerOf(const Tensor& tensor, int64_t row, int64_t length = INT64_MAX) {
  return Eval("Slice", {tensor, Ints({row, 0}), Ints({row + 1, length})});
}

TEST_CASE("Packed encoders give the interpreter's results for any mask") {
  uint64_t seed = 0;
  for (int masking = 0; masking < static_cast<int>(Masking::kCount); ++masking) {
    for (int pooling = 0; pooling < static_cast<int>(Pooling::kCount); ++pooling) {
      CAPTURE(masking, pooling);
      const Graph graph = MakeEncoder(Masking{masking}, Pooling{pooling}, ++seed);
      const GraphIr optimized = Optimized(graph);
      CHECK(CountOf(optimized, OpId::kAttention) == 2);
      CHECK(CountOf(optimized, OpId::kListTokens) ==
            (Pooling{pooling} == Pooling::kStates ? 0 : 1));
      // In a row that is wholly masked, adding -10,000 rounds each score to a thousandth.
      const double tolerance = Masking{masking} == Masking::kTenThousand ? 5e-3 : 1e-4;
      CheckKernels(graph, PaddedInputs(Random(seed).Pick({1, 3, 9, 21, 53}), seed), tolerance);
    }
  }
}

TEST_CASE("An encoder that a stage feeds is packed too, and its inputs must agree") {
  const Graph encoder = MakeEncoder(Masking::kAdded, Pooling::kMaskedSum);
  const auto pass_on = [](const Tensor& tensor) { return tensor; };
  const bool mask_comes_from_stage = GENERATE(true, false);
  GraphBuilder b;
  const Value ids = b.Stage("ids", pass_on, b.Input("ids", TensorType(DType::kInt64)));
  const Value mask = b.Input("mask", DType::kInt64, {"rows", Dim()});
  const Value passed = mask_comes_from_stage ? b.Stage("mask", pass_on, mask) : mask;
  b.Output("y", b.Call(encoder, {ids, passed}, "encoder"));
  Engine engine({.threads = 1});
  const Executor executor = Must(engine.Prepare(Must(b.Finish())));

  const std::vector<Tensor> inputs = PaddedInputs(9, 1);
  const Trace trace;
  CHECK_CLOSE(Must(executor.Run({inputs[0], inputs[1]}, {.trace = trace}))[0],
              Must(Interpret(encoder, inputs))[0], 1e-4);
  CHECK(std::ranges::count(trace.Totals(), "ListTokens", &Trace::NodeTotal::op) == 1);
  const absl::Status status = executor.Run({inputs[0], PaddedInputs(1, 1)[1]}).status();
  CHECK(status.message().find("'encoder/length'") != std::string::npos);
}

TEST_CASE("A packed encoder computes only the tokens that are seen or read") {
  Engine engine({.threads = 1});
  const Executor executor =
      Must(engine.Prepare(MakeEncoder(Masking::kSquare, Pooling::kFirstToken)));
  std::vector<Tensor> inputs = {Must(Tensor::Zeros(DType::kInt64, {3, 4})),
                                Make<int64_t>({3, 4}, {1, 1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0})};
  // An id outside the table fails a run only if its token is computed.
  std::string computed;
  for (int64_t& id : inputs[0].mutable_values<int64_t>()) {
    id = 1000;
    computed += executor.Run(Inputs(absl::MakeConstSpan(inputs))).ok() ? "." : "x";
    id = 0;
  }
  CHECK(computed == "xx..x..xxxxx");
}

TEST_CASE("A packed row has the bits that it has alone and without its padding") {
  Engine engine({.threads = 2});
  for (const Masking masking : {Masking::kAdded, Masking::kWithBias}) {
    const Executor executor = Must(engine.Prepare(MakeEncoder(masking, Pooling::kFirstToken)));
    const std::vector<Tensor> inputs = PaddedInputs(70, 5);
    const Tensor together = RunOn(executor, inputs);
    for (int64_t row = 0; row < inputs[0].dim(0); ++row) {
      CAPTURE(row);
      const int64_t length =
          row == 0 ? std::ranges::count(inputs[1].values<int64_t>().first(70), 1) : 70;
      const Tensor alone =
          RunOn(executor, {CornerOf(inputs[0], row, length), CornerOf(inputs[1], row, length)});
      CHECK(SameBits(alone, CornerOf(together, row)));
    }
  }
}

TEST_CASE("A packed encoder takes no rows, and refuses too many positions") {
  Engine engine({.threads = 1});
  const Executor executor = Must(engine.Prepare(MakeEncoder(Masking::kAdded, Pooling::kMaskedSum)));
  const Tensor none = Must(Tensor::Zeros(DType::kInt64, {0, 5}));
  CHECK(RunOn(executor, {none, none}).shape() == Shape{0, kEncoderWidth});
  const std::vector<Tensor> too_long = WholeInputs(97, 1);
  CHECK_ERROR(executor.Run({too_long[0], too_long[1]}), "97");
}

TEST_CASE("On request, the states of hidden tokens are zeros") {
  const Graph graph = MakeEncoder(Masking::kFilled, Pooling::kStates);
  const std::vector<Tensor> inputs = PaddedInputs(11, 2);
  Tensor expected = Must(Interpret(graph, inputs))[0];
  Engine engine({.threads = 1});
  CHECK_CLOSE(RunOn(Must(engine.Prepare(graph)), inputs), expected, 1e-4);
  for (int64_t token = 0; token < inputs[1].size(); ++token) {
    constexpr int64_t kRowThatHidesNothing = 4;
    if (inputs[1].data<int64_t>()[token] == 0 && token / 11 != kRowThatHidesNothing)
      std::fill_n(expected.mutable_data<float>() + token * kEncoderWidth, kEncoderWidth, 0.f);
  }
  CHECK_CLOSE(RunOn(Must(engine.Prepare(graph, {.skip_padding = true})), inputs), expected, 1e-4);
}

TEST_CASE("The padding of cross-attention's keys takes nothing from its queries") {
  Random random(1);
  GraphBuilder b;
  const auto heads_of = [&](const std::string& name, std::vector<int64_t> perm) {
    return b.Transpose(b.Input(name, DType::kFloat32, {2, 3, 2, 4}), std::move(perm));
  };
  const Value query = heads_of("query", {0, 2, 1, 3});
  const Value scores = b.MatMul(query, heads_of("key", {0, 2, 3, 1}));
  const Value weights = b.Softmax(b.Add(scores, b.Input("mask", DType::kFloat32, {2, 1, 1, 3})));
  b.Output("y", b.Transpose(b.MatMul(weights, heads_of("value", {0, 2, 1, 3})), {0, 2, 1, 3}));
  const Graph graph = Must(b.Finish());
  const std::vector<Tensor> inputs = {random.Floats({2, 3, 2, 4}), random.Floats({2, 3, 2, 4}),
                                      Make({2, 1, 1, 3}, {0, 0, 0, 0, -1e9, -1e9}),
                                      random.Floats({2, 3, 2, 4})};
  Engine engine;
  CHECK_CLOSE(RunOn(Must(engine.Prepare(graph, {.skip_padding = true})), inputs),
              Must(Interpret(graph, inputs))[0], 1e-4);
}

TEST_CASE("Padding is computed if anything reads it") {
  GraphBuilder b;
  const Value ids = b.Input("ids", DType::kInt64, {"batch", "length"});
  const Value mask = b.Input("mask", DType::kInt64, {"batch", "length"});
  const Value states = b.Call(MakeEncoder(Masking::kAdded, Pooling::kStates), {ids, mask})[0];
  int64_t regions = 0;
  SECTION("a mean without the mask") { b.Output("y", b.Mean(states, 1)); }
  SECTION("weights that come from the states") {
    const Value sums = b.Op("ReduceSum", {states, b.Ints({2})}, {{"keep_dims", true}});
    b.Output("y", b.Mean(b.Mul(states, sums), 1));
  }
  SECTION("weights that are not the mask") {
    const Value weights = b.Cast(b.Op("Unsqueeze", {ids, b.Ints({2})}), DType::kFloat32);
    b.Output("y", b.Mean(b.Mul(states, b.Relu(b.Sub(weights, b.Constant(20)))), 1));
    regions = 1;
  }
  SECTION("an empty piece of the states") {
    const Values pieces =
        b.Op("Split", {states, b.Ints({kEncoderWidth, 0})}, {{"axis", 2}, {"count", 2}});
    b.Output("y", b.Op("Gather", {pieces[0], b.Ints({0})}, {{"axis", 1}}));
    b.Output("z", pieces[1]);
  }
  SECTION("two picks") {
    b.Output("y", b.Op("Gather", {states, b.Ints({2, -1})}, {{"axis", 1}}));
    b.Output("z", b.Op("Slice", {states, b.Ints({1}), b.Ints({3}), b.Ints({-2})}));
    regions = 1;
  }
  const Graph graph = Must(b.Finish());
  CHECK(CountOf(Optimized(graph), OpId::kListTokens) == regions);
  CheckKernels(graph, PaddedInputs(9, 3), 1e-4);
}

TEST_CASE("A classifier's last layer has one query") {
  const GraphIr graph = Optimized(MakeEncoder(Masking::kWithBias, Pooling::kFirstToken));
  const auto is_attention = [](const Node& node) { return node.Is(OpId::kAttention); };
  const Node& last = *std::find_if(graph.nodes.rbegin(), graph.nodes.rend(), is_attention);
  CHECK((*graph.values[last.inputs[kAttentionQuery]].type.dims)[1].size() == 1);
  CHECK(last.input(kAttentionKeySpans) != kNoValue);
  CHECK(last.input(kAttentionQuerySpans) == kNoValue);
}

TEST_CASE("A pick moves ahead of the layers that only it reads") {
  for (int seed = 0; seed < 24; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    GraphBuilder b;
    const Value x = b.Input("x", DType::kFloat32, {2, seed % 2 == 0 ? Dim(9) : Dim("length"), 4});
    Value y = b.MatMul(x, b.Constant(random.Floats({4, 4})));
    const bool is_shared = random.OneIn(4);
    if (is_shared) b.Output("all", y);
    y = b.Mul(b.Op("LayerNorm", {b.Add(y, x)}), b.Constant(random.Floats({2, 1, 4})));
    y = b.MatMul(b.Softmax(y), b.Constant(random.Floats({4, 5})));
    const Value picks[] = {
        b.Op("Gather", {y, b.Constant(Tensor::Scalar<int64_t>(-1))}, {{"axis", -2}}),
        b.Op("Gather", {y, b.Ints({3, 0, 3})}, {{"axis", 1}}),
        b.Op("Slice", {y, b.Ints({1}), b.Ints({4}), b.Ints({1}), b.Ints({2})})};
    b.Output("y", picks[seed % 3]);
    const Graph graph = Must(b.Finish());
    const std::string ops = OpNames(Optimized(graph));
    CAPTURE(ops);
    CHECK(ops.starts_with(seed % 3 == 2 ? "Slice" : "Gather") != is_shared);
    CHECK(ops.rfind(seed % 3 == 2 ? "Slice" : "Gather") < ops.find("LayerNorm"));
    CheckKernels(graph, {random.Floats({2, 9, 4})}, 1e-5);
  }
}

Graph InBatches(const Graph& encoder) {
  GraphBuilder b;
  const Value ids = b.Input("ids", DType::kInt64, {"n", -1});
  const Value mask = b.Input("mask", DType::kInt64, {"n", -1});
  const Batching batching = {.max_rows = 16, .max_delay = absl::Minutes(30)};
  b.Output("y", b.Call(encoder, {ids, mask}, {.batching = batching})[0]);
  return Must(b.Finish());
}

// Returns how many runs of the encoder served the calls, each of which must get its own results.
int64_t CheckCalls(const Graph& encoder, const std::vector<std::vector<Tensor>>& calls) {
  Engine engine({.threads = 1});
  const Executor executor = Must(engine.Prepare(InBatches(encoder)));
  const Trace trace;
  std::vector<Ending> endings(calls.size());
  std::vector<Request> requests;
  {
    const Blocker blocker(engine);
    for (size_t i = 0; i < calls.size(); ++i) {
      requests.push_back(
          executor.Submit({calls[i][0], calls[i][1]}, {.trace = trace}, endings[i].callback()));
    }
  }
  for (size_t i = 0; i < calls.size(); ++i) {
    CAPTURE(i);
    requests[i].Wait();
    const absl::StatusOr<std::vector<Tensor>> expected = Interpret(encoder, calls[i]);
    REQUIRE(endings[i].result.ok() == expected.ok());
    if (expected.ok()) CHECK_CLOSE((*endings[i].result)[0], (*expected)[0], 1e-4);
  }
  int64_t firings = 0;
  for (const Trace::NodeTotal& node : trace.Totals())
    firings += node.op == "Attention" ? node.firings : 0;
  return firings / 2;
}

TEST_CASE("Batched calls of any lengths are joined, and never see the padding") {
  // The padded call has a row that hides all its keys, and so would attend to the padding too.
  const std::vector<std::vector<Tensor>> calls = {WholeInputs(40, 1), PaddedInputs(7, 2),
                                                  WholeInputs(1, 3), WholeInputs(13, 4)};
  for (const Masking masking : {Masking::kAdded, Masking::kSquare, Masking::kFilled,
                                Masking::kWithBias, Masking::kCausal, Masking::kLookedUp}) {
    for (const Pooling pooling : {Pooling::kFirstToken, Pooling::kMaskedSum, Pooling::kStates}) {
      CAPTURE(masking, pooling);
      const Graph encoder = MakeEncoder(masking, pooling);
      CHECK(CheckCalls(encoder, calls) == 1);
      const GraphIr batched = Optimized(InBatches(encoder));
      CHECK(CountOf(Optimized(attr::kBody.Of(batched.nodes.back())), OpId::kListTokens) == 1);
    }
  }
}

TEST_CASE("Batched calls are not padded if that could change their results") {
  const std::vector<std::vector<Tensor>> calls = {WholeInputs(5, 1), WholeInputs(6, 2),
                                                  WholeInputs(5, 3)};
  GraphBuilder b;
  const Value ids = b.Input("ids", DType::kInt64, {"batch", "length"});
  const Value mask = b.Input("mask", DType::kInt64, {"batch", "length"});
  const Value x = b.Call(MakeEncoder(Masking::kAdded, Pooling::kStates), {ids, mask})[0];
  const Value length = b.Op("Shape", {ids}, {{"start", 1}});
  const Value results[] = {
      b.Mean(x, 1),
      b.Softmax(x, 1),
      b.Op("Gather", {x, b.Ints({-1})}, {{"axis", 1}}),
      b.Op("Slice", {x, b.Ints({-1}), b.Ints({INT64_MIN}), b.Ints({1}), b.Ints({-1})}),
      b.Op("CumSum", {x, b.Ints({1})}, {{"reverse", true}}),
      b.Div(x, b.Cast(length, DType::kFloat32)),
      b.Op("Reshape", {x, b.Concat({b.Ints({0, kEncoderWidth}), length}, 0)},
           {{"copy_zeros", true}}),
  };
  b.Output("y", results[GENERATE(range(0, 7))]);
  CHECK(CheckCalls(Must(b.Finish()), calls) == 2);
}

TEST_CASE("A bad call fails alone in a batch of any lengths") {
  const Graph encoder = MakeEncoder(Masking::kAdded, Pooling::kFirstToken);
  CheckCalls(encoder, {WholeInputs(5, 1),
                       {WholeInputs(4, 1)[0], WholeInputs(6, 1)[1]},
                       WholeInputs(0, 1),
                       WholeInputs(97, 1),
                       WholeInputs(8, 1)});
}

}  // namespace
}  // namespace troupe::test
