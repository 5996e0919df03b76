#include "test/soak/workload.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <filesystem>
#include <memory>
#include <mutex>
#include <numeric>
#include <random>
#include <thread>
#include <utility>

#include "test/soak/verdict.h"
#include "troupe/load.h"

namespace troupe::soak {
namespace {

using Results = std::vector<Value>;

constexpr int64_t kVocabulary = 50;
constexpr int64_t kFeatures = 16;

// Floats lie in [-1, 1), bytes are anything, and wider integers are less than `bound`.
Tensor Noise(DType dtype, Shape shape, uint64_t seed, int64_t bound = 2) {
  std::mt19937_64 random(seed);
  Tensor tensor = OrFail(Tensor::Zeros(dtype, std::move(shape)), "a random tensor");
  for (float& x : tensor.mutable_values<float>()) x = static_cast<float>(random() % 256) / 128 - 1;
  for (int8_t& x : tensor.mutable_values<int8_t>()) x = static_cast<int8_t>(random());
  for (uint8_t& x : tensor.mutable_values<uint8_t>()) x = static_cast<uint8_t>(random());
  for (int32_t& x : tensor.mutable_values<int32_t>()) x = static_cast<int32_t>(random() % bound);
  for (int64_t& x : tensor.mutable_values<int64_t>()) x = static_cast<int64_t>(random() % bound);
  return tensor;
}

Value Weights(GraphBuilder& b, Shape shape, int variant) {
  return b.Constant(Noise(DType::kFloat32, std::move(shape), variant));
}

// One in eight has an id that is past the vocabulary.
std::vector<Tensors> IdSamples(int count, absl::FunctionRef<Shape(int)> shape_of) {
  std::vector<Tensors> samples;
  for (int i = 0; i < count; ++i) {
    Tensor ids = Noise(DType::kInt64, shape_of(i), i, kVocabulary);
    if (i % 8 == 7 && ids.size() > 0) ids.mutable_values<int64_t>().back() = kVocabulary;
    samples.push_back({ids});
  }
  return samples;
}

Value Embed(GraphBuilder& b, Value ids, int variant) {
  const Value embedded = b.Op("Gather", {Weights(b, {kVocabulary, kFeatures}, variant), ids});
  return b.Relu(b.MatMul(embedded, Weights(b, {kFeatures, kFeatures}, variant)));
}

Graph Encoder(int variant) {
  GraphBuilder b;
  b.Output("hidden", Embed(b, b.Input("ids", DType::kInt64, {"rows", "length"}), variant));
  return OrFail(b.Finish(), "the encoder");
}

Value CallBatched(GraphBuilder& b, Value ids, int variant) {
  const Batching batching = {
      .max_rows = 6, .max_delay = absl::Microseconds(100), .buckets = {4, 8}};
  return b.Call(Encoder(variant), {ids}, {.name = "encoder", .batching = batching});
}

// Branches, and loops that are long enough to share.
Workload Convolutions() {
  const auto build = [](GraphBuilder& b, int variant, Engine&) -> Results {
    const Value x = b.Input("x", DType::kFloat32, {1, "height", "width", 3});
    const Value stem =
        b.Relu(b.Op("Conv", {x, Weights(b, {16, 3, 3, 3}, variant)}, {{"padding", "same"}}));
    const Value depthwise = b.Op("Conv", {stem, Weights(b, {16, 3, 3, 1}, variant)},
                                 {{"padding", "same"}, {"groups", 16}});
    const Value block = b.Add(b.Op("Conv", {depthwise, Weights(b, {16, 1, 1, 16}, variant)}), stem);
    const Value pooled = b.Op("MaxPool", {stem}, {{"window", {2, 2}}, {"strides", {2, 2}}});
    return {b.Mean(b.Reshape(block, {-1, 16}), 0), b.Mean(pooled, 1)};
  };
  std::vector<Tensors> samples;
  for (const int64_t size : {4, 9, 16, 40})
    samples.push_back({Noise(DType::kFloat32, {1, size, size + 3, 3}, size)});
  return {"convolutions", build, samples};
}

// More shapes than an executor keeps plans for, and some that depend on the data.
Workload Shapes() {
  const auto build = [](GraphBuilder& b, int variant, Engine&) -> Results {
    const Value ids = b.Input("ids", DType::kInt64, {"length"});
    const Value places = b.Reshape(b.Op("NonZero", {b.Op("Mod", {ids, b.Ints({3})})}), {-1});
    return {b.Mean(Embed(b, ids, variant), 0), Embed(b, b.Op("Gather", {ids, places}), variant)};
  };
  return {"shapes", build, IdSamples(160, [](int i) { return Shape{i + 1}; })};
}

Workload Loops() {
  const auto build = [](GraphBuilder& b, int variant, Engine&) -> Results {
    const Value limit = b.Input("limit", DType::kFloat32, {});
    const auto step = [&](const Values& state) -> Results {
      const Value grown = b.If(
          b.Op("Less", {state[0], b.Constant(3.0f)}),
          [&] {
            return Results{b.Concat({state[1], state[1]}, 0)};
          },
          [&] { return Results{b.Add(state[1], state[0])}; });
      return {b.Add(state[0], b.Constant(1.0f)), grown};
    };
    const Values last = b.While(
        {b.Constant(0.0f), Weights(b, {5}, variant)},
        [&](const Values& state) {
          return b.Op("Less", {state[0], limit});
        },
        step);
    return {last[1]};
  };
  std::vector<Tensors> samples;
  for (const float limit : {0.f, 1.f, 2.f, 5.f, 30.f}) samples.push_back({Tensor::Scalar(limit)});
  return {"loops", build, samples};
}

Workload Batches() {
  const auto build = [](GraphBuilder& b, int variant, Engine&) -> Results {
    return {CallBatched(b, b.Input("ids", DType::kInt64, {"rows", "length"}), variant)};
  };
  return {"batches", build, IdSamples(30, [](int i) { return Shape{1 + i % 3, 1 + i % 10}; })};
}

Workload Maps() {
  const auto build = [](GraphBuilder& b, int variant, Engine&) -> Results {
    const auto encode = [&](Value row) { return CallBatched(b, b.Reshape(row, {1, -1}), variant); };
    return {b.Map(b.Input("ids", DType::kInt64, {"items", 5}), encode, {.max_concurrency = 4})};
  };
  return {"maps", build, IdSamples(10, [](int i) { return Shape{i, 5}; })};
}

// Stands for another service: it keeps promises on a thread of its own, but drops those for ids
// that begin with 0.
class Backend {
 public:
  ~Backend() {
    std::unique_lock lock(mutex_);
    closed_ = true;
    lock.unlock();
    changed_.notify_one();
    thread_.join();
  }

