#ifndef TROUPE_ACTOR_BASE_EVENT_H_
#define TROUPE_ACTOR_BASE_EVENT_H_

#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace troupe::actor {

// Wakes one sleeping thread. A signal is kept until a wait consumes it, and the sleeper may destroy
// the event as soon as it wakes.
class Event {
 public:
  void Signal();
  // False if the time, which may be 0 or kNever, came first.
  bool WaitUntil(int64_t time_ns);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool signalled_ = false;
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_BASE_EVENT_H_
