#ifndef TROUPE_ACTOR_WORKER_H_
#define TROUPE_ACTOR_WORKER_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "actor/actor.h"
#include "actor/base/float_mode.h"

namespace troupe::actor {

class Pool;

// What handing work to another core costs, by measurement, decides what is worth handing over.
inline constexpr uint32_t kHandOffNs = 400;  // To a thread that is spinning.
inline constexpr uint32_t kWakeNs = 10'000;  // To one that must be woken.

// A thread while it holds a permit. It keeps the ready activations of its current job to itself,
// where they cost no atomic and stay in cache, until another core would gain by them.
class Worker {
 public:
  // The innermost worker of this thread in `pool`; null outside the pool's firings.
  static Worker* Current(const Pool& pool);

  Worker(const Worker&) = delete;

  // In [0, permits); no other thread has it meanwhile.
  int permit() const { return permit_; }
  // Of the firing or loop that is running.
  Job& job() const { return *job_; }

  // `activation` belongs to the current job. Others go through Pool::Publish.
  void Ready(Activation& activation) {
    if (next_ == nullptr) {
      next_ = &activation;
    } else {
      local_.PushBack(activation);
    }
  }

  // Calls `body`, which must not throw, on disjoint ranges that cover [0, count), with the help of
  // idle threads if that pays. Ranges are left out once the job has stopped.
  void ParallelFor(int64_t count, double item_ns, absl::FunctionRef<void(int64_t, int64_t)> body);

 private:
  friend class Pool;

  // `caller_of` is the job that this thread waits for in Pool::Run, if any.
  Worker(Pool& pool, int permit, Job* caller_of);
  ~Worker();

  // Fires these, and all that they make ready and it keeps, or until a more urgent job is waiting.
  void Work(ActivationList activations);
  bool MustYield() const;
  bool MayLeave() const;
  void ShareBefore(uint32_t cost_ns);
  void Publish(ActivationList activations);
  void PublishAll();
  // Whether a core is free for `work_ns` of work, and worth asking.
  bool CanBeHelped(double work_ns);

  Pool& pool_;
  const int permit_;
  Job* const caller_of_;
  Worker* const outer_;
  DefaultFloatMode float_mode_;

  // A caller that stands in for a drain task does others' work only until its own job has finished.
  const Job* leaves_after_ = nullptr;

  Job* job_ = nullptr;
  Activation* next_ = nullptr;
  ActivationList local_;
  // Work that a sleeping thread could have shared. No one piece may be worth a wake-up, but the sum
  // is.
  double unshared_ns_ = 0;
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_WORKER_H_
