#include "actor/threads/timer.h"

#include <algorithm>
#include <utility>

namespace troupe::actor {

void Timer::Arm(Alarm& alarm, Clock::time_point time) {
  std::lock_guard lock(mutex_);
  if (!thread_.joinable()) thread_ = std::thread([this] { Serve(); });
  alarm.time_ = time;
  alarm.armed_ = true;
  alarms_.Push(alarm);
  // Most alarms are later than those before them, and cost no wake-up.
  if (time < wake_time_) {
    wake_time_ = time;
    changed_.notify_one();
  }
}

void Timer::Disarm(Alarm& alarm) {
  std::unique_lock lock(mutex_);
  if (std::exchange(alarm.armed_, false)) alarms_.Remove(alarm);
  if (ringing_ == &alarm && std::this_thread::get_id() == thread_.get_id()) ringing_ = nullptr;
  rung_.wait(lock, [&] { return ringing_ != &alarm; });
}

void Timer::Shutdown() {
  {
    std::lock_guard lock(mutex_);
    stopped_ = true;
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Timer::Serve() {
  std::unique_lock lock(mutex_);
  while (!stopped_) {
    Alarm* const alarm = alarms_.top();
    const Clock::time_point now = Clock::now();
    if (alarm == nullptr || alarm->time_ > now) {
      // An alarm that is gone already is still slept for: the next is then likely to be later.
      if (wake_time_ <= now) wake_time_ = Clock::time_point::max();
      if (alarm != nullptr) wake_time_ = std::min(wake_time_, alarm->time_);
      changed_.wait_until(lock, Clock::time_point(wake_time_));
      continue;
    }
    alarms_.Remove(*alarm);
    alarm->armed_ = false;
    ringing_ = alarm;
    lock.unlock();
    alarm->Ring();
    lock.lock();
    ringing_ = nullptr;
    rung_.notify_all();
  }
}

}  // namespace troupe::actor
