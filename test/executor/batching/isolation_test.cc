// A batched call's results do not depend on the other calls in its batch.
#include <algorithm>
#include <atomic>
#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "test/executor/engines.h"
#include "test/support/ops.h"
#include "troupe/load.h"

namespace troupe::test {
namespace {

using CallInputs = std::vector<Tensor>;

Graph CallingInBatches(const Graph& model, const Batching& batching) {
  GraphBuilder b;
  std::vector<Value> inputs;
  for (const Port& port : model.inputs()) inputs.push_back(b.Input(port.name, port.type));
  const Values outputs = b.Call(model, inputs, {"model", batching});
  for (size_t i = 0; i < outputs.size(); ++i) b.Output(Cat(i), outputs[i]);
  return Must(b.Finish());
}

const GraphIr& BodyIn(const GraphIr& caller) {
  const auto batch = std::ranges::find(caller.nodes, OpId::kBatch, &Node::op_id);
  return GraphAccess::Ir(attr::kBody.Of(*batch));
}

// The operators that run for each call, without those that only compute shapes.
std::string OpsPerCall(const Graph& model) {
  const GraphIr caller = Optimized(CallingInBatches(model, {}));
  std::string names;
  for (const Node& region : BodyIn(caller).nodes) {
    if (!region.Is(OpId::kForEachCall)) continue;
    for (const Node& node : GraphAccess::Ir(attr::kBody.Of(region)).nodes) {
      if (!node.Is(OpId::kShape)) names += Cat(names.empty() ? "" : " ", node.op_name());
    }
  }
  return names;
}

// Submits the calls as one batch, and holds each to an unbatched run. Returns how many times the
// model ran for them, which is more than once if they fell back to running alone.
int CheckAsIfAlone(const Graph& model, const std::vector<CallInputs>& calls, double tolerance,
                   Batching batching = {}) {
  std::atomic<int> runs = 0;
  GraphBuilder b;
  std::vector<Value> inputs;
  for (const Port& port : model.inputs()) inputs.push_back(b.Input(port.name, port.type));
  b.Stage("count", [&] { ++runs; });
  const Values outputs = b.Call(model, inputs);
  for (size_t i = 0; i < outputs.size(); ++i) b.Output(Cat(i), outputs[i]);
  batching.max_rows = 0;
  for (const CallInputs& call : calls) batching.max_rows += call[0].dim(0);
  batching.max_delay = absl::Minutes(30);

  std::deque<Ending> endings(calls.size());
  std::deque<Ending> lone_endings(calls.size());
  SeededEngine engine(1);
  const Executor batched = Must(engine->Prepare(CallingInBatches(Must(b.Finish()), batching)));
  const Executor plain = Must(engine->Prepare(model));
  for (size_t i = 0; i < calls.size(); ++i) {
    batched.Submit(Inputs(absl::MakeConstSpan(calls[i])), endings[i].callback());
    plain.Submit(Inputs(absl::MakeConstSpan(calls[i])), lone_endings[i].callback());
  }
  engine.RunUntilIdle();
  for (size_t i = 0; i < calls.size(); ++i) {
    REQUIRE_OK(endings[i].result);
    REQUIRE_OK(lone_endings[i].result);
    for (size_t k = 0; k < outputs.size(); ++k)
      CHECK_CLOSE((*endings[i].result)[k], (*lone_endings[i].result)[k], tolerance);
  }
  return runs;
}

Graph ModelOf(Dims dims, const std::function<Value(GraphBuilder&, Value)>& build) {
  GraphBuilder b;
  b.Output("y", build(b, b.Input("x", DType::kFloat32, std::move(dims))));
  return Must(b.Finish());
}

// Three calls of 1, 2 and 1 rows, of which the second has far larger values.
std::vector<CallInputs> UnequalCalls(const Shape& row_shape) {
  std::vector<CallInputs> calls;
  for (const int rows : {1, 2, 1}) {
    Shape shape = row_shape;
    shape.insert(shape.begin(), rows);
    const double range = rows == 2 ? 1000 : 1;
    calls.push_back({Random(calls.size()).Floats(shape, -range, range)});
  }
  return calls;
}

// As ONNX Runtime's dynamic quantisation writes a layer.
Value DynamicallyQuantized(GraphBuilder& b, std::string_view op, Value x, const Shape& weights) {
  const Values rounded = b.Op("DynamicQuantize", {x});
  const Value w = b.Constant(Random(5).Values(DType::kInt8, weights, -100, 100));
  const Value sums = b.Cast(b.Op(op, {rounded[0], w, rounded[2]}), DType::kFloat32);
  return b.Mul(sums, b.Mul(rounded[1], b.Constant(0.01f)));
}

TEST_CASE("a dynamically quantised layer finds each call's own range, and stays batched") {
  const bool is_conv = GENERATE(false, true);
  const Graph model = ModelOf({"n", "length", 16}, [&](GraphBuilder& b, Value x) {
    return is_conv ? DynamicallyQuantized(b, "IntegerConv", x, {8, 3, 16})
                   : DynamicallyQuantized(b, "IntegerMatMul", x, {16, 8});
  });
  CHECK(CheckAsIfAlone(model, UnequalCalls({5, 16}), 1e-5) == 1);
  CHECK(OpsPerCall(model) == "DynamicQuantize Expand Expand");
  const GraphIr body = Optimized(GraphAccess::Wrap(BodyIn(Optimized(CallingInBatches(model, {})))));
  CHECK(OpNames(body) ==
        (is_conv ? "ForEachCall QuantizedFusedConv" : "ForEachCall QuantizedFusedMatMul"));

  // Padding would have widened every range to 5000.
  CHECK(CheckAsIfAlone(model, UnequalCalls({5, 16}), 1e-5,
                       {.buckets = {8}, .pad_values = {5000}}) == 1);
}

TEST_CASE("only the nodes that mix rows run for each call") {
  const auto check = [](std::string_view per_call,
                        const std::function<Value(GraphBuilder&, Value)>& build) {
    const Graph model = ModelOf({"n", "length", 4}, build);
    CHECK(OpsPerCall(model) == per_call);
    CHECK(CheckAsIfAlone(model, UnequalCalls({4, 4}), 1e-4) == 1);
  };
  const auto dense = [](GraphBuilder& b, Value x) {
    return b.MatMul(x, b.Constant(Random(1).Floats({4, 4})));
  };
  const auto size = [](GraphBuilder& b, Value x, int axis) -> Value {
    return b.Op("Shape", {x}, {{"start", axis}, {"end", axis + 1}});
  };
  check("", [&](GraphBuilder& b, Value x) -> Value {
    const Value heads = b.Mul(size(b, x, 0), b.Ints({2}));
    const Value flat = dense(b, b.Reshape(x, {-1, 4}));
    const Value split = b.Op("Reshape", {flat, b.Concat({heads, size(b, x, 1), b.Ints({2})}, 0)});
    return b.Op("Reshape", {b.Softmax(split, 1), b.Op("Shape", {x})});
  });
  check("", [&](GraphBuilder& b, Value x) {
    const Value w = b.Constant(Random(1).Floats({1, 16, 4}, -0.001, 0.001));
    const Values lstm = b.Op("Lstm", {b.Transpose(x, {1, 0, 2}), w, w});
    return b.Transpose(lstm[1], {1, 0, 2});
  });
  check("", [&](GraphBuilder& b, Value x) {
    const Value repeats = b.Concat({size(b, x, 0), b.Ints({1, 1})}, 0);
    return b.Concat({b.Op("Tile", {b.Constant(Random(1).Floats({1, 1, 4})), repeats}), x}, 1);
  });
  check("Softmax", [&](GraphBuilder& b, Value x) { return dense(b, b.Softmax(dense(b, x), 0)); });
  // The maximum passes from the first region to the second in a list.
  check("ReduceMax Div Mul", [&](GraphBuilder& b, Value x) {
    const Value peak = b.Op("ReduceMax", {x});
    return b.Mul(dense(b, b.Div(x, peak)), peak);
  });
  check("Cast Div", [&](GraphBuilder& b, Value x) {
    return dense(b, b.Div(x, b.Cast(size(b, x, 0), DType::kFloat32)));
  });
  // With the steps outermost, merging the two axes interleaves the calls.
  check("Reshape Reshape", [&](GraphBuilder& b, Value x) {
    const Value steps = b.Transpose(x, {1, 0, 2});
    const Value flat = dense(b, b.Reshape(steps, {-1, 4}));
    return b.Transpose(b.Op("Reshape", {flat, b.Op("Shape", {steps})}), {1, 0, 2});
  });
  for (const int axis : {0, 2}) {
    check(axis == 0 ? "Greater If" : "", [&](GraphBuilder& b, Value x) -> Value {
      return b.If(
          b.Op("Greater", {size(b, x, 1), b.Ints({2})}),
          [&] { return std::vector{b.Softmax(x, axis)}; }, [&] { return std::vector{x}; });
    });
  }
}

TEST_CASE("a stage that sums up its rows runs for each call, unless it needs the batch's value") {
  const StageOptions one_float = {.name = "first", .output_types = {{DType::kFloat32, {}}}};
  const Graph model = ModelOf({"n", 4}, [&](GraphBuilder& b, Value x) {
    const auto first = [](const Tensor& rows) { return Tensor::Scalar(rows.values<float>()[0]); };
    const Value scale = b.Stage(one_float, first, x);
    b.Stage({.after = {scale}}, [] {});
    return b.Mul(x, scale);
  });
  CHECK(CheckAsIfAlone(model, UnequalCalls({4}), 0) == 1);

  const Graph opaque = ModelOf({"n", 4}, [&](GraphBuilder& b, Value x) {
    const Value count = b.Stage(
        "rows", [](const Tensor& rows) { return rows.dim(0); }, x);
    return b.Mul(x, b.Stage(
                        one_float, [](int64_t n) { return Tensor::Scalar(1.0f * n); }, count));
  });
  CHECK_ERROR(Engine().Prepare(CallingInBatches(opaque, {})), "cannot be batched", "'model/first'",
              "'model/rows'");
}

TEST_CASE("calls whose own results do not fit together run alone") {
  const Graph model = ModelOf({"n", 4}, [](GraphBuilder& b, Value x) {
    const Value large = b.Op("NonZero", {b.Op("Greater", {x, b.Constant(2.0f)})});
    const Value count = b.Op("Shape", {large}, {{"start", 1}});
    return b.Op("Slice", {x, b.Ints({0}), count, b.Ints({1})});
  });
  // Each of the three runs alone. The batch counts too, unless it failed before its counter fired.
  const int runs = CheckAsIfAlone(model, UnequalCalls({4}), 0);
  CHECK((runs == 3 || runs == 4));
}

TEST_CASE("exported models are batched whole") {
  for (const char* name :
       {"torch_bert.onnx", "basic_pitch.onnx", "ppocr_cls.onnx", "superres.onnx", "yunet.onnx",
        "magika.onnx", "tiny_kws_hybrid.tflite", "tiny_resnet_i8.tflite"}) {
    const std::string path = SharedPathOrSkip(Cat("models/", name));
    if (path.empty()) return;
    const absl::StatusOr<Graph> model = Load(path);
    if (absl::StrContains(model.status().message(), "this build of Troupe leaves out")) {
      SayUntested(Cat("batching ", name, ", whose format this build leaves out"));
      continue;
    }
    INFO(name);
    CHECK(OpsPerCall(Must(model)).empty());
  }
}

// Adds a node, or a few, on values that it picks. They may be invalid, or fail when they run.
class RandomStep {
 public:
  RandomStep(GraphBuilder& b, const std::vector<Value>& values, uint64_t seed)
      : b_(b), random_(seed), x_(Pick(values)), y_(Pick(values)) {}

