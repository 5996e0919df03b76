// What the engine asks of the heap.
#include <utility>

#include "absl/time/clock.h"
#include "test/executor/allocation/heap.h"
#include "test/executor/engines.h"

namespace troupe::test {
namespace {

// Convolutions, pooling, a branch, a view and a stage, with six outputs.
Graph SmallNetwork() {
  Random random(1);
  GraphBuilder b;
  const Value x = b.Input("x", DType::kFloat32, {1, 64, 64, 3});
  const Value stem =
      b.Relu(b.Op("Conv", {x, b.Constant(random.Floats({24, 3, 3, 3}))}, {{"padding", "same"}}));
  const Value depthwise = b.Op("Conv", {stem, b.Constant(random.Floats({24, 3, 3, 1}))},
                               {{"padding", "same"}, {"groups", 24}});
  const Value block =
      b.Add(b.Op("Conv", {depthwise, b.Constant(random.Floats({24, 1, 1, 24}))}), stem);
  const Value pooled = b.Op("MaxPool", {stem}, {{"window", {2, 2}}, {"strides", {2, 2}}});
  const Value features = b.Concat({b.Reshape(block, {-1, 24}), b.Reshape(pooled, {-1, 24})}, 0);
  const Value logits = b.MatMul(b.Mean(features, 0), b.Constant(random.Floats({24, 10})));
  const Value staged = b.Stage(
      {.output_types = {b.TypeOf(logits)}}, [](const Tensor& tensor) { return tensor; },
      b.Op("Tanh", {logits}));
  int position = 0;
  for (const Value output :
       {b.Softmax(logits), staged, pooled, features, x, b.Transpose(block, {0, 3, 1, 2})})
    b.Output(Cat("y", position++), output);
  return Must(b.Finish());
}

TEST_CASE("a warm run by position into the caller's buffers allocates nothing") {
  Engine engine({.threads = GENERATE(1, 2)});
  const Executor executor = Must(engine.Prepare(SmallNetwork()));
  const std::vector<Tensor> inputs = {Random(2).Floats({1, 64, 64, 3})};
  std::vector<Tensor> buffers;
  for (const Port& port : executor.outputs())
    buffers.push_back(Must(Tensor::Zeros(port.type.dtype, *port.type.shape())));
  const RunOptions options = {.deadline = absl::Now() + absl::Hours(1)};
  const auto allocations_in = [&](int runs) {
    const int64_t before = heap::allocations;
    bool ok = true;
    for (int run = 0; run < runs; ++run) ok = executor.RunInto(inputs, buffers, options).ok() && ok;
    return ok ? heap::allocations - before : -1;
  };
  CHECK(allocations_in(1) > 0);
  // A second thread is warm only once it has started and joined a loop, which timing decides. The
  // 150 runs include one that samples costs.
  int64_t counted = allocations_in(engine.threads() == 1 ? 1 : 150);
  for (int attempt = 0;
       attempt < (engine.threads() == 1 ? 1 : 10) && (attempt == 0 || counted != 0); ++attempt)
    counted = allocations_in(150);
  CHECK(counted == 0);
}

TEST_CASE("a failure at each step of submission ends the request once, and leaves full capacity") {
  const bool refused = GENERATE(false, true);
  int64_t failing = 0;
  for (bool failed = true; failed; ++failing) {
    CAPTURE(refused, failing);
    Ending ending;
    Engine engine({.threads = 1, .max_requests = refused ? 0 : 1});
    const Executor executor = Must(engine.Prepare(OneStage({}, [](int x) { return x + 1; })));
    Inputs inputs = {{"x", 1}};
    RunOptions options = {.deadline = absl::Now() + absl::Hours(1), .outputs = {{"y"}}};
    Executor::Callback callback = ending.callback();

    heap::failing_new = failing;
    const Request request =
        executor.Submit(std::move(inputs), std::move(options), std::move(callback));
    failed = std::exchange(heap::failing_new, -1) < 0;
    request.Wait();

    CHECK(ending.calls == 1);
    CHECK((ending.result.ok() || absl::IsResourceExhausted(ending.result.status())));
    const Counters counters = engine.counters();
    CHECK(counters.queued + counters.running == 0);
    CHECK(counters.succeeded + counters.failed + counters.refused == 1);
    if (!refused) CHECK(IntOf(executor.Run({2})) == 3);
  }
  CHECK(failing > 4);
}

TEST_CASE("folding a convolution makes no padded copy") {
  GraphBuilder b;
  const Value x = b.Constant(Random(1).Floats({1, 1, 1, 512}));
  b.Output("y", b.Op("Conv", {x, x}, {{"strides", {64, 64}}, {"pads", {0, 0, 128, 128}}}));
  Engine engine({.threads = 1});
  heap::largest_unaligned = 0;
  CHECK_OK(engine.Prepare(Must(b.Finish())));
  CHECK(heap::largest_unaligned < 1 << 20);
}

}  // namespace
}  // namespace troupe::test
