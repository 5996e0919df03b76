// Random numbers without a seed of their own.
#include <set>
#include <vector>

#include "test/executor/engines.h"
#include "test/support/ops.h"
#include "troupe/interpreter.h"

namespace troupe::test {
namespace {

// Draws 4 numbers each in two like nodes, in 3 items of a Map and in 2 iterations of a loop.
Graph NoiseEverywhere() {
  GraphBuilder b;
  const auto noise = [&]() -> Value { return b.Op("Random", {b.Ints({4})}); };
  const Value mapped = b.Map(b.Ints({0, 0, 0}), [&](Value) { return noise(); });
  const Value looped = b.While(
      {b.Concat({noise(), noise()}, 0)},
      [&](const Values& all) {
        return b.Op("Less", {b.Op("Size", {all}), b.Ints({16})});
      },
      [&](const Values& all) {
        return std::vector{b.Concat({all, noise()}, 0)};
      });
  b.Output("y", b.Concat({b.Reshape(mapped, {-1}), looped}, 0));
  return Must(b.Finish());
}

size_t CountDistinctDraws(const std::vector<Tensor>& runs) {
  std::set<std::vector<float>> draws;
  for (const Tensor& run : runs) {
    const absl::Span<const float> numbers = run.values<float>();
    for (auto draw = numbers.begin(); draw != numbers.end(); draw += 4)
      draws.emplace(draw, draw + 4);
  }
  return draws.size();
}

TEST_CASE("noise differs between nodes, iterations, items and runs") {
  const Graph graph = NoiseEverywhere();
  Engine engine({.threads = 2});
  const Executor executor = Must(engine.Prepare(graph));
  CHECK(CountDistinctDraws({Must(executor.Run({}))[0], Must(executor.Run({}))[0],
                            Must(Interpret(graph, {}))[0], Must(Interpret(graph, {}))[0]}) ==
        4 * 7);
}

TEST_CASE("an interpreter with a seed repeats its noise") {
  const Graph graph = NoiseEverywhere();
  const auto run = [&](uint64_t seed) { return Must(Interpreter(graph, seed).Run({}))[0]; };
  CHECK(SameBits(run(1), run(1)));
  CHECK(CountDistinctDraws({run(1), run(2)}) == 2 * 7);
}

TEST_CASE("the calls of a batch do not share their noise") {
  GraphBuilder model;
  model.Output("y", model.Add(model.Input("x", DType::kFloat32, {"n", 4}),
                              model.Op("Random", {model.Ints({4})})));
  GraphBuilder b;
  b.Output("y", b.Call(Must(model.Finish()), {b.Input("x", DType::kFloat32, {"n", 4})},
                       {.batching = Batching{.max_rows = 2, .max_delay = absl::Minutes(30)}}));
  Ending endings[2];
  SeededEngine engine(1);
  const Executor executor = Must(engine->Prepare(Must(b.Finish())));
  for (Ending& ending : endings) executor.Submit({Make({1, 4}, {0, 0, 0, 0})}, ending.callback());
  engine.RunUntilIdle();
  CHECK(CountDistinctDraws({FirstOutput(endings[0].result), FirstOutput(endings[1].result)}) == 2);
}

}  // namespace
}  // namespace troupe::test