  void Post(Tensor ids, Promise<Tensor> promise) {
    std::lock_guard lock(mutex_);
    calls_.emplace_back(std::move(ids), std::move(promise));
    changed_.notify_one();
  }

 private:
  using Calls = std::deque<std::pair<Tensor, Promise<Tensor>>>;

  void Serve() {
    for (Calls taken; !(taken = Take()).empty(); taken.clear()) {
      for (auto& [ids, promise] : taken) {
        if (*ids.data<int64_t>() != 0) promise.Set(ids);
      }
    }
  }

  Calls Take() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return closed_ || !calls_.empty(); });
    return std::exchange(calls_, {});
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  Calls calls_;
  bool closed_ = false;
  std::thread thread_{[this] { Serve(); }};
};

absl::StatusOr<Tensor> Tokenize(Context& context, const Tensor& words) {
  absl::StatusOr<Tensor> ids = context.Allocate(DType::kInt64, words.shape());
  if (!ids.ok()) return ids;
  context.ParallelFor(words.size(), 2000, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      ids->mutable_data<int64_t>()[i] = std::stoi(words.values<std::string>()[i]);
  });
  return ids;
}

// Stages that share a loop, throw, suspend, drop a promise, and run another executor.
Workload Stages() {
  const auto build = [backend = std::make_shared<Backend>()](GraphBuilder& b, int variant,
                                                             Engine& engine) -> Results {
    const auto fetch = [&remote = *backend](const Tensor& ids, Promise<Tensor> promise) {
      remote.Post(ids, std::move(promise));
    };
    const auto encode = [encoder = OrFail(engine.Prepare(Encoder(variant)), "the encoder")](
                            const Tensor& ids) -> absl::StatusOr<Tensor> {
      const absl::StatusOr<Outputs> outputs = encoder.Run({ids});
      if (!outputs.ok()) return outputs.status();
      return (*outputs)[0];
    };
    const TensorType type = {DType::kInt64, {1, "length"}};
    const Value words = b.Input("words", DType::kString, {1, "length"});
    const Value ids = b.Stage({.output_types = {type}}, Tokenize, words);
    const Value fetched = b.Stage({.max_concurrency = 3, .output_types = {type}}, fetch, ids);
    return {Embed(b, fetched, variant), b.Stage("encode", encode, fetched)};
  };
  std::vector<Tensors> samples;
  for (const char* first : {"1", "7", "12", "20", "33", "49", "0", "no number"}) {
    std::vector<std::string> words(samples.size() + 1, "5");
    words[0] = first;
    samples.push_back({*Tensor::FromVector({1, std::ssize(words)}, words)});
  }
  return {"stages", build, samples};
}

