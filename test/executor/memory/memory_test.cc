// What an engine holds, and for how long.
#include <optional>

#include "test/executor/engines.h"

namespace troupe::test {
namespace {

constexpr int64_t kDenseWidth = 256;
constexpr int64_t kDenseWeightBytes = kDenseWidth * kDenseWidth * sizeof(float);

Graph DenseLayer() {
  GraphBuilder b;
  const Value x = b.Input("x", DType::kFloat32, {"rows", kDenseWidth});
  b.Output("y", b.Mean(b.MatMul(x, b.Constant(Random(1).Floats({kDenseWidth, kDenseWidth}))), 0));
  return Must(b.Finish());
}

TEST_CASE("executors and requests share one copy of packed weights, which goes with the last") {
  const Graph model = DenseLayer();
  GraphBuilder b;
  b.Output("y", b.Call(model, {b.Relu(b.Input("x", DType::kFloat32, {"n", kDenseWidth}))}));
  SeededEngine engine(1);
  {
    const Executor one = Must(engine->Prepare(model));
    const Executor other = Must(engine->Prepare(Must(b.Finish())));
    CHECK(one.counters().bytes_held >= kDenseWeightBytes);
    CHECK(engine->counters().bytes_held < 2 * kDenseWeightBytes);
    const int64_t prepared = engine->counters().bytes_held;
    CHECK_OK(one.Run({Random(2).Floats({1, kDenseWidth})}));
    const int64_t after_one = engine->counters().bytes_held;
    for (int i = 0; i < 16; ++i) one.Submit({Random(i).Floats({1, kDenseWidth})}, nullptr);
    engine.RunUntilIdle();
    CHECK(engine->counters().bytes_held - after_one < kDenseWeightBytes / 2);
    engine->Trim();
    CHECK(engine->counters().bytes_held == prepared);
  }
  CHECK(engine->counters().bytes_held == 0);
}

TEST_CASE("Prepare lets go of the weights of a graph that it is given") {
  std::weak_ptr<const void> weights;
  Graph graph = [&] {
    const auto owner = std::make_shared<std::vector<float>>(4, 2.f);
    weights = owner;
    GraphBuilder b;
    const Value w = b.Constant(Tensor::Wrap(DType::kFloat32, {2, 2}, owner->data(), owner));
    b.Output("y", b.MatMul(b.Input("x", DType::kFloat32, {1, 2}), w));
    return Must(b.Finish());
  }();
  Engine engine({.threads = 1});
  CHECK_OK(engine.Prepare(graph));
  CHECK(!weights.expired());
  const Executor executor = Must(engine.Prepare(std::move(graph)));
  CHECK(weights.expired());
  CHECK_CLOSE(Must(executor.Run({Make({1, 2}, {1, 3})}))[0], Make({1, 2}, {8, 8}));
}

TEST_CASE("memory levels off over many shapes, and an outlier is not kept") {
  GraphBuilder b;
  b.Output("y", b.Mean(b.Relu(b.Input("x", DType::kFloat32, {"n"})), 0));
  Engine engine({.threads = 1, .max_pooled_bytes = 1 << 20});
  const Executor executor = Must(engine.Prepare(Must(b.Finish())));
  const Tensor zeros = Must(Tensor::Zeros(DType::kFloat32, {1 << 20}));
  const auto run = [&](int64_t size) {
    return executor.Run({Tensor::Wrap({size}, zeros.data<float>())}).ok();
  };
  int failures = 0;
  for (int64_t size = 1; size <= 2000; ++size) failures += run(size) ? 0 : 1;
  CHECK(failures == 0);
  CHECK(run(zeros.size()));
  CHECK(engine.counters().bytes_held < (2 << 20));
  executor.Trim();
  CHECK(engine.counters().bytes_held < 1000);
}

TEST_CASE("Resize plans ahead, and says what is wrong with a shape") {
  Engine engine;
  const Executor executor = Must(engine.Prepare(DenseLayer()));
  const int64_t before = engine.counters().bytes_held;
  CHECK_OK(executor.Resize({{7, kDenseWidth}}));
  CHECK(engine.counters().bytes_held > before);
  CHECK_ERROR(executor.Resize({{7, 3}}), "input 'x'", "[7,3]");
  CHECK_ERROR(executor.Resize({}), "0 shapes for 1 inputs");
}

TEST_CASE("the pool reuses blocks, keeps to its bound, and may be outlived by them") {
  auto allocator = std::make_shared<Allocator>(1, Allocator::Bounds{.max_pooled_bytes = 10'000});
  const std::byte* const first = Must(allocator->Allocate(1000)).get();
  Allocator::Buffer again = Must(allocator->Allocate(990));
  CHECK(again.get() == first);
  CHECK(reinterpret_cast<uintptr_t>(first) % 64 == 0);
  for (size_t bytes = 0; bytes < 50'000; bytes += 500) Must(allocator->Allocate(bytes));
  CHECK(allocator->bytes_held() <= 10'000 + 1280);
  CHECK_ERROR(allocator->Allocate(SIZE_MAX), "RESOURCE_EXHAUSTED");
  allocator->Close();
  const std::weak_ptr<Allocator> watched = std::exchange(allocator, nullptr);
  again.get()[989] = std::byte{1};
  CHECK(!watched.expired());
  again.reset();
  CHECK(watched.expired());
}

TEST_CASE("a permit does not keep large scratch") {
  const auto allocator = std::make_shared<Allocator>(1, Allocator::Bounds{.max_pooled_bytes = 0});
  ThreadScratch scratch(*allocator, 1);
  CHECK_OK(
      scratch.With(0, 64 << 20, [&](std::byte*) { CHECK(allocator->bytes_held() > 64 << 20); }));
  CHECK(allocator->bytes_held() == 0);
}

}  // namespace
}  // namespace troupe::test
