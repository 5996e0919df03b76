#include "actor/ready_queues.h"

#include <deque>
#include <memory>
#include <string>

#include "test/actor/tasks.h"

namespace troupe::actor {
namespace {

// The queues of a pool with one permit, and jobs to put in them.
class OnePermit {
 public:
  void Push(int permit, int count, int64_t expected_ns) {
    for (int i = 0; i < count; ++i) {
      Job& job = jobs_.emplace_back(pool_, 0, std::ssize(jobs_), &group_);
      job.set_expected_ns(expected_ns);
      queues_.Push(ActivationList(tasks_.emplace_back(job, nullptr)), permit);
    }
  }

  // For each job that is taken, 's' if it came from the shared queue and 'l' if from the local one.
  std::string Take(int count) {
    std::string sources;
    for (int i = 0; i < count; ++i) {
      const size_t shared_before = queues_.shared().size();
      REQUIRE(!queues_.Take(0).empty());
      sources += queues_.shared().size() < shared_before ? 's' : 'l';
    }
    return sources;
  }

  ReadyQueues& queues() { return queues_; }

 private:
  const Topology topology_ = Topology::Flat(1);
  Pool pool_{1, topology_, std::make_unique<Scheduler>(1)};
  const Placement placement_{topology_, 1};
  ReadyQueues queues_{placement_};
  JobGroup group_{pool_};
  std::deque<Job> jobs_;
  std::deque<Task> tasks_;
};

TEST_CASE("after a time slice, short jobs in the local queue get as much time") {
  OnePermit permit;
  permit.Push(kNoPermit, 1, 100 * kMicrosecond);
  permit.Push(0, 20, 100 * kMicrosecond);
  permit.queues().OweLocalQueue(0, kMillisecond);
  CHECK(permit.Take(11) == "lllllllllls");
}

TEST_CASE("after a long local job, short jobs in the shared queue get as much time") {
  OnePermit permit;
  permit.Push(kNoPermit, 20, 100 * kMicrosecond);
  permit.Push(0, 20, 450 * kMicrosecond);
  CHECK(permit.Take(12) == "slsssslssssl");
}

TEST_CASE("a job in the shared queue waits for one local job, however long or short") {
  OnePermit permit;
  permit.Push(kNoPermit, 20, 100 * kMicrosecond);
  permit.Push(0, 20, GENERATE(0, 100, 150) * kMicrosecond);
  CHECK(permit.Take(6) == "slslsl");
}

}  // namespace
}  // namespace troupe::actor
