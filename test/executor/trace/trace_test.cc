#include "absl/time/clock.h"
#include "executor/trace/speedup_model.h"
#include "nlohmann/json.hpp"
#include "test/executor/engines.h"

namespace troupe::test {
namespace {

TEST_CASE("a trace has a slice for each firing with its request, and tells waiting from running") {
  const std::string awkward = "say \"\\\n\xff";
  GraphBuilder b;
  const Value x = b.Input("x", DType::kFloat32, {2, 3});
  b.Output("y", b.Stage(
                    awkward, [](const Tensor& tensor) { return tensor; },
                    b.MatMul(x, b.Constant(Random(1).Floats({3, 4})))));
  SeededEngine engine(1);
  const Executor executor = Must(engine->Prepare(Must(b.Finish())));
  const Tensor input = Random(2).Floats({2, 3});
  const Trace trace;
  executor.Submit({input}, {.trace = trace}, nullptr);
  executor.Submit({input}, nullptr);
  executor.Submit({input}, {.trace = trace}, nullptr);
  executor.Submit({input}, {.trace = trace}, nullptr).Cancel();
  engine.RunUntilIdle();

  const std::vector<Trace::NodeTotal> totals = trace.Totals();
  REQUIRE(totals.size() == 2);
  CHECK(totals[0].operations == 2 * (2 * 2 * 3 * 4));
  CHECK_FALSE(totals[0].kernel.empty());
  CHECK(totals[1].kernel.empty());
  CHECK(totals[1].name == awkward);
  CHECK(totals[1].shapes == "[2,4] -> [2,4]");
  CHECK(totals[1].firings == 2);
  CHECK(totals[1].waiting > absl::ZeroDuration());

  std::map<std::string, int> seen;
  const nlohmann::json parsed = nlohmann::json::parse(trace.ToJson());
  for (const nlohmann::json& event : parsed["traceEvents"]) {
    const std::string phase = event["ph"];
    const std::string what = phase == "X" ? "firing" : event["name"];
    if (phase != "e") ++seen[Cat(event["args"]["request"].get<int>(), " ", what)];
    if (phase == "X") CHECK(event["args"]["waited_us"].get<double>() >= 0);
  }
  CHECK(seen == std::map<std::string, int>{{"1 firing", 2},
                                           {"1 queued", 1},
                                           {"1 running", 1},
                                           {"2 firing", 2},
                                           {"2 queued", 1},
                                           {"2 running", 1},
                                           {"3 queued", 1}});
}

TEST_CASE("a full trace drops slices and goes on counting") {
  Engine engine;
  const Executor executor = Must(engine.Prepare(OneStage({}, [](int x) { return x; })));
  const Trace trace(/*max_slices=*/1);
  for (int i = 0; i < 3; ++i) CHECK_OK(executor.Run({i}, {.trace = trace}));
  CHECK(nlohmann::json::parse(trace.ToJson())["traceEvents"].size() == 1);
  CHECK(trace.Totals().at(0).firings == 3);
}

TEST_CASE("the modelled speedup follows the items of loops, serial work and branches") {
  SpeedupModel model;
  CHECK(model.Bound(16) == 1);

  // 10 ns of serial work, and then a loop of 9 items that two threads did in 45 ns.
  model.AddNode(1, nullptr, {3});
  model.AddFiring(1, 55);
  model.AddLoop(1, /*items=*/9, /*elapsed_ns=*/45, /*work_ns=*/90);
  CHECK(model.Bound(1) == 1);
  CHECK(model.Bound(8) == 100.0 / (10 + 2 * 10));
  CHECK(model.Bound(64) == 100.0 / (10 + 10));

  // A serial branch beside it, and a node that joins the two.
  model.AddNode(2, nullptr, {3});
  model.AddFiring(2, 40);
  model.AddNode(3, nullptr, {});
  model.AddFiring(3, 10);
  CHECK(model.Bound(64) == 150.0 / (40 + 10));
  CHECK(model.Bound(2) == 2);
}

TEST_CASE("a trace finds a stage's loop, on any number of threads") {
  Engine engine({.threads = GENERATE(1, 2)});
  const Executor executor = Must(engine.Prepare(OneStage({}, [](Context& context, int items) {
    context.ParallelFor(items, 1e7, [](int64_t begin, int64_t end) {
      absl::SleepFor((end - begin) * absl::Milliseconds(10));
    });
    return items;
  })));
  const Trace trace;
  CHECK_OK(executor.Run({4}, {.trace = trace}));
  CHECK(trace.SpeedupBound(64) > 1);
  CHECK(trace.SpeedupBound(64) <= 4);
}

}  // namespace
}  // namespace troupe::test
