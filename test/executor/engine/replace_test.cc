#include <algorithm>

#include "test/executor/engines.h"
#include "troupe/stream.h"

namespace troupe::test {
namespace {

// Its stage keeps `token` for as long as the version lives.
Graph Version(int number, std::shared_ptr<int> token = nullptr) {
  return OneStage({}, [number, token = std::move(token)](int) { return number; });
}

TEST_CASE("earlier requests and open streams stay on their version, which goes with the last") {
  SeededEngine engine(1);
  const auto token = std::make_shared<int>();
  const Executor executor = Must(engine->Prepare(Version(1, token)));
  const absl::Span<const Port> ports = executor.inputs();
  std::optional<Stream> stream(executor);
  Ending earlier;
  executor.Submit({0}, earlier.callback());
  REQUIRE_OK(Executor(executor).Replace(Version(2)));
  CHECK(IntOf(executor.Run({0})) == 2);
  CHECK(IntOf(stream->Run({0})) == 1);
  engine.RunUntilIdle();
  CHECK(IntOf(std::move(earlier.result)) == 1);
  CHECK(token.use_count() == 2);
  stream.reset();
  CHECK(token.use_count() == 1);
  CHECK(ports[0].name == "x");
  CHECK(executor.counters().succeeded == 3);
}

TEST_CASE("a replacement may change sizes, and nothing else that callers rely on") {
  const auto graph = [](const std::string& name, DType dtype, int64_t size) {
    GraphBuilder b;
    b.Output("y", b.Op("Neg", {b.Input(name, dtype, {size})}));
    return Must(b.Finish());
  };
  std::optional<Engine> engine(std::in_place);
  const Executor executor = Must(engine->Prepare(graph("x", DType::kFloat32, 1)));
  CHECK_ERROR(executor.Replace(graph("z", DType::kFloat32, 1)), "input 0", "'z'", "'x'");
  CHECK_ERROR(executor.Replace(graph("x", DType::kInt32, 1)), "int32", "float32");
  CHECK_CLOSE(FirstOutput(executor.Run({Make({1}, {2})})), Make({1}, {-2}));
  CHECK_OK(executor.Replace(graph("x", DType::kFloat32, 2)));
  CHECK(executor.outputs()[0].type == TensorType(DType::kFloat32, {2}));
  engine.reset();
  CHECK(absl::IsUnavailable(executor.Replace(graph("x", DType::kFloat32, 1))));
}

TEST_CASE("preparing needs a permit, yet gets one under any load") {
  Engine engine({.threads = 1});
  std::atomic<int> begun = 0;
  std::atomic<int> ended = 0;
  const Executor busy = Must(engine.Prepare(OneStage({}, [&](int x) {
    ++begun;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    return ++ended, x;
  })));
  std::atomic<bool> prepared = false;
  std::atomic<int> loops = 3;
  const Executor::Callback again = [&](const auto&) {
    if (prepared) return void(--loops);
    busy.Submit({0}, {.priority = 100}, again);
  };
  for (int i = 0; i < 3; ++i) busy.Submit({0}, {.priority = 100}, again);
  REQUIRE(Eventually([&] { return begun > 0; }));
  const int under_way = begun;
  CHECK_OK(engine.Prepare(Version(1)));
  CHECK(ended >= under_way);
  prepared = true;
  CHECK(Eventually([&] { return loops == 0; }));
}

TEST_CASE("500 replacements under load lose no request, and leave no weights behind") {
  constexpr int64_t kWidth = 128;
  const auto version = [](int number) {
    GraphBuilder b;
    const Tensor weights = Make({kWidth, kWidth}, std::vector<float>(kWidth * kWidth, number));
    b.Output("y", b.MatMul(b.Input("x", DType::kFloat32, {1, kWidth}), b.Constant(weights)));
    return Must(b.Finish());
  };
  const Tensor ones = Make({1, kWidth}, std::vector<float>(kWidth, 1));
  Engine engine({.threads = 2});
  const Executor executor = Must(engine.Prepare(version(0)));
  const int64_t one_version = engine.counters().bytes_held;
  std::atomic<int> installed = 0;
  std::atomic<int> wrong = 0;
  std::thread load([&] {
    OnThreads(3, [&](int) {
      for (int least = 0; least < 500;) {
        least = installed;
        const Tensor y = FirstOutput(executor.Run({ones}));
        const bool is_of_one_version =
            y.size() == kWidth && std::ranges::count(y.values<float>(), *y.data<float>()) == kWidth;
        if (!is_of_one_version || *y.data<float>() < least * kWidth) ++wrong;
      }
    });
  });
  int64_t peak = 0;
  for (int number = 1; number <= 500; ++number) {
    CHECK_OK(executor.Replace(version(number)));
    installed = number;
    peak = std::max(peak, engine.counters().bytes_held);
  }
  load.join();
  CHECK(wrong == 0);
  CHECK(peak < 6 * one_version);
  engine.Trim();
  CHECK(engine.counters().bytes_held == one_version);
}

}  // namespace
}  // namespace troupe::test
