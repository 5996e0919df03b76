// Tensors, scratch, weights and contexts come from the engine's allocator, and any may be refused.
#include <algorithm>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "test/executor/allocation/heap.h"
#include "test/executor/engines.h"
#include "troupe/interpreter.h"
#include "troupe/stream.h"

namespace troupe::test {
namespace {

// Each graph takes float32[rows, kColumns].
constexpr int64_t kColumns = 64;

struct Subject {
  const char* name;
  Value (*build)(GraphBuilder& b, Value x);
  const char* fires;  // An operator that the passes must have left or made.
};

Value Noise(GraphBuilder& b, Shape shape) { return b.Constant(Random(1).Floats(std::move(shape))); }

Value Dense(GraphBuilder& b, Value x) {
  return b.Relu(b.MatMul(x, Noise(b, {kColumns, kColumns})));
}

// Packed weights, and scratch both in the arena and for each thread.
Value FloatKernels(GraphBuilder& b, Value x) {
  const Value image = b.Reshape(x, {1, -1, 8, 8});
  const Value wide = b.Op("Conv", {image, Noise(b, {16, 3, 3, 8})}, {{"padding", "same"}});
  const Value pooled = b.Op("MaxPool", {wide}, {{"window", {1, 2}}, {"strides", {1, 2}}});
  const Value rows = Dense(b, b.Reshape(pooled, {-1, kColumns}));
  return b.MatMul(rows, b.MatMul(b.Transpose(x, {1, 0}), x));
}

// Powers of two, so that the result is exact.
Value IntegerKernels(GraphBuilder& b, Value x) {
  const auto round = [&](Value y, float scale) {
    const Attributes to_bytes = {{"to", DType::kInt8},
                                 {"scales", std::vector{scale}},
                                 {"zero_points", std::vector<int64_t>{0}}};
    return b.Op("Dequantize", {b.Op("Quantize", {y}, to_bytes)});
  };
  const Value image = round(b.Reshape(x, {1, -1, 4, 16}), 0x1p-6);
  const Value depthwise = b.Op("Conv", {image, round(Noise(b, {16, 3, 3, 1}), 0x1p-6)},
                               {{"padding", "same"}, {"groups", 16}});
  return round(b.Op("Conv", {round(depthwise, 0x1p-4), round(Noise(b, {16, 1, 1, 16}), 0x1p-6)}),
               0x1p-3);
}

// A reference kernel with working tensors decides the shapes of those after it.
Value LateShapes(GraphBuilder& b, Value x) {
  const Value positive = b.Op("Less", {b.Constant(0.0f), b.Mean(x, 1)});
  const Value picked = b.Op("Gather", {x, b.Reshape(b.Op("NonZero", {positive}), {-1})});
  return b.Op("TopK", {Dense(b, picked), b.Ints({40})})[0];
}

// Stages allocate, or return memory of their own, at once or through a promise.
Value Stages(GraphBuilder& b, Value x) {
  static const Tensor kOwn = Random(2).Floats({4096, kColumns});
  static constexpr auto kLend = [](const Tensor& like) {
    return Tensor::Wrap(like.shape(), kOwn.data<float>());
  };
  const auto negate = [](Context& context, const Tensor& from) {
    absl::StatusOr<Tensor> to = context.Allocate(from.dtype(), from.shape());
    if (to.ok())
      std::ranges::transform(from.values<float>(), to->mutable_data<float>(), std::negate());
    return to;
  };
  const auto lend_later = [](const Tensor& like, Promise<Tensor> promise) {
    promise.Set(kLend(like));
  };
  const StageOptions same = {.output_types = {b.TypeOf(x)}};
  return b.Add(b.Stage(same, negate, x),
               b.Mul(b.Stage(same, kLend, x), b.Stage(same, lend_later, x)));
}

Value Strings(GraphBuilder& b, Value x) {
  const Value words = b.Constant(Tensor::FromVector<std::string>({"no", "yes"}));
  return b.Op("Gather", {words, b.Cast(b.Op("Less", {b.Constant(0.0f), x}), DType::kInt32)});
}

Value Fallback(GraphBuilder& b, Value x) {
  const Value extra = b.Input("extra", DType::kFloat32, {512, kColumns});
  b.MakeOptional(extra, Random(3).Floats({512, kColumns}));
  return b.Add(x, b.Mean(extra, 0));
}

Value Branches(GraphBuilder& b, Value x) {
  const auto step = [&](const Values& state) {
    const Value next = b.If(
        b.Op("Less", {state[0], b.Constant(1.0f)}), [&] { return std::vector{Dense(b, state[1])}; },
        [&] { return std::vector{b.Add(state[1], x)}; });
    return std::vector{b.Add(state[0], b.Constant(1.0f)), next};
  };
  const auto goes_on = [&](const Values& state) {
    return b.Op("Less", {state[0], b.Constant(2.f)});
  };
  return b.While({b.Constant(0.0f), x}, goes_on, step)[1];
}

Value Mapped(GraphBuilder& b, Value x) {
  return b.Map(b.Reshape(x, {2, -1, kColumns}), [&](Value half) { return Dense(b, half); });
}

// Two small requests fill a batch.
Value Batched(GraphBuilder& b, Value x) {
  GraphBuilder callee;
  callee.Output("y", Dense(callee, callee.Input("x", DType::kFloat32, {"n", "m", kColumns})));
  const Batching batching = {.max_rows = 2, .max_delay = absl::Milliseconds(20)};
  return b.Call(Must(callee.Finish()), {b.Reshape(x, {1, -1, kColumns})}, {.batching = batching});
}

Value Stateful(GraphBuilder& b, Value x) {
  const Value total =
      b.State("total", Random(4).Floats({1, kColumns}), {DType::kFloat32, {-1, kColumns}});
  const Value next = b.Add(total, Dense(b, x));
  b.Update(total, next);
  return next;
}

constexpr Subject kSubjects[] = {
    {"float kernels", FloatKernels, "Conv"}, {"integer kernels", IntegerKernels, "Quantized"},
    {"late shapes", LateShapes, "NonZero"},  {"stages", Stages, "Stage"},
    {"strings", Strings, "Gather"},          {"a fallback", Fallback, "ReduceMean"},
    {"If and While", Branches, "If"},        {"Map", Mapped, "Map"},
    {"a batched call", Batched, "Batch"},    {"a state", Stateful, "Stage"},
};

Graph GraphOf(const Subject& subject) {
  GraphBuilder b;
  b.Output("y", subject.build(b, b.Input("x", DType::kFloat32, {"rows", kColumns})));
  return Must(b.Finish());
}

// The life of an executor, in the same order each time: it is prepared, serves two streams at once,
// is replaced, and serves two more. Whatever fails is noted, and must then succeed.
class Career {
 public:
  // `answers` are those of a stream's two steps.
  Career(const Subject& subject, Tensor x, std::vector<Tensor> answers)
      : first_(GraphOf(subject)),
        second_(GraphOf(subject)),
        x_(std::move(x)),
        answers_(std::move(answers)) {}

