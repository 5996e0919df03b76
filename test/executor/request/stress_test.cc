// Many requests, and things that happen to them at random moments.
#include <sched.h>

#include <algorithm>
#include <barrier>
#include <deque>
#include <filesystem>
#include <future>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>

#include "absl/time/clock.h"
#include "oneapi/tbb/parallel_for.h"
#include "oneapi/tbb/task_arena.h"
#include "test/executor/engines.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

namespace troupe::test {
namespace {

constexpr int kWidth = 3000;

// Two branches of kernels, a serial stage, an asynchronous one and a loop. It gives 3x + 1, and
// throws for one x in a hundred.
Graph Obstacles(Occupancy* occupancy = nullptr) {
  GraphBuilder b;
  const Value x = b.Input("x", DType::kFloat32, {kWidth});
  const auto check = [occupancy](Context& context, const Tensor& tensor) {
    if (static_cast<int>(*tensor.data<float>()) % 100 == 99) throw std::runtime_error("unlucky");
    context.ParallelFor(4, 1e4, [&](int64_t, int64_t) {
      if (occupancy == nullptr) return;
      occupancy->Enter();
      std::this_thread::yield();
      occupancy->Leave();
    });
    return tensor;
  };
  const std::vector<TensorType> type = {b.TypeOf(x)};
  const Value checked = b.Stage({.name = "check", .output_types = type}, check, x);
  const Value serial = b.Stage(
      {.max_concurrency = 1, .output_types = type}, [](const Tensor& tensor) { return tensor; },
      b.Relu(x));
  const Value later = b.Stage(
      {.output_types = type},
      [](const Tensor& tensor, Promise<Tensor> promise) { promise.Set(tensor); }, x);
  const Values counted = b.While(
      {b.Constant(0.0f)},
      [&](const Values& state) {
        return b.Op("Less", {state, b.Constant(1.0f)});
      },
      [&](const Values& state) { return std::vector{b.Add(state, b.Constant(0.5f))}; });
  b.Output("y", b.Add(b.Add(checked, serial), b.Add(later, counted)));
  return Must(b.Finish());
}

Tensor Filled(int value) { return Tensor::FromVector(std::vector<float>(kWidth, value)); }

// Whether the request for `x` ended in one of the ways that it may.
bool EndedWell(int x, const absl::StatusOr<Outputs>& result, bool may_stop) {
  if (result.ok()) return x % 100 != 99 && SameBits((*result)[0], Filled(3 * x + 1));
  if (absl::IsUnknown(result.status())) return x % 100 == 99;
  return may_stop &&
         (absl::IsCancelled(result.status()) || absl::IsDeadlineExceeded(result.status()));
}

void CheckBooks(const Counters& counters, int64_t requests) {
  CHECK(counters.queued + counters.running + counters.input_bytes == 0);
  CHECK(counters.succeeded + counters.failed + counters.cancelled + counters.expired +
            counters.refused ==
        requests);
}

// Submits requests whose handles, inputs and executors go, and which are cancelled, at random
// moments. `pause` lets some work happen.
class Havoc {
 public:
  Havoc(uint64_t seed, bool with_deadlines) : random_(seed), with_deadlines_(with_deadlines) {}

  void Wreak(const Executor& executor, int requests, const std::function<void(Random&)>& pause) {
    std::vector<Request> handles;
    for (int i = 0; i < requests; ++i) {
      const auto x = static_cast<int>(random_.Int(0, 999));
      RunOptions options{.priority = static_cast<int>(random_.Int(0, 2)),
                         .when_full = WhenFull::kWait};
      if (with_deadlines_ && random_.OneIn(4))
        options.deadline = absl::Now() + absl::Microseconds(random_.Int(0, 300));
      // Lent memory is freed by the callback, so that any later touch is caught.
      auto memory = std::make_shared<Tensor>(Filled(x));
      const Tensor input =
          random_.OneIn(2) ? *memory : Tensor::Wrap({kWidth}, memory->data<float>());
      handles.push_back(executor.Submit(
          {input}, options, [this, x, memory, &calls = calls_.emplace_back(0)](const auto& result) {
            *memory = Tensor();
            wrong_ += EndedWell(x, result, /*may_stop=*/true) ? 0 : 1;
            ++calls;
          }));
      pause(random_);
      std::swap(handles[random_.Int(0, std::ssize(handles) - 1)], handles.back());
      if (random_.OneIn(3)) handles.back().Cancel();
      if (random_.OneIn(2)) handles.pop_back();
    }
  }

