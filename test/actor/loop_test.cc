#include <algorithm>
#include <atomic>
#include <cmath>
#include <set>
#include <thread>
#include <vector>

#include "actor/pool.h"
#include "test/actor/tasks.h"
#include "test/support/seeded_scheduler.h"
#include "test/support/tensors.h"
#include "test/support/threads.h"

namespace troupe::actor {
namespace {

using test::Eventually;

TEST_CASE("a loop covers each item once, whoever helps") {
  const int permits = GENERATE(1, 2, 7, 64);
  Pool pool(permits, Topology::Flat(permits), RealScheduler(permits));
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
    Pool::Finish(job);
  });
  pool.Run(loops);
  CHECK(wrong == 0);
}

TEST_CASE("an idle thread joins a loop, and a stop ends one") {
  Pool pool(2, Topology::Flat(2), RealScheduler(2));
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
      (void)Pool::Stop(job);
      items_after_stop += end - begin;
    });
    Pool::Finish(job);
  });
  pool.Run(loops);
  CHECK(occupancy.peak() == 2);
  CHECK(items_after_stop <= 2);
}

TEST_CASE("a helper finds the loop even if it starts before its caller goes on") {
  // As when the woken thread takes the caller's core.
  struct Preempting final : Scheduler {
    Preempting() : Scheduler(0) {}
    void LaunchSpare(Task task) override { std::thread(task).join(); }
  };
  Pool pool(2, Topology::Flat(2), std::make_unique<Preempting>());
  Job job(pool, 0, 0);
  const std::thread::id caller = std::this_thread::get_id();
  int64_t helped = 0;
  Task loop(job, [&](Worker& worker) {
    worker.ParallelFor(8, 1e6, [&](int64_t begin, int64_t end) {
      if (std::this_thread::get_id() != caller) helped += end - begin;
    });
    Pool::Finish(job);
  });
  pool.Run(loop);
  CHECK(helped == 8);
}

TEST_CASE("on seeded schedules, helpers come and go between loops and no item is lost") {
  for (uint64_t seed = 0; seed < 30; ++seed) {
    const int permits = seed % 3 == 0 ? 24 : 3;
    Pool pool(permits, Topology::Flat(permits), std::make_unique<SeededScheduler>(seed));
    test::Random random(seed);
    Job job(pool, 0, 0);
    std::set<int> helpers;
    int wrong = 0;
    Task loops(job, [&](Worker& worker) {
      for (int round = 0; round < 12; ++round) {
        std::vector<int> visits(random.Int(2, 90));
        worker.ParallelFor(std::ssize(visits), random.Pick({800.0, 2e4}),
                           [&](int64_t begin, int64_t end) {
                             helpers.insert(Worker::Current(pool)->permit());
                             for (int64_t i = begin; i < end; ++i) ++visits[i];
                           });
        wrong += std::ranges::count(visits, 1) == std::ssize(visits) ? 0 : 1;
      }
      Pool::Finish(job);
    });
    pool.Run(loops);
    CHECK(wrong == 0);
    CHECK(helpers.size() > 1);
  }
}

TEST_CASE("no more threads share a loop than the machine has cores") {
  Pool pool(64, Topology::Flat(2), RealScheduler(64));
  Job job(pool, 0, 0);
  test::Occupancy occupancy;
  Task loop(job, [&](Worker& worker) {
    worker.ParallelFor(200, 1e6, [&](int64_t, int64_t) {
      occupancy.Enter();
      Eventually([&] { return occupancy.peak() >= 2; });
      std::this_thread::sleep_for(std::chrono::microseconds(50));
      occupancy.Leave();
    });
    Pool::Finish(job);
  });
  pool.Run(loop);
  CHECK(occupancy.peak() == 2);
}

TEST_CASE("sharing pauses when helpers have lost more time than they saved, and resumes later") {
  SharingRecord record;
  record.Add(-2 * kMillisecond);
  CHECK(record.Pays());
  const int64_t start_ns = NowNs();
  record.Add(-50 * kMillisecond);
  REQUIRE(Eventually([&] { return record.Pays(); }));
  CHECK(NowNs() - start_ns > 100 * kMillisecond);
}

}  // namespace
}  // namespace troupe::actor