  Allocator& allocator() { return *engine_.core().resources.allocator; }
  const std::vector<absl::Status>& errors() const { return errors_; }

  void Run() {
    std::optional<Executor> executor = Prepare();
    const int64_t weights = TrimmedBytes();
    Serve(*executor);
    if (Failed(executor->Replace(second_))) {
      CHECK(TrimmedBytes() == weights);
      Serve(*executor);
      CHECK_OK(executor->Replace(second_));
    }
    CHECK(TrimmedBytes() == weights);
    Serve(*executor);
    executor.reset();
    CHECK(TrimmedBytes() == 0);
  }

 private:
  Executor Prepare() {
    const absl::StatusOr<Executor> executor = engine_->Prepare(first_);
    if (!Failed(executor.status())) return *executor;
    CHECK(TrimmedBytes() == 0);
    return Must(engine_->Prepare(first_));
  }

  void Serve(const Executor& executor) {
    const int64_t weights = TrimmedBytes();
    Feed({Stream(executor), Stream(executor)});
    CHECK(TrimmedBytes() == weights);
  }

  void Feed(const std::vector<Stream>& streams) {
    const Tensor lent = Tensor::Wrap(x_.shape(), x_.data<float>());
    for (size_t step = 0; step < answers_.size(); ++step) {
      std::deque<Ending> endings;
      for (const Stream& stream : streams) stream.Submit({lent}, endings.emplace_back().callback());
      REQUIRE(Eventually([&] {
        engine_.RunUntilIdle();
        return std::ranges::all_of(endings, [](const Ending& ending) { return ending.calls == 1; });
      }));
      for (size_t i = 0; i < streams.size(); ++i) {
        absl::StatusOr<Outputs>& result = endings[i].result;
        if (Failed(result.status())) {
          streams[i].Reset();
          for (size_t again = 0; again <= step; ++again) result = streams[i].Run({lent});
        }
        CHECK_CLOSE(Must(std::move(result))[0], answers_[step], 1e-4);
      }
    }
  }