// A tensor's state and a stage's own, and a serial stage.
Workload States() {
  const auto build = [](GraphBuilder& b, int variant, Engine&) -> Results {
    const Value x = b.Input("x", DType::kFloat32, {1, kFeatures});
    const Value total = b.State("total", Noise(DType::kFloat32, {1, kFeatures}, 0));
    const Value next = b.Add(total, b.MatMul(x, Weights(b, {kFeatures, kFeatures}, variant)));
    b.Update(total, next);
    const Value history = b.State("history", [] { return std::vector<float>(); });
    const auto note = [](std::vector<float> so_far, const Tensor& latest) {
      so_far.push_back(*latest.data<float>());
      return std::tuple(so_far, Tensor::Scalar(std::reduce(so_far.begin(), so_far.end())));
    };
    const Values noted = b.Stage({.max_concurrency = 1}, note, history, next);
    b.Update(history, noted[0]);
    return {next, noted[1]};
  };
  return {"states", build, {{Noise(DType::kFloat32, {1, kFeatures}, 7)}}};
}

}  // namespace

std::vector<Workload> BuiltInWorkloads() {
  return {Convolutions(), Shapes(), Loops(), Batches(), Maps(), Stages(), States()};
}

Workload WorkloadOfFile(const std::string& path) {
  const auto build = [path](GraphBuilder& b, int, Engine&) -> Results {
    const Graph model = OrFail(Load(path), "loading");
    std::vector<Value> inputs;
    for (const Port& port : model.inputs())
      inputs.push_back(port.optional ? Value() : b.Input(port.name, port.type));
    const Values outputs = b.Call(model, inputs);
    return {outputs.begin(), outputs.end()};
  };
  const Graph model = OrFail(Load(path), "loading");
  std::vector<Tensors> samples;
  for (const int64_t free_size : {1, 2, 3, 8, 16}) {
    Tensors& sample = samples.emplace_back();
    for (const Port& port : model.inputs()) {
      if (port.optional) continue;
      Shape shape;
      for (const Dim& dim : port.type.dims.value_or(Dims()))
        shape.push_back(dim.is_constant() ? dim.size() : free_size);
      sample.push_back(Noise(port.type.dtype, shape, free_size));
    }
  }
  return {std::filesystem::path(path).stem(), build, samples, /*is_interpreted=*/false};
}

}  // namespace troupe::soak
