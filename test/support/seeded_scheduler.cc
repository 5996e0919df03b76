#include "test/support/seeded_scheduler.h"

#include <algorithm>
#include <vector>

namespace troupe::actor {

bool SeededScheduler::Step() {
  std::unique_lock lock(mutex_);
  std::vector<std::list<Strand>::iterator> ready;
  for (auto strand = strands_.begin(); strand != strands_.end(); ++strand) {
    if (CanGoOn(*strand)) ready.push_back(strand);
  }
  lock.unlock();
  if (ready.empty()) return false;

  const auto chosen = ready[Choose(ready.size())];
  if (chosen->thread.joinable()) {
    chosen->resume.Signal();
  } else {
    chosen->thread = std::thread([this, &strand = *chosen] {
      current = &strand;
      strand.task();
      strand.has_ended = true;
      driver_.Signal();
    });
  }
  driver_.WaitUntil(kNever);
  if (chosen->has_ended) {
    chosen->thread.join();
    lock.lock();
    strands_.erase(chosen);
  }
  return true;
}

void SeededScheduler::LaunchSpare(Task task) {
  const std::lock_guard lock(mutex_);
  strands_.emplace_back(task);
}

void SeededScheduler::Stop() { RunUntilIdle(); }

void SeededScheduler::Checkpoint() {
  if (current == nullptr) {
    while (Choose(2) == 0 && Step()) {
    }
  } else if (Choose(2) == 0) {
    ReturnToDriver();
  }
}

bool SeededScheduler::Sleep(Event& event, int64_t until_ns) {
  if (current == nullptr) {
    // With nothing to step, only a real thread can help.
    while (!event.WaitUntil(Step() ? 0 : NowNs() + 100 * kMicrosecond)) {
      if (NowNs() >= until_ns) return false;
    }
    return true;
  }
  current->sleeps_on = &event;
  current->sleeps_until_ns = until_ns;
  current->was_signalled = false;
  ReturnToDriver();
  return current->was_signalled;
}

uint64_t SeededScheduler::Choose(uint64_t choices) {
  state_ = state_ * 6364136223846793005 + 1442695040888963407;  // Knuth's generator for MMIX.
  return (state_ >> 33) % choices;
}

bool SeededScheduler::CanGoOn(Strand& strand) {
  if (strand.sleeps_on == nullptr) return true;
  strand.was_signalled = strand.sleeps_on->WaitUntil(0);
  if (strand.was_signalled || NowNs() >= strand.sleeps_until_ns) strand.sleeps_on = nullptr;
  return strand.sleeps_on == nullptr;
}

void SeededScheduler::ReturnToDriver() {
  Strand& self = *current;
  driver_.Signal();
  self.resume.WaitUntil(kNever);
}

}  // namespace troupe::actor
