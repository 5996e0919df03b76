#ifndef TROUPE_ACTOR_THREADS_SHUTDOWN_LATCH_H_
#define TROUPE_ACTOR_THREADS_SHUTDOWN_LATCH_H_

#include <condition_variable>
#include <mutex>

#include "actor/base/intrusive_list.h"

namespace troupe::actor {

// Lets a scheduler stop while its tasks still sit in somebody else's queue, where they might wait
// for any time. The tasks share the latch, and those that start after it has closed do nothing.
class ShutdownLatch {
 public:
  ShutdownLatch();
  ~ShutdownLatch();

  template <class Task>
  void RunUnlessClosed(Task task) {
    std::unique_lock lock(mutex_);
    if (closed_) return;
    ++running_;
    lock.unlock();
    task();
    lock.lock();
    if (--running_ == 0 && closed_) emptied_.notify_all();
  }

  // Waits for the tasks that are running.
  void Close() {
    std::unique_lock lock(mutex_);
    closed_ = true;
    emptied_.wait(lock, [&] { return running_ == 0; });
  }

  ListLinks<ShutdownLatch> links;  // In the list of all latches.

 private:
  std::mutex mutex_;
  std::condition_variable emptied_;
  int running_ = 0;
  bool closed_ = false;
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_THREADS_SHUTDOWN_LATCH_H_
