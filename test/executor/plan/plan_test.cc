// Plans, and the executor against the interpreter on random graphs.
#include "executor/plan/plan.h"

#include <algorithm>
#include <bitset>

#include "executor/plan/memory_plan.h"
#include "executor/prepare/prepare.h"
#include "executor/run/program.h"
#include "test/executor/engines.h"
#include "test/support/ops.h"

namespace troupe::test {
namespace {

constexpr size_t kMaxSteps = 1024;
using StepSet = std::bitset<kMaxSteps>;

// Bytes of the arena with who uses them, worked out from the finished plan alone.
struct Tenancy {
  size_t begin;
  size_t end;
  size_t writer;
  StepSet users;
};

bool IsViewStep(const Step& step) {
  return step.actor != nullptr && step.actor->node().op != nullptr && step.actor->node().op->view;
}

// Describes two tenancies that some order of firing would let collide, or returns nothing.
std::string FindCollision(const Plan& plan) {
  std::vector<StepSet> ancestors(plan.steps.size());
  std::vector<int> cell_in_slot(plan.slots.size(), -1);
  std::vector<int> tenancy_of(plan.cells.size(), -1);
  std::vector<Tenancy> tenancies;
  const auto tenancy_read = [&](const Step& step, size_t port) {
    const int cell = cell_in_slot[step.first_slot + port];
    return cell < 0 ? -1 : tenancy_of[cell];
  };
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    const Step& step = plan.steps[index];
    for (const DataArrow& arrow : step.arrows) {
      (ancestors[arrow.to] |= ancestors[index]).set(index);
      cell_in_slot[arrow.slot] = static_cast<int>(arrow.cell);
    }
    for (size_t port = 0; port < step.num_inputs; ++port) {
      if (tenancy_read(step, port) >= 0) tenancies[tenancy_read(step, port)].users.set(index);
    }
    for (size_t id = step.first_cell; id < step.first_cell + step.num_outputs; ++id) {
      const Cell& cell = plan.cells[id];
      if (cell.storage != Cell::Storage::kArena) continue;
      tenancy_of[id] =
          IsViewStep(step) ? tenancy_read(step, 0) : static_cast<int>(tenancies.size());
      if (!IsViewStep(step))
        tenancies.push_back(
            {cell.offset, cell.offset + cell.blank.size_bytes(), index, StepSet().set(index)});
    }
    if (step.kernel)
      tenancies.push_back({step.scratch_offset, step.scratch_offset + step.kernel->scratch_bytes,
                           index, StepSet().set(index)});
  }
  if (ancestors.back().count() != plan.steps.size() - 1)
    return "the collector does not wait for every step";

  for (int later = 0; later < std::ssize(tenancies); ++later) {
    const Tenancy& b = tenancies[later];
    if (b.end > plan.arena_bytes) return Cat("step ", b.writer, " writes past the arena");
    for (int earlier = 0; earlier < later; ++earlier) {
      const Tenancy& a = tenancies[earlier];
      if (std::max(a.begin, b.begin) >= std::min(a.end, b.end)) continue;
      const Step& writer = plan.steps[b.writer];
      bool in_place = a.writer != b.writer && a.begin == b.begin && a.end == b.end &&
                      writer.kernel && tenancy_of[writer.first_cell] == later;
      for (size_t port = 0; in_place && port < writer.num_inputs; ++port) {
        in_place = tenancy_read(writer, port) != earlier ||
                   HasOperand(writer.kernel->in_place_operands, port);
      }
      if ((a.users & ~StepSet(ancestors[b.writer]).set(b.writer, in_place)).any())
        return Cat("step ", b.writer, " overwrites step ", a.writer);
    }
  }
  return "";
}

class PlanProbe final : public RunIo {
 public:
  PlanProbe(EngineCore& engine, const Graph& graph, const std::vector<Tensor>& tensors)
      : program_(Must(
            PrepareProgram({engine.resources, engine.weights, {engine.resources, engine.admission}},
                           GraphAccess::Ir(graph)))) {
    lent_inputs = tensors;
    plan = Must(MakePlan(program_->actor_graph, *this));
  }
  void OnRunEnd(actor::Worker&) override {}

 private:
  std::unique_ptr<Program> program_;

