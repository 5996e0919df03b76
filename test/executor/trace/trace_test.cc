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

}  // namespace
}  // namespace troupe::test
