#include "actor/pool.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <deque>
#include <functional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "actor/join_mailbox.h"
#include "test/actor/tasks.h"
#include "test/support/seeded_scheduler.h"
#include "test/support/tensors.h"
#include "test/support/threads.h"

namespace troupe::actor {
namespace {

using test::Eventually;

// Runs a random graph of joins, and returns the order of its firings; -1 marks one that came too
// early.
std::vector<int> RunRandomJoins(Pool& pool, uint64_t seed) {
  constexpr int kNodes = 60;
  test::Random random(seed);
  std::vector<std::vector<int>> successors(kNodes);
  std::vector<std::vector<int>> slots(kNodes);
  for (int node = 1; node < kNodes - 1; ++node) {
    for (int64_t edges = random.Int(1, 3); edges > 0; --edges)
      successors[random.Int(0, node - 1)].push_back(node);
  }
  for (int node = 0; node < kNodes - 1; ++node) successors[node].push_back(kNodes - 1);
  std::vector<std::vector<size_t>> ports(kNodes);
  for (int node = 0; node < kNodes; ++node) {
    for (const int to : successors[node]) {
      ports[node].push_back(slots[to].size());
      slots[to].push_back(0);
    }
  }

  Job job(pool, 0, 0);
  std::deque<JoinMailbox> mailboxes;
  std::deque<Task> tasks;
  std::vector<int> order(kNodes);
  std::atomic<int> fired = 0;
  for (int node = 0; node < kNodes; ++node) {
    mailboxes.emplace_back(slots[node].size());
    const auto fire = [&, node](Worker& worker) {
      order[fired++] = std::ranges::count(slots[node], 0) == 0 ? node : -1;
      if (node == kNodes - 1) return Pool::Finish(job);
      for (size_t i = 0, count = successors[node].size(); i < count; ++i) {
        const int to = successors[node][i];
        if (mailboxes[to].Post(slots[to][ports[node][i]], 1)) worker.Ready(tasks[to]);
      }
    };
    tasks.emplace_back(job, fire, random.Pick<uint32_t>({0, kHandOffNs, kWakeNs, kUnknownCost}));
  }
  pool.Run(tasks[0]);
  return order;
}

bool EachFiredOnceInTime(const std::vector<int>& order) {
  const std::set<int> distinct(order.begin(), order.end());
  return distinct.size() == order.size() && !distinct.contains(-1);
}

TEST_CASE("a join fires once, after all its messages, from many callers at once") {
  const int permits = GENERATE(1, 2, 5, 64);
  Pool pool(permits, Topology::Flat(permits), RealScheduler(permits));
  std::atomic<int> wrong = 0;
  test::OnThreads(4, [&](int thread) {
    for (int run = 0; run < 40; ++run)
      wrong += EachFiredOnceInTime(RunRandomJoins(pool, 100 * thread + run)) ? 0 : 1;
  });
  CHECK(wrong == 0);
}

TEST_CASE("a seed replays its schedule, and other seeds give others") {
  const auto run = [](uint64_t seed) {
    Pool pool(2, Topology::Flat(2), std::make_unique<SeededScheduler>(seed));
    return RunRandomJoins(pool, 1);
  };
  std::set<std::vector<int>> orders;
  for (uint64_t seed = 0; seed < 20; ++seed) {
    CHECK(EachFiredOnceInTime(run(seed)));
    CHECK(run(seed) == run(seed));
    orders.insert(run(seed));
  }
  CHECK(orders.size() == 20);
}

TEST_CASE("no more threads compute than there are permits, and all permits are used") {
  constexpr int kPermits = 3;
  Pool pool(kPermits, Topology::Flat(kPermits), RealScheduler(kPermits));
  test::Occupancy occupancy;
  std::atomic<int> done = 0;
  std::deque<Job> jobs;
  std::deque<Task> tasks;
  for (int i = 0; i < 12; ++i) {
    tasks.emplace_back(jobs.emplace_back(pool, 0, i), [&](Worker&) {
      occupancy.Enter();
      Eventually([&] { return occupancy.peak() >= kPermits; });
      std::this_thread::sleep_for(std::chrono::microseconds(200));
      occupancy.Leave();
      ++done;
    });
  }
  for (Task& task : tasks) task.Publish();
  CHECK(Eventually([&] { return done == 12; }));
  CHECK(occupancy.peak() == kPermits);
  pool.Shutdown();
}

TEST_CASE("work goes by priority and then age, and an urgent job cuts in between firings") {
  Pool pool(1, Topology::Flat(1), RealScheduler(1));
  Job running(pool, 0, 1);
  Job older(pool, 0, 2);
  Job newer(pool, 0, 3);
  Job urgent(pool, 5, 4);
  std::string order;
  std::atomic<bool> done = false;
  Task newer_task(newer, [&](Worker&) {
    order += "newer";
    done = true;
  });
  Task older_task(older, [&](Worker&) { order += "older "; });
  Task urgent_task(urgent, [&](Worker&) { order += "urgent "; });
  Task second(
      running, [&](Worker&) { order += "second "; }, 0);
  Task first(running, [&](Worker& worker) {
    for (Task* task : {&newer_task, &older_task, &urgent_task}) task->Publish();
    worker.Ready(second);
  });
  first.Publish();
  REQUIRE(Eventually([&] { return done.load(); }));
  CHECK(order == "urgent second older newer");
  pool.Shutdown();
}

TEST_CASE("a job that has stopped is drained while every permit is busy") {
  Pool pool(1, Topology::Flat(1), RealScheduler(1));
  Job busy(pool, 0, 0);
  Job job(pool, 0, 1);
  std::atomic<bool> is_busy = false;
  std::atomic<bool> was_drained = false;
  Task hog(busy, [&](Worker&) {
    is_busy = true;
    Eventually([&] { return was_drained.load(); });
  });
  hog.Publish();
  REQUIRE(Eventually([&] { return is_busy.load(); }));
  Task task(job, [&](Worker& worker) { was_drained = worker.permit() == kNoPermit; });
  task.Publish();
  ActivationList withdrawn = Pool::Stop(job);
  CHECK_FALSE(pool.has_waiting_work());
  REQUIRE(withdrawn.size() == 1);
  pool.Publish(std::move(withdrawn));
  CHECK(Eventually([&] { return was_drained.load(); }));
  pool.Shutdown();
}

TEST_CASE("ready work is not stranded behind a long firing") {
  Pool pool(2, Topology::Flat(2), RealScheduler(2));
  Job job(pool, 0, 0);
  std::atomic<bool> cheap_fired = false;
  bool overlapped = false;
  Task cheap(
      job, [&](Worker&) { cheap_fired = true; }, 0);
  Task slow(job, [&](Worker&) {
    overlapped = Eventually([&] { return cheap_fired.load(); });
    Pool::Finish(job);
  });
  Task first(job, [&](Worker& worker) {
    worker.Ready(slow);
    worker.Ready(cheap);
  });
  pool.Run(first);
  CHECK(overlapped);
  pool.Shutdown();
}

TEST_CASE("a suspended firing is resumed from another thread, also in a nested job on one permit") {
  Pool pool(1, Topology::Flat(1), RealScheduler(1));
  Job outer(pool, 0, 0);
  std::thread device;
  bool resumed = false;
  Task first(outer, [&](Worker&) {
    Job inner(pool, 0, 0);
    Task resume(inner, [&](Worker&) {
      resumed = true;
      Pool::Finish(inner);
    });
    Task suspend(inner, [&](Worker&) {
      device = std::thread([&] {
        std::this_thread::sleep_for(std::chrono::milliseconds(2));
        resume.Publish();
      });
    });
    pool.Run(suspend);
    Pool::Finish(outer);
  });
  pool.Run(first);
  device.join();
  CHECK(resumed);
}

TEST_CASE("groups share a thread by the cost of their jobs, however many each has queued") {
  auto* const scheduler = new SeededScheduler(1);
  Pool pool(1, Topology::Flat(1), std::unique_ptr<Scheduler>(scheduler));
  JobGroup dear(pool);
  JobGroup cheap(pool);
  std::string order;
  std::deque<Job> jobs;
  std::deque<Task> tasks;
  for (int i = 0; i < 12; ++i) {
    const bool is_dear = i < 6;
    jobs.emplace_back(pool, 0, i, is_dear ? &dear : &cheap)
        .set_expected_ns(is_dear ? 30'000 : 10'000);
    tasks.emplace_back(jobs.back(), [&, is_dear](Worker&) { order += is_dear ? 'D' : 'c'; })
        .Publish();
  }
  scheduler->RunUntilIdle();
  CHECK(order == "DcccDcccDDDD");
}

TEST_CASE("work that a firing has queued goes to another thread if that firing takes long") {
  Pool pool(2, Topology::Flat(2), RealScheduler(2));
  Job busy(pool, 0, 0);
  Job slow(pool, 0, 1);
  Job behind(pool, 0, 2);
  std::atomic<bool> is_spinning = false;
  std::atomic<bool> has_fired = false;
  std::atomic<int> ended = 0;
  bool overlapped = false;
  // It always has work in its own queue, so its thread never steals.
  Task spin(busy, [&](Worker&) {
    is_spinning = true;
    has_fired ? void(++ended) : spin.Publish();
  });
  Task queued(behind, [&](Worker&) { has_fired = true; });
  Task wait(slow, [&](Worker&) {
    Eventually([&] { return is_spinning.load(); });
    queued.Publish();
    overlapped = Eventually([&] { return has_fired.load(); });
    ++ended;
  });
  wait.Publish();
  spin.Publish();
  REQUIRE(Eventually([&] { return ended == 2; }));
  CHECK(overlapped);
  pool.Shutdown();
}

TEST_CASE("on seeded schedules, firings that block give up their permits and get them back") {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    const int permits = 1 + static_cast<int>(seed % 3);
    auto* const scheduler = new SeededScheduler(seed);
    Pool pool(permits, Topology::Flat(permits), std::unique_ptr<Scheduler>(scheduler));
    constexpr int kTasks = 6;
    std::deque<Job> jobs;
    std::deque<Task> tasks;
    std::deque<Event> events(kTasks);
    test::Occupancy computing;
    int ended = 0;
    // Each waits for the next, which has yet to start.
    for (int i = 0; i < kTasks; ++i) {
      tasks
          .emplace_back(jobs.emplace_back(pool, 0, i),
                        [&, i](Worker& worker) {
                          if (i + 1 < kTasks) {
                            const BlockingScope blocking;
                            pool.Sleep(events[i + 1], kNever);
                          }
                          events[i].Signal();
                          worker.ParallelFor(4, 1e4, [&](int64_t, int64_t) {
                            computing.Enter();
                            scheduler->Checkpoint();
                            computing.Leave();
                          });
                          ++ended;
                        })
          .Publish();
    }
    scheduler->RunUntilIdle();
    CHECK(ended == kTasks);
    CHECK(computing.peak() <= permits);
  }
}

}  // namespace
}  // namespace troupe::actor