 public:
  std::unique_ptr<const Plan> plan;
};

// Every value is float32[1, "rows", 6, 8] and stays near [-1, 1], so any may feed any node.
Value AddRandomNode(GraphBuilder& b, Random& random, Value x, Value y) {
  const auto weights = [&](Shape shape, double bound) {
    return b.Constant(random.Floats(std::move(shape), -bound, bound));
  };
  switch (random.Int(0, 12)) {
    case 0:
      return b.Op("Tanh", {b.Add(x, y)});
    case 1:
      return b.Mul(x, y);
    case 2:
      return b.Relu(x);
    case 3:
      return b.Op("Tanh", {b.Add(b.Op("Conv", {x, weights({8, 3, 3, 8}, 0.1), weights({8}, 0.1)},
                                      {{"padding", "same"}}),
                                 y)});
    case 4:
      return b.Op("Conv", {b.Op("Conv", {x, weights({8, 3, 3, 1}, 0.3)},
                                {{"padding", "same"}, {"groups", 8}}),
                           weights({8, 1, 1, 8}, 0.3)});
    case 5:
      return b.Op("Reshape", {b.Softmax(b.Reshape(x, {-1, 48})), b.Op("Shape", {y})});
    case 6: {
      const Values halves = b.Op("Split", {x}, {{"axis", 3}, {"count", 2}});
      return b.Concat({halves[1], halves[0]}, 3);
    }
    case 7:
      return b.Op("MaxPool", {x}, {{"window", {2, 2}}, {"padding", "same"}});
    case 8:
      return b.MatMul(x, weights({8, 8}, 0.3));
    case 9:
      return b.Stage(
          {.output_types = {b.TypeOf(x)}, .after = {y}},
          [](const Tensor& tensor) { return tensor; }, x);
    case 10:  // All that follows is bound late.
      return b.Stage(
          {.output_types = {{DType::kFloat32, {1, Dim(), 6, 8}}}},
          [](const Tensor& tensor) { return tensor.Clone(); }, x);
    case 11:
      return b.If(
          b.Constant(Tensor::Scalar(random.OneIn(2))), [&] { return std::vector{x}; },
          [&] { return std::vector<Value>{b.Op("Sin", {y})}; });
    default:
      return b.Op("Max", {x, x});
  }
}

Graph RandomGraph(Random& random) {
  GraphBuilder b;
  std::vector<Value> values;
  for (const char* name : {"a", "b"})
    values.push_back(b.Input(name, DType::kFloat32, {1, "rows", 6, 8}));
  const int64_t reach = random.Pick({2, 5, 40});
  const auto pick = [&] {
    return values[random.Int(std::max<int64_t>(std::ssize(values) - reach, 0),
                             std::ssize(values) - 1)];
  };
  for (int64_t nodes = random.Int(1, 40); nodes > 0; --nodes) {
    const Value x = pick();
    values.push_back(AddRandomNode(b, random, x, pick()));
  }
  for (size_t i = 0; i < values.size(); ++i) {
    if (i + 1 == values.size() || random.OneIn(6)) b.Output(Cat("y", i), values[i]);
  }
  return Must(b.Finish());
}

TEST_CASE("blocks that share bytes also share their middle") {
  const std::vector<Predecessors> chain = {{}, {0}, {1}, {2}};
  std::vector<Block> blocks = {{.bytes = 4096, .users = {0, 1}}, {.bytes = 1024, .users = {2, 3}}};
  CHECK(PlanMemory(chain, absl::MakeSpan(blocks)) == 4096);
  CHECK(blocks[1].offset + 512 == blocks[0].offset + 2048);
}

TEST_CASE(
    "the executor agrees with the interpreter on random graphs and schedules, and its plans are "
    "safe") {
  Engine threaded({.threads = 3});
  for (uint64_t seed = 0; seed < 150; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const Graph graph = RandomGraph(random);
    std::vector<std::vector<Tensor>> inputs(3);
    std::vector<Ending> endings(inputs.size());
    SeededEngine engine(seed);
    const Executor executor = Must(engine->Prepare(graph));
    for (size_t run = 0; run < inputs.size(); ++run) {
      const int64_t rows = random.Int(1, 3);
      for (int i = 0; i < 2; ++i)
        inputs[run].push_back(OnGuardedPages(random.Floats({1, rows, 6, 8})));
      executor.Submit(Inputs(absl::MakeConstSpan(inputs[run])), endings[run].callback());
    }
    engine.RunUntilIdle();
    for (const std::vector<Tensor>& tensors : inputs) {
      const std::string collision = FindCollision(*PlanProbe(engine.core(), graph, tensors).plan);
      CAPTURE(collision);
      CHECK(collision.empty());
    }

    const Executor on_threads = Must(threaded.Prepare(graph));
    for (size_t run = 0; run < inputs.size(); ++run) {
      const std::vector<Tensor> expected = Must(Interpret(graph, inputs[run]));
      const Outputs seeded = Must(std::move(endings[run].result));
      const Outputs real = Must(on_threads.Run(Inputs(absl::MakeConstSpan(inputs[run]))));
      for (size_t i = 0; i < expected.size(); ++i) {
        CHECK_CLOSE(seeded[i], expected[i], 1e-4);
        CHECK(SameBits(seeded[i], real[i]));
      }
    }
  }
}

TEST_CASE("the verifier sees a plan made for a serial order") {
  GraphBuilder b;
  const Value x = b.Input("x", DType::kFloat32, {4, 4});
  const Value left = b.Mean(b.Op("Sin", {x}), 0);
  b.Output("y", b.Add(left, b.Mean(b.Op("Cos", {x}), 0)));
  SeededEngine engine(0);
  const PlanProbe probe(engine.core(), Must(b.Finish()), {Random(0).Floats({4, 4})});
  auto& plan = const_cast<Plan&>(*probe.plan);
  CHECK(FindCollision(plan).empty());
  plan.cells[plan.steps[3].first_cell].offset = plan.cells[plan.steps[1].first_cell].offset;
  CHECK(FindCollision(plan) == "step 3 overwrites step 1");
}

TEST_CASE("reuse is safe between steps that are further apart than the planner remembers") {
  for (uint64_t seed = 0; seed < 10; ++seed) {
    Random random(seed);
    std::vector<Predecessors> steps(kMaxSteps);
    std::vector<StepSet> ancestors(kMaxSteps);
    std::vector<Block> blocks;
    for (uint32_t step = 0; step < kMaxSteps; ++step) {
      for (int64_t edges = step == 0 ? 0 : random.Int(1, 3); edges > 0; --edges) {
        const auto from = static_cast<uint32_t>(
            step - random.Int(1, std::min<int64_t>(step, random.Pick({2, 8, 600}))));
        steps[step].push_back(from);
        (ancestors[step] |= ancestors[from]).set(from);
        if (blocks[from].users.back() != step) blocks[from].users.push_back(step);
      }
      blocks.push_back({static_cast<size_t>(random.Int(1, 500)), {step}});
    }
    const size_t arena = PlanMemory(steps, absl::MakeSpan(blocks));
    int collisions = 0;
    size_t total = 0;
    for (uint32_t later = 0; later < kMaxSteps; total += blocks[later++].bytes) {
      for (const Block& a : absl::MakeSpan(blocks).first(later)) {
        if (a.offset + a.bytes <= blocks[later].offset ||
            blocks[later].offset + blocks[later].bytes <= a.offset)
          continue;
        for (const uint32_t user : a.users) collisions += ancestors[later][user] ? 0 : 1;
      }
    }
    CHECK(collisions == 0);
    CHECK(arena < total);
  }
}

TEST_CASE("a long chain's arena holds at most three tensors") {
  GraphBuilder b;
  Value x = b.Input("x", DType::kFloat32, {16, 16});
  for (int i = 0; i < 600; ++i)
    x = i % 2 == 0 ? b.Op("CumSum", {x, b.Constant(Tensor::Scalar<int64_t>(0))}) : b.Op("Sin", {x});
  b.Output("y", x);
  SeededEngine engine(0);
  const PlanProbe probe(engine.core(), Must(b.Finish()), {Random(0).Floats({16, 16})});
  CHECK(probe.plan->steps.size() == 602);
  CHECK(probe.plan->arena_bytes <= 3 * 16 * 16 * sizeof(float));
}

TEST_CASE("shape arithmetic is done once for each shape, and fires no actor") {
  GraphBuilder b;
  const Value x = b.Input("x", DType::kFloat32, {"rows", "columns"});
  const Value half =
      b.Div(b.Op("ReduceProd", {b.Op("Shape", {x})}, {{"keep_dims", true}}), b.Ints({2}));
  b.Output("y", b.Softmax(b.Op("Reshape", {x, b.Concat({half, b.Ints({2})}, 0)})));
  SeededEngine engine(0);
  const PlanProbe probe(engine.core(), Must(b.Finish()), {Random(0).Floats({3, 4})});
  REQUIRE(probe.plan->steps.size() == 4);
  CHECK_FALSE(probe.plan->steps[2].late);
}

TEST_CASE("a deep or wide graph needs no deep stack") {
  const bool deep = GENERATE(true, false);
  GraphBuilder b;
  const Value x = b.Input("x", DType::kFloat32, {1});
  std::vector<Value> values = {x};
  for (int i = 0; i < 20'000; ++i) values.push_back(b.Add(deep ? values.back() : x, x));
  b.Output("y",
           deep ? values.back() : b.Op("ReduceSum", {b.Concat(values, 0)}, {{"keep_dims", true}}));
  const Graph graph = Must(b.Finish());
  Tensor result;
  OnSmallStack([&] {
    Engine engine;
    const absl::StatusOr<Executor> executor = engine.Prepare(graph);
    if (executor.ok()) result = FirstOutput(executor->Run({Tensor::FromVector<float>({1})}));
  });
  CHECK_CLOSE(result, Make({1}, {deep ? 20'001.0f : 40'001.0f}));
}

}  // namespace
}  // namespace troupe::test
