#include "actor/threads/timer.h"

#include <exception>
#include <utility>

#include "actor/base/atomics.h"
#include "actor/threads/os_thread.h"

namespace troupe::actor {

bool Timer::Arm(Alarm& alarm, int64_t time_ns) {
  if (!running_.load(std::memory_order_acquire) && !Start()) return false;
  if (alarm.shard_ < 0) alarm.shard_ = static_cast<int>(shards_.home());
  {
    Shard& shard = shards_[alarm.shard_];
    const std::lock_guard lock(shard.mutex);
    alarm.time_ns_ = time_ns;
    alarm.armed_ = true;
    shard.alarms.Push(alarm);
  }
  if (LowerTo(wake_time_ns_, time_ns)) changed_.Signal();
  return true;
}

void Timer::Disarm(Alarm& alarm) {
  if (alarm.shard_ < 0) return;
  Shard& shard = shards_[alarm.shard_];
  // It loops because an OnExpiry that is running may arm the alarm again.
  for (;; std::this_thread::yield()) {
    const std::lock_guard lock(shard.mutex);
    if (std::exchange(alarm.armed_, false)) shard.alarms.Remove(alarm);
    if (expiring_.load(std::memory_order_acquire) != &alarm) return;
  }
}

void Timer::Shutdown() {
  {
    const std::lock_guard lock(mutex_);
    stopped_.store(true);
    running_.store(false);
  }
  changed_.Signal();
  if (thread_.joinable()) thread_.join();
}

bool Timer::Start() {
  const std::lock_guard lock(mutex_);
  if (stopped_.load()) return false;
  try {
    if (!thread_.joinable()) thread_ = StartThread([this] { Serve(); });
  } catch (const std::exception&) {
    return false;
  }
  running_.store(true, std::memory_order_release);
  return true;
}

// No alarm is lost. The wake time is reset before the shards are scanned, so an alarm that is armed
// too late for the scan lowers the wake time itself, in Arm.
void Timer::Serve() {
  while (!stopped_.load()) {
    // Disarm leaves the wake time as it is, so the thread may wake for nothing. In return, new
    // alarms are mostly later than that time, and arming them need not wake the thread.
    if (wake_time_ns_.load() <= NowNs()) {
      wake_time_ns_.store(kNever);
      for (Shard& shard : shards_) LowerTo(wake_time_ns_, ExpireDue(shard));
    }
    changed_.WaitUntil(wake_time_ns_.load());
  }
}

int64_t Timer::ExpireDue(Shard& shard) {
  // One reading, so that a shard that keeps filling cannot starve the others.
  const int64_t now = NowNs();
  while (true) {
    std::unique_lock lock(shard.mutex);
    Alarm* const alarm = shard.alarms.top();
    if (alarm == nullptr) return kNever;
    if (alarm->time_ns_ > now) return alarm->time_ns_;
    shard.alarms.Remove(*alarm);
    alarm->armed_ = false;
    expiring_.store(alarm, std::memory_order_release);
    lock.unlock();
    alarm->OnExpiry();
    lock.lock();
    expiring_.store(nullptr, std::memory_order_release);
  }
}

}  // namespace troupe::actor
