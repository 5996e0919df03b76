// States that are large enough for their buffers to be handed on, and updated in place.
#include <functional>
#include <set>
#include <utility>
#include <vector>

#include "test/executor/helpers.h"
#include "troupe/interpreter.h"
#include "troupe/stream.h"

namespace troupe::test {
namespace {

constexpr int64_t kTableSize = 8192;

// A request adds `amount` to one entry of each table, and gives whatever `read` makes of the old
// table and the new.
struct Tables {
  // Returns the next value of a second table, or nothing to keep that as it is.
  using Read = std::function<Value(GraphBuilder& b, Value old, Value next, Value other)>;

  // With `as_states` the tables are states. Otherwise they are the last two inputs and outputs.
  Graph Build(bool as_states) const {
    GraphBuilder b;
    const Value place = b.Input("place", DType::kInt64, {1});
    const Value amount = b.Input("amount", DType::kFloat32, {1});
    const auto table = [&](const char* name) {
      return as_states ? b.State(name, Zeros()) : b.Input(name, DType::kFloat32, {kTableSize});
    };
    const Value old = table("first");
    const Value other = table("second");
    const Value entry = b.Add(b.Op("Gather", {old, place}), amount);
    const Value next = b.Op("ScatterElements", {old, place, entry});
    const Value other_next = read(b, old, next, other);
    for (const auto& [state, value] : {std::pair(old, next), std::pair(other, other_next)}) {
      as_states ? b.Update(state, value)
                : b.Output(state == old ? "a" : "b", b.Op("Identity", {value}));
    }
    return Must(b.Finish());
  }

  static Tensor Zeros() { return Must(Tensor::Zeros(DType::kFloat32, {kTableSize})); }