  Value Add() {
    switch (random_.Int(0, 24)) {
      case 0:
        return b_.Op(random_.Pick({"Add", "Mul", "Max"}), {x_, y_});
      case 1:
        return b_.Add(x_, Weights(random_.RandomShape(random_.Int(0, 3), 4)));
      case 2:
        return b_.Op(random_.Pick({"ReduceSum", "ReduceMax"}),
                     {x_, random_.OneIn(4) ? Value() : Axes()}, {{"keep_dims", random_.OneIn(2)}});
      case 3:
        return b_.Op(random_.Pick({"Softmax", "LayerNorm"}), {x_}, {{"axis", Axis()}});
      case 4:
        return b_.Op("CumSum", {x_, Axes()});
      case 5:
        return Transposed();
      case 6:
        return b_.Op("MatMul", {x_, y_},
                     {{"transpose_a", random_.OneIn(2)}, {"transpose_b", random_.OneIn(2)}});
      case 7:
        return random_.OneIn(2) ? b_.MatMul(x_, Weights({4, 2})) : b_.MatMul(Weights({2, 4}), x_);
      case 8:
        return b_.Op("Reshape", {x_, Sizes()});
      case 9:
        return b_.Op(random_.Pick({"Expand", "Tile"}), {x_, Sizes()});
      case 10:
        return b_.Op("Expand", {Weights({1, 4}), Sizes()});
      case 11:
        return b_.Op("Flatten", {x_}, {{"axis", Axis()}});
      case 12:
        return b_.Op(random_.Pick({"Squeeze", "Unsqueeze"}), {x_, Axes()});
      case 13:
        return b_.Concat({x_, y_}, Axis());
      case 14: {
        const int64_t step = random_.Pick({1, -1});
        return b_.Op("Slice",
                     {x_, b_.Ints({step > 0 ? random_.Int(0, 1) : -1}),
                      b_.Ints({step > 0 ? INT64_MAX : INT64_MIN}), Axes(), b_.Ints({step})});
      }
      case 15: {
        const int64_t before = random_.Int(0, 1);
        return b_.Op("Pad", {x_, b_.Ints({before, random_.Int(-1, 1)}), Value(), Axes()});
      }
      case 16: {
        const Value indices = random_.OneIn(2) ? b_.Ints({-1, 0}) : Indices();
        return b_.Op("Gather", {x_, indices}, {{"axis", Axis()}, {"batch_dims", random_.OneIn(4)}});
      }
      case 17:
        return b_.Op(random_.Pick({"Gather", "GatherElements"}),
                     {random_.OneIn(2) ? x_ : Weights({4, 4}), Indices()}, {{"axis", Axis()}});
      case 18:
        return b_.Op("Dequantize",
                     b_.Op("DynamicQuantize", {x_}, {{"batch_axes", random_.Int(0, 2)}}));
      case 19:
        return Floats(b_.Op("ArgMax", {x_}, {{"axis", Axis()}}));
      case 20:
        return b_.Mul(x_, Floats(Size()));
      case 21:
        return Floats(b_.Op("Range", {b_.Ints({0}), Size(), b_.Ints({1})}));
      case 22:
        return Floats(b_.Op(random_.Pick({"MaxPool", "MaxPoolIndices"}), {x_}, {{"window", {2}}}));
      case 23:
        return b_.Op("Trilu", {x_});
      default:
        return b_.Op("Split", {x_}, {{"axis", Axis()}, {"count", 2}})[0];
    }
  }