  bool AllEnded() const {
    return std::ranges::all_of(calls_, [](const auto& calls) { return calls > 0; });
  }
  void Check() const {
    CHECK(wrong_ == 0);
    CHECK(std::ranges::all_of(calls_, [](const auto& calls) { return calls == 1; }));
  }

 private:
  Random random_;
  bool with_deadlines_;
  std::deque<std::atomic<int>> calls_;
  std::atomic<int> wrong_ = 0;
};

TEST_CASE("64 threads call Run on a budget of two, and one request in a hundred throws") {
  Occupancy occupancy;
  Engine engine({.threads = 2});
  const Executor executor = Must(engine.Prepare(Obstacles(&occupancy)));
  std::atomic<int> wrong = 0;
  OnThreads(64, [&](int thread) {
    for (int x = 25 * thread; x < 25 * (thread + 1); ++x)
      wrong += EndedWell(x, executor.Run({Filled(x)}), false) ? 0 : 1;
  });
  CHECK(wrong == 0);
  CHECK(occupancy.peak() <= 2);
  CHECK(engine.counters().failed == 16);
  CheckBooks(engine.counters(), 1600);
}

TEST_CASE("on seeded schedules, every request ends once whatever happens to it") {
  const Graph graph = Obstacles();
  for (uint64_t seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    Havoc havoc(seed, /*with_deadlines=*/false);
    SeededEngine engine(seed);
    havoc.Wreak(Must(engine->Prepare(graph)), 30, [&](Random& random) {
      for (int64_t steps = random.Int(0, 30); steps > 0; --steps) engine.Step();
      if (random.OneIn(10)) engine->Trim();
    });
    if (seed % 2 == 0) engine.core().Close();  // As the engine's destructor does.
    engine.RunUntilIdle();
    havoc.Check();
    CheckBooks(engine->counters(), 30);
    engine->Trim();
    CHECK(engine->counters().bytes_held == 0);
  }
}

TEST_CASE("on threads, cancels, deadlines and the engine's end race completion") {
  const Graph graph = Obstacles();
  for (uint64_t seed = 0; seed < 12; ++seed) {
    std::deque<Havoc> havocs;
    for (int thread = 0; thread < 3; ++thread)
      havocs.emplace_back(3 * seed + thread, /*with_deadlines=*/true);
    std::optional<Engine> engine(std::in_place,
                                 EngineOptions{.threads = 1 + static_cast<int>(seed % 3)});
    const Executor executor = Must(engine->Prepare(graph, {.max_requests = 16}));
    OnThreads(3, [&](int thread) {
      havocs[thread].Wreak(executor, 100, [&](Random& random) {
        if (random.OneIn(3)) std::this_thread::yield();
        if (random.OneIn(50)) engine->Trim();
      });
    });
    if (seed % 2 == 0)
      CHECK(Eventually([&] { return std::ranges::all_of(havocs, &Havoc::AllEnded); }));
    engine.reset();
    for (const Havoc& havoc : havocs) havoc.Check();
    CheckBooks(executor.counters(), 300);
  }
}

void SetAffinityOfAllThreads(const cpu_set_t& cpus) {
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    sched_setaffinity(std::stoi(task.path().filename()), sizeof cpus, &cpus);
  }
}

TEST_CASE("an engine has one thread if the process has one CPU, and not if only its caller has") {
  cpu_set_t allowed;
  REQUIRE(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
  int last = CPU_SETSIZE - 1;  // So that it is not CPU 0.
  while (!CPU_ISSET(last, &allowed)) --last;
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(last, &only);
  const bool pins_process = GENERATE(true, false);
  const int expected = pins_process ? 1 : Engine().threads();
  const Graph graph = Obstacles();
  int threads = 0;
  Ending ending;
  if (pins_process) SetAffinityOfAllThreads(only);
  OnThreads(1, [&](int) {
    sched_setaffinity(0, sizeof only, &only);
    Engine engine;
    threads = engine.threads();
    engine.Prepare(graph)->Submit({Filled(1)}, ending.callback()).Wait();
  });
  SetAffinityOfAllThreads(allowed);
  CHECK(threads == expected);
  CHECK(EndedWell(1, ending.result, false));
}

#ifndef __SANITIZE_THREAD__  // It cannot see into the packaged oneTBB.
TEST_CASE("an engine may borrow the host's arena, and be used from inside it") {
  tbb::task_arena arena(2);
  Engine engine({.threads = 2, .enqueue = InArena(arena)});
  const Executor executor = Must(engine.Prepare(Obstacles()));
  // It waits outside the engine, which would otherwise start a thread if the arena's came late.
  std::promise<int> index_in_arena;
  const Request request = executor.Submit({Filled(1)}, [&](const auto& result) {
    index_in_arena.set_value(result.ok() ? tbb::this_task_arena::current_thread_index() : -1);
  });
  CHECK(index_in_arena.get_future().get() >= 0);
  request.Wait();
  CHECK(arena.execute([&] { return EndedWell(2, executor.Run({Filled(2)}), false); }));
}

TEST_CASE("requests complete while all of oneTBB's threads wait for them") {
  tbb::task_arena host;
  const bool borrows = GENERATE(false, true);
  EngineOptions options = {.threads = 1};
  if (borrows) options.enqueue = InArena(host);
  Engine engine(options);
  const Executor executor = Must(engine.Prepare(Obstacles()));
  std::atomic<int> right = 0;
  host.execute([&] {
    tbb::parallel_for(0, 40, [&](int x) {
      const Request request = executor.Submit({Filled(x)}, nullptr);
      request.Wait();
      right += EndedWell(x, executor.Run({Filled(x)}), false) ? 1 : 0;
    });
  });
  CHECK(right == 40);
}
#endif

#ifdef __SANITIZE_ADDRESS__
TEST_CASE("tasks that oneTBB has yet to reach do not look like leaks") {
  const int workers = std::max(tbb::this_task_arena::max_concurrency() - 1, 1);
  tbb::task_arena host(workers, /*reserved_for_masters=*/0);
  const auto meeting = std::make_shared<std::barrier<>>(workers + 1);
  for (int i = 0; i < workers; ++i) {
    host.enqueue([meeting] {
      meeting->arrive_and_wait();
      meeting->arrive_and_wait();
    });
  }
  meeting->arrive_and_wait();
  for (int i = 0; i < 4; ++i) {
    Engine engine({.threads = 2});
    Must(engine.Prepare(Obstacles())).Submit({Filled(0)}, nullptr).Wait();
  }
  CHECK(__lsan_do_recoverable_leak_check() == 0);
  meeting->arrive_and_wait();
}
#endif

TEST_CASE("Run completes although the host never gets to the engine's tasks") {
  std::mutex mutex;
  std::vector<std::function<void()>> neglected;
  {
    Engine engine({.threads = 2, .enqueue = [&](std::function<void()> task) {
                     const std::lock_guard lock(mutex);
                     neglected.push_back(std::move(task));
                   }});
    const Executor executor = Must(engine.Prepare(Obstacles()));
    const Request ahead = executor.Submit({Filled(0)}, nullptr);
    CHECK(EndedWell(1, executor.Run({Filled(1)}), false));
    ahead.Wait();
    CHECK_OK(ahead.status());
  }
  REQUIRE_FALSE(neglected.empty());
  for (const auto& task : neglected) task();  // Too late, and harmless.
}

// A host that keeps the engine's tasks, and runs them only when told.
class IdleHost {
 public:
  EngineOptions Options() {
    return {.threads = 2, .enqueue = [this](std::function<void()> task) {
              const std::lock_guard lock(mutex_);
              if (std::exchange(is_full_, false)) throw std::runtime_error("the queue is full");
              tasks_.push_back(std::move(task));
            }};
  }
  void RefuseNext() {
    const std::lock_guard lock(mutex_);
    is_full_ = true;
  }
  size_t RunTasks() {
    std::unique_lock lock(mutex_);
    const std::vector<std::function<void()>> tasks = std::exchange(tasks_, {});
    lock.unlock();
    for (const auto& task : tasks) task();
    return tasks.size();
  }

 private:
  std::mutex mutex_;
  std::vector<std::function<void()>> tasks_;
  bool is_full_ = false;
};

Graph Holding(std::optional<Promise<int>>& held) {
  return OneStage({}, [&held](int, Promise<int> promise) { held = std::move(promise); });
}

TEST_CASE("an engine can be destroyed although the host never gets to its tasks") {
  IdleHost host;
  std::optional<Promise<int>> held;
  Ending ending;
  {
    Engine engine(host.Options());
    Must(engine.Prepare(Holding(held))).Submit({0}, ending.callback());
    host.RunTasks();
    REQUIRE(held.has_value());
  }
  CHECK_ERROR(ending.result, "CANCELLED");
}

TEST_CASE("an engine that a callback has destroyed asks nothing more of the host") {
  IdleHost host;
  auto engine = std::make_unique<Engine>(host.Options());
  const std::weak_ptr<Allocator> memory = EngineAccess::Core(*engine).resources.allocator;
  GraphBuilder b;
  const Value first = b.Stage(
      "destroy", [&](int x) { return engine.reset(), host.RunTasks(), x; }, b.Input<int>("x"));
  // Stages that have not been timed are offered to other threads.
  for (const char* name : {"a", "b", "c"})
    b.Stage(
        name, [](int) {}, first);
  Ending ending;
  Must(engine->Prepare(Must(b.Finish()))).Submit({0}, ending.callback());
  host.RunTasks();
  CHECK(Eventually([&] { return memory.expired(); }));
  CHECK(ending.calls == 1);
  CHECK(host.RunTasks() == 0);
}

TEST_CASE("work for which the host had no room is offered to it again") {
  IdleHost host;
  std::optional<Promise<int>> held;
  Engine engine(host.Options());
  const Request request = Must(engine.Prepare(Holding(held))).Submit({0}, nullptr);
  host.RunTasks();
  host.RefuseNext();
  held->Set(1);
  CHECK(Eventually([&] { return host.RunTasks(), request.done(); }));
  CHECK_OK(request.status());
}

TEST_CASE("a Run for which the host's threads do not come still returns at its deadline") {
  IdleHost host;
  Engine engine(host.Options());
  GraphBuilder b;
  const Value forever = b.Constant(Tensor::Scalar(true));
  b.Output("y", b.While(
                    {b.Input("x", DType::kFloat32, {})}, [&](const Values&) { return forever; },
                    [&](const Values& x) { return std::vector{b.Relu(x[0])}; })[0]);
  const Executor endless = Must(engine.Prepare(Must(b.Finish())));
  const Request ahead = endless.Submit({Tensor::Scalar(1.f)}, nullptr);
  CHECK_ERROR(
      endless.Run({Tensor::Scalar(1.f)}, {.deadline = absl::Now() + absl::Milliseconds(50)}),
      "DEADLINE_EXCEEDED");
  CHECK_FALSE(ahead.done());
}

}  // namespace
}  // namespace troupe::test
