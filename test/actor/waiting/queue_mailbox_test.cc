#include "actor/waiting/queue_mailbox.h"

#include <atomic>
#include <deque>
#include <string>
#include <thread>

#include "test/actor/tasks.h"
#include "test/support/seeded_scheduler.h"
#include "test/support/threads.h"

namespace troupe::actor {
namespace {

using Answer = QueueMailbox::Answer;

TEST_CASE("a queue mailbox lets only so many in, and loses nobody") {
  const int capacity = GENERATE(1, 2);
  Pool pool(4, Topology::Flat(4), RealScheduler(4));
  QueueMailbox mailbox(capacity);
  test::Occupancy occupancy;
  std::atomic<int> served = 0;
  std::deque<Job> jobs;
  std::deque<Task> tasks;
  std::deque<QueuedWaiter> waiters(300);
  for (int i = 0; i < 300; ++i) {
    tasks.emplace_back(jobs.emplace_back(pool, i % 3, i), [&, i](Worker&) {
      if (mailbox.Enter(waiters[i], tasks[i]) != Answer::kEntered) return;
      occupancy.Enter();
      std::this_thread::yield();
      occupancy.Leave();
      mailbox.Leave();
      ++served;
    });
  }
  for (Task& task : tasks) task.Publish();
  CHECK(test::Eventually([&] { return served == 300; }));
  CHECK(occupancy.peak() <= capacity);
  pool.Shutdown();
}

TEST_CASE(
    "a queue mailbox wakes by priority and age, lets a stopped job out, and holds new work back") {
  auto* const scheduler = new SeededScheduler(0);
  Pool pool(1, Topology::Flat(1), std::unique_ptr<Scheduler>(scheduler));
  QueueMailbox mailbox(1);
  std::string order;
  std::deque<Job> jobs;
  std::deque<Task> tasks;
  std::deque<QueuedWaiter> waiters;
  const auto post = [&](char name, int priority, int64_t arrival, bool is_upstream = false) {
    const size_t index = tasks.size();
    waiters.emplace_back();
    tasks
        .emplace_back(
            jobs.emplace_back(pool, priority, arrival),
            [&, name, index, is_upstream](Worker&) {
              if (is_upstream
                      ? mailbox.AdmitUpstream(waiters[index], tasks[index], /*max_backlog=*/2)
                      : mailbox.Enter(waiters[index], tasks[index]) != Answer::kParked)
                order += name;
            })
        .Publish();
    scheduler->RunUntilIdle();
  };
  post('-', 0, 0);
  post('d', 0, 5);
  post('c', 0, 4);
  post('b', 1, 6);
  post('U', 0, 8, /*is_upstream=*/true);
  post('a', 0, 7);
  for (const Job& job : jobs)
    CHECK(mailbox.AnyWaiter([&](const Job& waiter) { return &waiter == &job; }) ==
          (&job != &jobs[0]));
  pool.Publish(Pool::Stop(jobs.back()));
  scheduler->RunUntilIdle();
  for (int i = 0; i < 3; ++i) {
    mailbox.Leave();
    scheduler->RunUntilIdle();
  }
  CHECK(order == "-abcUd");
}

}  // namespace
}  // namespace troupe::actor