 private:
  // Recent values are likelier, so that chains form.
  Value Pick(const std::vector<Value>& values) {
    return random_.OneIn(2) ? values.back() : values[random_.Int(0, std::ssize(values) - 1)];
  }
  int Axis() { return static_cast<int>(random_.Int(-3, 2)); }
  Value Axes() { return b_.Ints({Axis()}); }
  Value Weights(const Shape& shape) { return b_.Constant(random_.Floats(shape)); }
  Value Floats(Value x) { return b_.Cast(x, DType::kFloat32); }
  Value Indices() { return b_.Cast(b_.Op("Greater", {y_, b_.Constant(0.0f)}), DType::kInt64); }

  Value Size() {
    const Value size = b_.Op("Gather", {b_.Op("Shape", {y_}), Axes()});
    return random_.OneIn(4) ? b_.Op(random_.Pick({"Mul", "Add"}), {size, b_.Ints({2})}) : size;
  }

  Value Sizes() {
    if (random_.OneIn(4)) return b_.Op("Shape", {y_});
    std::vector<Value> sizes(random_.Int(1, 3));
    for (Value& size : sizes)
      size = random_.OneIn(2) ? Size() : b_.Ints({random_.Pick({-1, 1, 2, 4})});
    return b_.Concat(sizes, 0);
  }

