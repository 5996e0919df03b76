#include "test/support/seeded_scheduler.h"

#include <chrono>

namespace troupe::actor {

bool SeededScheduler::Step() {
  std::unique_lock lock(mutex_);
  if (tasks_.empty()) return false;
  const Task task = tasks_.front();
  tasks_.pop_front();
  lock.unlock();
  task();
  return true;
}

void SeededScheduler::Launch(Task task) {
  std::lock_guard lock(mutex_);
  tasks_.push_back(task);
}

void SeededScheduler::Stop() {
  std::lock_guard lock(mutex_);
  tasks_.clear();
}

uint64_t SeededScheduler::Choose(uint64_t choices) {
  std::lock_guard lock(mutex_);
  state_ = state_ * 6364136223846793005 + 1442695040888963407;  // Knuth's generator for MMIX.
  return (state_ >> 33) % choices;
}

// It never times out, since that would depend on timing.
bool SeededScheduler::Sleep(Event& event, std::chrono::nanoseconds) {
  while (!event.WaitFor(std::chrono::microseconds(Step() ? 0 : 100))) {
  }
  return true;
}

}  // namespace troupe::actor
