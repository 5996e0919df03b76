// What free shapes cost, in time and in memory. The model's inputs must be [batch, length], like a
// text encoder's, and take lengths up to 100.

#include <cstdio>
#include <mutex>
#include <thread>

#include "bench/support/measure.h"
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

// Two threads call Run at once. Each call's length comes from `choose`, and its time goes by that.
std::vector<std::vector<double>> TimeRuns(const Executor& executor,
                                          const std::vector<int64_t>& lengths, double seconds,
                                          const std::function<size_t(size_t call)>& choose) {
  std::vector<std::vector<double>> times(lengths.size());
  std::mutex mutex;
  const auto work = [&](size_t call) {
    for (const Clock::time_point begin = Clock::now(); SecondsSince(begin) < seconds; ++call) {
      Inputs inputs = OfShape(executor, 1, lengths[choose(call)]);
      const Clock::time_point start = Clock::now();
      Require(executor.Run(std::move(inputs)));
      const double elapsed = SecondsSince(start);
      std::lock_guard lock(mutex);
      times[choose(call)].push_back(elapsed);
    }
  };
  std::thread other(work, 1);
  work(0);
  other.join();
  return times;
}

void ShowInterleaving(const Executor& executor) {
  const std::vector<int64_t> lengths = {8, 24, 61, 100};
  std::vector<std::vector<double>> fixed(lengths.size());
  std::vector<std::vector<double>> mixed(lengths.size());
  for (int round = 0; round < 7; ++round) {
    const auto all =
        TimeRuns(executor, lengths, 0.4, [&](size_t call) { return call % lengths.size(); });
    for (size_t i = 0; i < lengths.size(); ++i) {
      mixed[i].push_back(Median(all[i]));
      fixed[i].push_back(Median(TimeRuns(executor, lengths, 0.1, [&](size_t) { return i; })[i]));
    }
  }
  PrintHeader({"Length", "One shape (µs)", "Interleaved (µs)", "Ratio"});
  for (size_t i = 0; i < lengths.size(); ++i) {
    PrintRow({std::to_string(lengths[i]), Fixed(Median(fixed[i]) * 1e6, 0),
              Fixed(Median(mixed[i]) * 1e6, 0), Fixed(Median(mixed[i]) / Median(fixed[i]), 2)});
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
    const troupe::Executor executor = Require(engine.Prepare(Require(troupe::Load(argv[1]))));
    troupe::bench::ShowSharing(engine, executor);
    troupe::bench::ShowInterleaving(executor);
  }
  troupe::Engine engine;
  troupe::bench::ShowMemory(engine, Require(engine.Prepare(Require(troupe::Load(argv[2])))));
}