  Value Transposed() {
    std::vector<int64_t> perm;
    for (int64_t axis = 0; axis < std::ssize(b_.TypeOf(x_).dims.value_or(Dims())); ++axis)
      perm.insert(perm.begin() + random_.Int(0, axis), axis);
    return b_.Transpose(x_, perm);
  }

  GraphBuilder& b_;
  Random random_;
  const Value x_;
  const Value y_;
};

// Each value has an output, a sum that depends on the order of its elements, repeated for each row.
absl::StatusOr<Graph> RandomModel(const std::vector<uint64_t>& steps) {
  GraphBuilder b;
  std::vector<Value> values = {b.Input("x", DType::kFloat32, {"n", "length", 4})};
  const Value rows = b.Op("Shape", {values[0]}, {{"end", 1}});
  for (const uint64_t step : steps) {
    values.push_back(RandomStep(b, values, step).Add());
    const Value flat = b.Op("Flatten", {b.Op("Atan", {values.back()})}, {{"axis", 0}});
    const Value sum = b.Op("ReduceSum", {b.Op("CumSum", {flat, b.Ints({1})})});
    b.Output(Cat(values.size()), b.Op("Expand", {sum, rows}));
  }
  return b.Finish();
}

TEST_CASE("random graphs give each call in a batch the results that it has alone") {
  constexpr int kGraphs = 300;
  int joined = 0;
  for (int seed = 0; seed < kGraphs; ++seed) {
    Random random(seed);
    // The batch has 4 rows, as other axes have indices, so that confusing them is no error.
    std::vector<CallInputs> calls;
    const int64_t length = random.Pick({1, 2, 4});
    for (const int64_t rows : random.Pick<Shape>({{1, 1, 1, 1}, {2, 2}, {1, 2, 1}, {3, 1}}))
      calls.push_back({random.Floats({rows, length, 4})});
    std::vector<uint64_t> steps;
    while (steps.size() < 6) {
      steps.push_back(random.Int(0, INT32_MAX));
      const absl::StatusOr<Graph> model = RandomModel(steps);
      const auto runs = [&](const CallInputs& call) { return Interpret(*model, call).ok(); };
      if (!model.ok() || !std::ranges::all_of(calls, runs)) steps.pop_back();
    }
    INFO("seed " << seed);
    joined += CheckAsIfAlone(Must(RandomModel(steps)), calls, 2e-3) == 1;
  }
  // Falling back to lone runs would pass the check above, and must be rare.
  CHECK(joined > kGraphs * 0.95);
}

}  // namespace
}  // namespace troupe::test