  bool Failed(const absl::Status& status) {
    if (!status.ok()) errors_.push_back(status);
    return !status.ok();
  }

  int64_t TrimmedBytes() {
    engine_->Trim();
    return engine_->counters().bytes_held;
  }

  const Graph first_;
  const Graph second_;
  const Tensor x_;
  const std::vector<Tensor> answers_;
  SeededEngine engine_{1, {.threads = 2, .max_requests = 2}};
  std::vector<absl::Status> errors_;
};

// The interpreter has no streams, and so vouches only for the first.
std::vector<Tensor> AnswersOf(const Subject& subject, const Tensor& x) {
  const Graph graph = GraphOf(subject);
  Engine engine({.threads = 1});
  const Stream stream(Must(engine.Prepare(graph)));
  const Trace trace;
  std::vector<Tensor> answers = {Must(stream.Run({x}, {.trace = trace}))[0],
                                 Must(stream.Run({x}))[0]};
  CHECK_CLOSE(answers[0], Must(Interpreter(graph).Run({x}))[0], 1e-3);
  CHECK(answers[0].size() > 0);
  CHECK(std::ranges::any_of(trace.Totals(), [&](const Trace::NodeTotal& node) {
    return node.op.find(subject.fires) != std::string::npos;
  }));
  return answers;
}

TEST_CASE("failing each allocation in turn fails at most one thing, and nothing is lost") {
  for (const Subject& subject : kSubjects) {
    const Tensor x = Random(5).Floats({6, kColumns});
    const std::vector<Tensor> answers = AnswersOf(subject, x);
    int64_t failures = 0;
    for (int64_t failing = 0;; ++failing) {
      CAPTURE(subject.name, failing);
      Career career(subject, x, answers);
      career.allocator().FailAllocation(failing);
      career.Run();
      if (career.allocator().failure_is_pending()) {
        CHECK(career.errors().empty());
        CHECK(failures >= 10);
        break;
      }
      // None fails if the memory was for a batch, whose calls then run alone.
      REQUIRE(career.errors().size() <= 1);
      if (career.errors().empty()) CHECK(subject.build == Batched);
      for (const absl::Status& error : career.errors()) {
        CHECK_ERROR(error, "RESOURCE_EXHAUSTED", "out of memory");
        ++failures;
      }
    }
  }
}

TEST_CASE("nothing as large as a tensor comes from anywhere but the allocator") {
  const Tensor x = Random(5).Floats({1024, kColumns});
  for (const Subject& subject : kSubjects) {
    CAPTURE(subject.name);
    const Graph graph = GraphOf(subject);
    Engine engine({.threads = 1});
    heap::largest_unaligned = 0;
    const Stream stream(Must(engine.Prepare(graph)));
    for (int step = 0; step < 2; ++step) CHECK_OK(stream.Run({x}));
    CHECK(heap::largest_unaligned < x.size_bytes() / 8);
  }
}

}  // namespace
}  // namespace troupe::test
