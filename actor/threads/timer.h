#ifndef TROUPE_ACTOR_THREADS_TIMER_H_
#define TROUPE_ACTOR_THREADS_TIMER_H_

#include <atomic>
#include <cstdint>
#include <mutex>
#include <thread>

#include "actor/base/clock.h"
#include "actor/base/event.h"
#include "actor/base/intrusive_heap.h"
#include "actor/base/sharded.h"
#include "actor/base/spin.h"

namespace troupe::actor {

// One thread, started when first needed, that tells alarms when their time has come, so that
// firings need not read the clock. Arming and disarming touch only the calling thread's shard,
// unless the alarm is due before the timer's thread would next wake.
class Timer {
 public:
  class Alarm {
   public:
    bool Precedes(const Alarm& other) const { return time_ns_ < other.time_ns_; }

   protected:
    ~Alarm() = default;

   private:
    friend class Timer;
    // Called on the timer's thread, with no lock held. Every other alarm waits meanwhile, so it
    // must be brief and must never run users' code. It may arm the alarm again.
    virtual void OnExpiry() = 0;

    int64_t time_ns_ = 0;
    HeapLinks<Alarm> links_;
    int shard_ = -1;  // Chosen when it is first armed.
    bool armed_ = false;
  };

  explicit Timer(int permits) : shards_(permits) {}
  ~Timer() { Shutdown(); }

  // `alarm` must not be armed already. False if the timer has been shut down or its thread cannot
  // be started; the alarm is then not armed.
  [[nodiscard]] bool Arm(Alarm& alarm, int64_t time_ns);
  // Afterwards OnExpiry is not running and will not be called. This waits for a call that has
  // begun, so the caller must hold no lock that OnExpiry takes.
  void Disarm(Alarm& alarm);
  // Alarms that are still armed never expire.
  void Shutdown();

 private:
  struct Shard {
    SpinThenBlockMutex mutex;
    IntrusiveHeap<Alarm, &Alarm::links_> alarms;
  };

  bool Start();
  void Serve();
  // Returns the time of the shard's next alarm.
  int64_t ExpireDue(Shard& shard);

  Sharded<Shard> shards_;
  // Read by every Arm and Disarm, and written about once for each wake-up.
  alignas(kCacheLine) std::atomic<int64_t> wake_time_ns_ = kNever;
  std::atomic<const Alarm*> expiring_ = nullptr;
  std::atomic<bool> running_ = false;

  alignas(kCacheLine) Event changed_;
  std::mutex mutex_;  // Guards starting and stopping.
  std::atomic<bool> stopped_ = false;
  std::thread thread_;
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_THREADS_TIMER_H_