  Read read;
};

Value TotalOf(GraphBuilder& b, Value x) { return b.Op("ReduceSum", {b.Op("Abs", {x})}); }

Value GiveTotal(GraphBuilder& b, Value /*old*/, Value next, Value other) {
  b.Output("y", TotalOf(b, next));
  return other;
}

Inputs Addition(int64_t place, float amount) {
  return {Make<int64_t>({1}, {place}), Make({1}, {amount})};
}

TEST_CASE("a large state does not keep a stream's requests from overlapping in a stage") {
  const bool stage_reads_old = GENERATE(true, false);
  std::atomic<int> inside = 0;
  const auto meet = [&](const Tensor&) {
    ++inside;
    return Tensor::Scalar<float>(Eventually([&] { return inside == 2; }));
  };
  GraphBuilder b;
  const Value state = b.State("table", Tables::Zeros());
  const StageOptions options = {.output_types = {{DType::kFloat32, Dims()}}};
  Value met = stage_reads_old ? Value(b.Stage(options, meet, state)) : Value();
  const Value next = b.Op("ScatterElements", {state, b.Ints({3}), b.Constant(Make({1}, {1}))});
  if (!stage_reads_old)
    met = b.Op("ReduceMax", {b.Mul(next, b.Stage(options, meet, TotalOf(b, next)))});
  b.Update(state, next);
  b.Output("met", met);
  Engine engine({.threads = 3});
  const Stream stream(Must(engine.Prepare(Must(b.Finish()))), {.max_running = 2});
  Future first = stream.RunAsync({});
  Future second = stream.RunAsync({});
  CHECK_CLOSE(FirstOutput(first.Get()), Tensor::Scalar(1.f));
  CHECK_CLOSE(FirstOutput(second.Get()), Tensor::Scalar(1.f));
}

TEST_CASE("a scatter updates a large state in place, and one that fails leaves it intact") {
  GraphBuilder b;
  const Value places = b.Input("places", DType::kInt64, {Dim()});
  const Value state = b.State("table", Tables::Zeros());
  const Value ones = b.Op("Expand", {b.Constant(1.f), b.Op("Shape", {places})});
  const Value next = b.Op("ScatterElements", {state, places, ones}, {{"reduction", "add"}});
  b.Update(state, next);
  b.Output("y", TotalOf(b, next));
  Engine engine({.threads = 2});
  const Executor executor = Must(engine.Prepare(Must(b.Finish())));
  const Stream stream(executor);
  std::set<const void*> buffers;
  const auto note = [&](const KernelEvent& event) {
    if (event.op == "Abs") buffers.insert(event.inputs[0]->Get<Tensor>()->data());
    return absl::OkStatus();
  };
  // The bad index comes after more than the kernel takes at once.
  std::vector<int64_t> bad(5000, 1);
  bad.back() = kTableSize;
  for (int i = 1; i <= 5; ++i) {
    const Tensor place = Tensor::FromVector(std::vector<int64_t>{i});
    CHECK(*Must(stream.Run({place}, {.before_kernel = note}))[0].data<float>() == i);
    CHECK_ERROR(stream.Run({Tensor::FromVector(bad)}), "8192");
    CHECK(*Must(executor.Run({place}))[0].data<float>() == 1);
  }
  CHECK(buffers.size() == 1);
}

TEST_CASE("a request that fails after a scatter in place breaks the stream, until a reset") {
  Engine engine({.threads = 1});
  const Stream stream(Must(engine.Prepare(Tables{GiveTotal}.Build(true))));
  const auto refuse = [](const KernelEvent& event) {
    return event.op == "Abs" ? absl::InternalError("bad luck") : absl::OkStatus();
  };
  CHECK_OK(stream.Run(Addition(1, 1)));
  CHECK_ERROR(stream.Run(Addition(2, 1), {.before_kernel = refuse}), "bad luck");
  CHECK_ERROR(stream.Run(Addition(3, 1)), "needs a Reset");
  stream.Reset();
  CHECK(*Must(stream.Run(Addition(3, 1)))[0].data<float>() == 1);
}

TEST_CASE("whoever reads a large state sees its own request's value, while requests overlap") {
  const auto giving = [](std::function<Value(GraphBuilder&, Value, Value)> make) {
    return [make = std::move(make)](GraphBuilder& b, Value old, Value next, Value other) {
      b.Output("y", make(b, old, next));
      return other;
    };
  };
  const auto keep = [](const Tensor& x) { return x; };
  std::vector<Tables::Read> reads = {
      GiveTotal, giving([](GraphBuilder& b, Value old, Value next) { return b.Sub(next, old); }),
      giving([](GraphBuilder& b, Value old, Value) {
        return b.Op("ScatterElements", {old, b.Ints({0}), b.Constant(Make({1}, {5}))})[0];
      })};
  for (const bool is_old : {false, true}) {
    const auto pick = [is_old](Value old, Value next) { return is_old ? old : next; };
    reads.emplace_back(giving([=](GraphBuilder& b, Value old, Value next) {
      return b.Reshape(pick(old, next), {2, -1});
    }));
    reads.emplace_back(giving([=](GraphBuilder& b, Value old, Value next) {
      return b.Stage("keep", keep, pick(old, next))[0];
    }));
    reads.emplace_back(giving([=](GraphBuilder& b, Value old, Value next) {
      const Value is_any = b.Op("Greater", {TotalOf(b, next), b.Constant(0.f)});
      return b.If(
          is_any, [&] { return pick(old, next); }, [&] { return b.Op("Neg", {old})[0]; })[0];
    }));
    reads.emplace_back([=](GraphBuilder& b, Value old, Value next, Value other) {
      b.Output("y", TotalOf(b, other));
      return pick(old, next);
    });
  }
  Engine engine({.threads = 3});
  for (size_t kind = 0; kind < reads.size(); ++kind) {
    INFO(kind);
    const Tables tables = {reads[kind]};
    const Stream stream(Must(engine.Prepare(tables.Build(true))), {.max_running = 4});
    std::vector<Future> futures(12);
    for (int i = 0; i < std::ssize(futures); ++i) futures[i] = stream.RunAsync(Addition(i % 5, 1));
    std::vector<Tensor> results;
    results.reserve(futures.size());
    for (Future& future : futures) results.push_back(Must(future.Get())[0]);

    const Interpreter plain(tables.Build(false));
    Tensor first = Tables::Zeros();
    Tensor second = Tables::Zeros();
    for (int i = 0; i < std::ssize(results); ++i) {
      Inputs inputs = Addition(i % 5, 1);
      inputs.Add(first);
      inputs.Add(second);
      const Outputs expected = Must(plain.Run(std::move(inputs)));
      CHECK_CLOSE(results[i], expected["y"]);
      first = expected["a"];
      second = expected["b"];
    }
  }
}

}  // namespace
}  // namespace troupe::test
