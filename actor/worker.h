#ifndef TROUPE_ACTOR_WORKER_H_
#define TROUPE_ACTOR_WORKER_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "actor/actor.h"
#include "actor/base/float_mode.h"
#include "actor/run_queue.h"

namespace troupe::actor {

class Pool;
class SharedLoop;

// A thread while it fires activations, which it does under a permit unless it is a cleaner or a
// rescuer (see Pool). It keeps the ready activations of its current job to itself, where they cost
// no atomic and stay in cache, until another core would gain by them.
class Worker {
 public:
  // This thread's worker. It is null outside firings, and while the thread blocks.
  static Worker* Current();
  static Worker* Current(const Pool& pool);
  // Whether a firing of `pool` is anywhere on this thread's stack.
  static bool IsInside(const Pool& pool);

  Worker(const Worker&) = delete;

  // In [0, permits), or kNoPermit. It may be another after the thread has blocked.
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

  // As the last act of a firing: goes on with `activation`, whose job is a part of the current one
  // or the whole of it. That costs no trip through a queue.
  void SwitchTo(Activation& activation);

  // Calls `body`, which must not throw, on disjoint ranges that cover [0, count), with the help of
  // idle threads if that pays. Ranges are left out once the job has stopped.
  void ParallelFor(int64_t count, double item_ns, absl::FunctionRef<void(int64_t, int64_t)> body);

  // For a job that may go on for any time, between two iterations. If it has used up its time slice
  // while others waited, it goes back in line when the current firing returns, and the result is
  // true.
  bool YieldIfSliceIsOver();

  // Whether the pool has nothing to do apart from the current firing.
  bool IsAlone() const;

  // Calls users' code that ends the current job, and must not throw. If that code blocks while
  // other work waits, the pool takes the permit away.
  void RunCallback(absl::FunctionRef<void()> callback);
  // The same in the middle of a firing, which then waits for a permit again if it has lost its own.
  void RunCallbackAndGoOn(absl::FunctionRef<void()> callback);

 private:
  friend class BlockingScope;
  friend class Pool;

  // `caller_of` is the job that this thread waits for in Pool::Run, if any.
  Worker(Pool& pool, int permit, Job* caller_of);
  ~Worker();

  // Fires these, and all that they make ready and it keeps, or until it must make way for others.
  void Work(ActivationList activations);
  bool MustYield();
  void Poll() {
    if (poll_ != nullptr) [[unlikely]]
      PollIfDue();
  }
  void PollIfDue();
  bool MayShare(bool is_long) const;
  void ShareBefore(const Activation& next);
  void Publish(ActivationList activations, bool is_optional);
  void PublishAll();
  // Whether a core is free for `work_ns` of work, and worth asking.
  bool CanBeHelped(double work_ns);

  // Shares a prefix of `count` items from `first` on, and returns its length.
  int64_t ShareLoop(int64_t first, int64_t count, double item_ns, int partitions,
                    const absl::FunctionRef<void(int64_t, int64_t)>& body);

  // Returns how long it has waited, or 0 if that was negligible.
  int64_t AwaitHelpers(const SharedLoop& loop);

  void set_permit(int permit);
  void BeginCallback();
  void EndCallback();

  Pool& pool_;
  int permit_ = kNoPermit;
  Job* const caller_of_;
  const absl::FunctionRef<void()>* poll_ = nullptr;  // See Pool::Run.
  Worker* const outer_;
  bool is_blocked_ = false;
  uint64_t callback_mark_ = 0;  // See Permits::BeginCallback; 0 outside a callback.
  DefaultFloatMode float_mode_;

  Job* job_ = nullptr;
  Activation* next_ = nullptr;
  ActivationList local_;
  // After each firing it calls MustYield if the shared queue's rank has reached this.
  int64_t yield_rank_ = 0;
  RunQueue::Yield yield_ = {};  // Set if the time slice is over.
  // Work that a sleeping thread could have shared. No one piece may be worth a wake-up, but the sum
  // is.
  double unshared_ns_ = 0;
};

// Surrounds any wait that may last. If this thread is in a firing or a callback, of any pool, it
// gives up its permit so that the work goes on, and waits for one again at the end. So a thread
// never sleeps on a permit, and never holds two. The destructor may block: hold no lock then.
class BlockingScope {
 public:
  BlockingScope() : BlockingScope(nullptr) {}
  BlockingScope(const BlockingScope&) = delete;
  ~BlockingScope();

 private:
  friend class Pool;

  // A permit of `keeper` is not released, but left in `permit_` for that pool to use.
  explicit BlockingScope(const Pool* keeper);

  Worker* const worker_ = Worker::Current();
  bool was_in_callback_ = false;
  bool needs_permit_ = false;
  int permit_ = kNoPermit;
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_WORKER_H_
