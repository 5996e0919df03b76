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
#include "actor/queue_mailbox.h"
#include "test/support/seeded_scheduler.h"
#include "test/support/tensors.h"
#include "test/support/threads.h"

namespace troupe::actor {
namespace {

using test::Eventually;

// An actor with its one activation.
struct Task final : Actor, Activation {
  Task(Job& job, std::function<void(Worker&)> work, uint32_t cost = kUnknownCost)
      : Activation{this, &job, nullptr, cost}, work(std::move(work)) {}

  void Fire(Activation&, Worker& worker) const override { work(worker); }
  void Publish() { job->pool().Publish(ActivationList(*this)); }

  std::function<void(Worker&)> work;
};

std::unique_ptr<Scheduler> RealScheduler(int threads) {
#ifndef __SANITIZE_THREAD__
  if (GENERATE(true, false)) return MakeTbbScheduler(threads);
#endif
  return MakeThreadScheduler(threads);
}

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
      if (node == kNodes - 1) return pool.Finish(job);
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
  const int permits = GENERATE(1, 2, 5);
  Pool pool(permits, RealScheduler(permits));
  std::atomic<int> wrong = 0;
  test::OnThreads(4, [&](int thread) {
    for (int run = 0; run < 40; ++run)
      wrong += EachFiredOnceInTime(RunRandomJoins(pool, 100 * thread + run)) ? 0 : 1;
  });
  CHECK(wrong == 0);
}

TEST_CASE("a seed replays its interleaving, and other seeds give others") {
  const auto run = [](uint64_t seed) {
    Pool pool(2, std::make_unique<SeededScheduler>(seed));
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
  Pool pool(kPermits, RealScheduler(kPermits));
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
  Pool pool(1, RealScheduler(1));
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

TEST_CASE("a job that was stopped before its Run does not queue") {
  Pool pool(1, std::make_unique<SeededScheduler>(1));
  Job job(pool, 0, 0);
  Task task(job, [&](Worker&) { pool.Finish(job); });
  CHECK_FALSE(pool.Stop(task));
  CHECK_FALSE(pool.Run(task));
  CHECK_FALSE(pool.has_queued_work());
}

TEST_CASE("ready work is not stranded behind a long firing") {
  Pool pool(2, RealScheduler(2));
  Job job(pool, 0, 0);
  std::atomic<bool> cheap_fired = false;
  bool overlapped = false;
  Task cheap(
      job, [&](Worker&) { cheap_fired = true; }, 0);
  Task slow(job, [&](Worker&) {
    overlapped = Eventually([&] { return cheap_fired.load(); });
    pool.Finish(job);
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
  Pool pool(1, RealScheduler(1));
  Job outer(pool, 0, 0);
  std::thread device;
  bool resumed = false;
  Task first(outer, [&](Worker&) {
    Job inner(pool, 0, 0);
    Task resume(inner, [&](Worker&) {
      resumed = true;
      pool.Finish(inner);
    });
    Task suspend(inner, [&](Worker&) {
      device = std::thread([&] {
        std::this_thread::sleep_for(std::chrono::milliseconds(2));
        resume.Publish();
      });
    });
    pool.Run(suspend);
    pool.Finish(outer);
  });
  pool.Run(first);
  device.join();
  CHECK(resumed);
}

TEST_CASE("a loop covers each item once, whoever helps") {
  const int permits = GENERATE(1, 2, 7);
  Pool pool(permits, RealScheduler(permits));
  test::Random random(permits);
  Job job(pool, 0, 0);
  int wrong = 0;
  Task loops(job, [&](Worker& worker) {
    for (int round = 0; round < 400; ++round) {
      std::vector<int> visits(random.Int(0, 300));
      worker.ParallelFor(std::ssize(visits), random.Pick({0.0, 50.0, 3e3, 1e6, std::nan("")}),
                         [&](int64_t begin, int64_t end) {
                           Worker::Current(pool)->ParallelFor(
                               end - begin, 1e4, [&](int64_t from, int64_t to) {
                                 for (int64_t i = begin + from; i < begin + to; ++i) ++visits[i];
                               });
                         });
      wrong += std::ranges::count(visits, 1) == std::ssize(visits) ? 0 : 1;
    }
    pool.Finish(job);
  });
  pool.Run(loops);
  CHECK(wrong == 0);
}

TEST_CASE("an idle thread joins a loop, and a stop ends one") {
  Pool pool(2, RealScheduler(2));
  Job job(pool, 0, 0);
  test::Occupancy occupancy;
  std::atomic<int64_t> items_after_stop = 0;
  Task loops(job, [&](Worker& worker) {
    worker.ParallelFor(2, 1e6, [&](int64_t, int64_t) {
      occupancy.Enter();
      Eventually([&] { return occupancy.peak() == 2; });
      occupancy.Leave();
    });
    worker.ParallelFor(1000, 1e6, [&](int64_t begin, int64_t end) {
      pool.Stop(loops);
      items_after_stop += end - begin;
    });
    pool.Finish(job);
  });
  pool.Run(loops);
  CHECK(occupancy.peak() == 2);
  CHECK(items_after_stop <= 2);
}

TEST_CASE("a helper finds the loop even if it starts before its caller goes on") {
  // As when the woken thread takes the caller's core.
  struct Preempting final : Scheduler {
    void Launch(Task task) override { std::thread(task).join(); }
    void Stop() override {}
  };
  Pool pool(2, std::make_unique<Preempting>());
  Job job(pool, 0, 0);
  const std::thread::id caller = std::this_thread::get_id();
  int64_t helped = 0;
  Task loop(job, [&](Worker& worker) {
    worker.ParallelFor(8, 1e6, [&](int64_t begin, int64_t end) {
      if (std::this_thread::get_id() != caller) helped += end - begin;
    });
    pool.Finish(job);
  });
  pool.Run(loop);
  CHECK(helped == 8);
}

TEST_CASE("a queue mailbox lets only so many in, and loses nobody") {
  const int turns = GENERATE(1, 2);
  Pool pool(4, RealScheduler(4));
  QueueMailbox mailbox(turns);
  test::Occupancy occupancy;
  std::atomic<int> served = 0;
  std::deque<Job> jobs;
  std::deque<Task> tasks;
  for (int i = 0; i < 300; ++i) {
    tasks.emplace_back(jobs.emplace_back(pool, i % 3, i), [&, i](Worker&) {
      if (mailbox.Post(tasks[i]) != QueueMailbox::Answer::kTurn) return;
      occupancy.Enter();
      std::this_thread::yield();
      occupancy.Leave();
      mailbox.EndTurn();
      ++served;
    });
  }
  for (Task& task : tasks) task.Publish();
  CHECK(Eventually([&] { return served == 300; }));
  CHECK(occupancy.peak() <= turns);
  pool.Shutdown();
}

TEST_CASE("a queue mailbox wakes by priority and age, and lets a stopped job out") {
  auto* const scheduler = new SeededScheduler(0);
  Pool pool(1, std::unique_ptr<Scheduler>(scheduler));
  QueueMailbox mailbox(1);
  std::string order;
  std::deque<Job> jobs;
  std::deque<Task> tasks;
  const auto post = [&](char name, int priority, uint64_t age) {
    return mailbox.Post(tasks.emplace_back(jobs.emplace_back(pool, priority, age),
                                           [&, name](Worker&) { order += name; }));
  };
  CHECK(post('-', 0, 0) == QueueMailbox::Answer::kTurn);
  CHECK(post('d', 0, 5) == QueueMailbox::Answer::kQueued);
  post('c', 0, 4);
  post('b', 1, 6);
  post('a', 0, 7);
  pool.Stop(tasks.back());
  mailbox.Release(jobs.back());
  scheduler->RunUntilIdle();
  CHECK(mailbox.Post(tasks.back()) == QueueMailbox::Answer::kStopped);
  for (int turn = 0; turn < 3; ++turn) {
    mailbox.EndTurn();
    scheduler->RunUntilIdle();
  }
  CHECK(order == "abcd");
}

}  // namespace
}  // namespace troupe::actor
