#ifndef TROUPE_ACTOR_THREADS_TIMER_H_
#define TROUPE_ACTOR_THREADS_TIMER_H_

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "actor/base/intrusive_heap.h"

namespace troupe::actor {

// One thread, started when first needed, that rings alarms. Firings then need not read the clock.
class Timer {
 public:
  using Clock = std::chrono::steady_clock;

  class Alarm {
   public:
    bool Precedes(const Alarm& other) const { return time_ < other.time_; }

   protected:
    ~Alarm() = default;

   private:
    friend class Timer;

    // On the timer's thread. It may disarm and destroy the alarm.
    virtual void Ring() = 0;

    Clock::time_point time_;
    HeapLinks<Alarm> links_;
    bool armed_ = false;
  };

  ~Timer() { Shutdown(); }

  // Throws if the thread cannot be started.
  void Arm(Alarm& alarm, Clock::time_point time);
  // Afterwards the alarm will not ring, and is not ringing on another thread.
  void Disarm(Alarm& alarm);

  // No alarm may be armed.
  void Shutdown();

 private:
  void Serve();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::condition_variable rung_;
  IntrusiveHeap<Alarm, &Alarm::links_> alarms_;
  Clock::time_point wake_time_ = Clock::time_point::min();
  const Alarm* ringing_ = nullptr;
  bool stopped_ = false;
  std::thread thread_;
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_THREADS_TIMER_H_
