#ifndef TROUPE_ACTOR_THREADS_GATE_H_
#define TROUPE_ACTOR_THREADS_GATE_H_

#include <condition_variable>
#include <mutex>

#include "actor/base/intrusive_list.h"

namespace troupe::actor {

// Stands between a scheduler and tasks that it has left in somebody else's queue, where they might
// wait for any time. They share it, so that stopping need not wait for them to start.
class Gate {
 public:
  Gate();
  ~Gate();

  // Does nothing if the gate is closed.
  template <class Task>
  void Pass(Task task) {
    std::unique_lock lock(mutex_);
    if (closed_) return;
    ++inside_;
    lock.unlock();
    task();
    lock.lock();
    if (--inside_ == 0 && closed_) emptied_.notify_all();
  }

  // Waits for the tasks that have passed.
  void Close() {
    std::unique_lock lock(mutex_);
    closed_ = true;
    emptied_.wait(lock, [&] { return inside_ == 0; });
  }

  ListLinks<Gate> links;  // Among all gates.

 private:
  std::mutex mutex_;
  std::condition_variable emptied_;
  int inside_ = 0;
  bool closed_ = false;
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_THREADS_GATE_H_
