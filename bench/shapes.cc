// What free shapes cost, in time and in memory. The model's inputs must be [batch, length], like a
// text encoder's, and take lengths up to 100.

#include <algorithm>
#include <cstdio>
#include <mutex>
#include <thread>

#include "bench/support/measure.h"
#include "troupe/builder.h"
#include "troupe/engine.h"
#include "troupe/load.h"

namespace troupe::bench {
namespace {

Inputs OfShape(const Executor& executor, int64_t batch, int64_t length) {
  Inputs inputs;
  for (const Port& port : executor.inputs())
    inputs.Add(InputFor({port.type.dtype, {batch, length}}));
  return inputs;
}

// The model behind inputs of one fixed length. It shares the model's packed weights.
Graph OfFixedLength(const Graph& model, int64_t length) {
  GraphBuilder b;
  std::vector<Value> inputs;
  for (const Port& port : model.inputs())
    inputs.push_back(b.Input(port.name, port.type.dtype, {1, length}));
  b.Output("y", b.Call(model, inputs)[0]);
  return Require(b.Finish());
}

struct Route {
  Executor executor;
  int64_t length;
};

// Two threads take the routes in turn, at once. The result is each route's median time.
std::vector<double> TimeRuns(absl::Span<const Route> routes, double seconds) {
  std::vector<std::vector<double>> times(routes.size());
  std::mutex mutex;
  const auto work = [&](size_t call) {
    for (const Clock::time_point begin = Clock::now(); SecondsSince(begin) < seconds; ++call) {
      const auto& [executor, length] = routes[call % routes.size()];
      Inputs inputs = OfShape(executor, 1, length);
      const Clock::time_point start = Clock::now();
      Require(executor.Run(std::move(inputs)));
      const double elapsed = SecondsSince(start);
      std::lock_guard lock(mutex);
      times[call % routes.size()].push_back(elapsed);
    }
  };
  std::thread other(work, 1);
  work(0);
  other.join();
  std::vector<double> medians(routes.size());
  std::ranges::transform(times, medians.begin(), Median);
  return medians;
}

// A short run is bound by reading the weights, and so by what else the caches hold. The last column
// has the same mix of lengths on both sides, and shows the cost of free shapes alone.
void ShowInterleaving(Engine& engine, const Graph& model, const Executor& executor) {
  std::vector<Route> free;
  std::vector<Route> fixed;
  for (const int64_t length : {8, 24, 61, 100}) {
    free.push_back({executor, length});
    fixed.push_back({Require(engine.Prepare(OfFixedLength(model, length))), length});
  }
  struct Times {
    std::vector<double> mixed, alone, fixed_mixed;
  };
  std::vector<Times> times(free.size());
  for (int round = 0; round < 9; ++round) {
    const std::vector<double> mixed = TimeRuns(free, 0.4);
    const std::vector<double> fixed_mixed = TimeRuns(fixed, 0.4);
    for (size_t i = 0; i < free.size(); ++i) {
      times[i].mixed.push_back(mixed[i]);
      times[i].fixed_mixed.push_back(fixed_mixed[i]);
      times[i].alone.push_back(TimeRuns({&fixed[i], 1}, 0.1)[0]);
    }
  }
  PrintHeader({"Length", "Interleaved on one executor (µs)", "/ a fixed shape alone",
               "/ fixed shapes, interleaved"});
  for (size_t i = 0; i < free.size(); ++i) {
    const double mixed = Median(times[i].mixed);
    PrintRow({std::to_string(free[i].length), Fixed(mixed * 1e6, 0),
              Fixed(mixed / Median(times[i].alone), 2),
              Fixed(mixed / Median(times[i].fixed_mixed), 2)});
  }
}

void ShowMemory(Engine& engine, const Executor& executor) {
  PrintHeader({"After", "Engine's MB", "Resident MB"});
  const auto show = [&](const std::string& when) {
    PrintRow({when, Fixed(static_cast<double>(engine.counters().bytes_held) / (1 << 20), 1),
              Fixed(ResidentMegabytes(), 1)});
  };
  engine.Trim();
  show("a trim");
  constexpr int64_t kShapes = 10'000;
  for (int64_t i = 1; i <= kShapes; ++i) {
    const int64_t scattered = i * 7919 % kShapes;  // Each once, since 7919 is prime.
    Require(executor.Run(OfShape(executor, 1 + scattered / 100, 1 + scattered % 100)));
    if (i % (kShapes / 4) == 0) show(std::to_string(i) + " shapes");
  }
  Require(executor.Run(OfShape(executor, 2000, 100)));
  show("one run 20 times the largest");
  engine.Trim();
  show("a trim");
}

void ShowSharing(Engine& engine, const Executor& executor) {
  Require(executor.Run(OfShape(executor, 1, 100)));
  const auto held = [&] { return static_cast<double>(engine.counters().bytes_held) / (1 << 20); };
  const double alone = held();
  std::vector<Request> requests;
  requests.reserve(16);
  for (int i = 0; i < 16; ++i)
    requests.push_back(executor.Submit(OfShape(executor, 1, 100), nullptr));
  for (const Request& request : requests) request.Wait();
  std::printf("\nThe engine holds %.1f MB after one request, and %.1f MB after 16 at once.\n",
              alone, held());
}

}  // namespace
}  // namespace troupe::bench

int main(int argc, char** argv) {
  using troupe::bench::Require;
  if (argc != 3) {
    std::fputs("usage: bench_shapes MODEL_TO_TIME SMALL_MODEL_FOR_MANY_SHAPES\n", stderr);
    return 2;
  }
  {
    troupe::Engine engine({.threads = 2});
    const troupe::Graph model = Require(troupe::Load(argv[1]));
    const troupe::Executor executor = Require(engine.Prepare(model));
    troupe::bench::ShowSharing(engine, executor);
    troupe::bench::ShowInterleaving(engine, model, executor);
  }
  troupe::Engine engine;
  troupe::bench::ShowMemory(engine, Require(engine.Prepare(Require(troupe::Load(argv[2])))));
}
