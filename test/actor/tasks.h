#ifndef TROUPE_TEST_ACTOR_TASKS_H_
#define TROUPE_TEST_ACTOR_TASKS_H_

#include <functional>
#include <memory>
#include <utility>

#include "actor/pool.h"
#include "test/support/check.h"

namespace troupe::actor {

// An actor with its one activation.
struct Task final : Actor, Activation {
  Task(Job& job, std::function<void(Worker&)> work, uint32_t cost = kUnknownCost)
      : Activation{this, &job, nullptr, cost, /*may_block=*/true}, work(std::move(work)) {}

  void Fire(Activation&, Worker& worker) const override { work(worker); }
  void Publish() { job->pool().Publish(ActivationList(*this)); }

  std::function<void(Worker&)> work;
};

inline std::unique_ptr<Scheduler> RealScheduler(int threads) {
#ifndef __SANITIZE_THREAD__
  if (GENERATE(true, false)) return MakeTbbScheduler(threads);
#endif
  return std::make_unique<Scheduler>(threads);
}

}  // namespace troupe::actor

#endif  // TROUPE_TEST_ACTOR_TASKS_H_
