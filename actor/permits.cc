#include "actor/permits.h"

#include <sched.h>

#include <algorithm>
#include <utility>

#include "actor/base/sharded.h"
#include "actor/threads/os_thread.h"

namespace troupe::actor {
namespace {

// Each blocked callback keeps a thread. Past this many, they keep their permits too, and so slow
// the engine down rather than let threads pile up.
constexpr int kMaxBlockedCallbacks = 64;

}  // namespace

Permits::Permits(const Placement& placement)
    : placement_(placement), permits_(placement.size()), maybe_free_(placement.size()) {
  for (int permit = 0; permit < size(); ++permit) maybe_free_.Insert(permit);
}

bool Permits::TryTake(int permit) {
  std::atomic<State>& state = permits_[permit].state;
  State free = State::kFree;
  return state.load() == free && state.compare_exchange_strong(free, State::kWorking);
}

int Permits::TakeFree() {
  const uint32_t home = ThreadHome::Get();
  const int start = static_cast<int>(home < permits_.size() ? home : home % permits_.size());
  if (!placement_.is_flat()) {
    const Placement::Range near = placement_.Near(sched_getcpu());
    const int permit =
        maybe_free_.Find(start, [&](int each) { return near.Contains(each) && TryTake(each); });
    if (permit != kNoPermit) return permit;
  }
  return maybe_free_.Find(start, [&](int each) { return TryTake(each); });
}

int Permits::TakeFreeCoreFirst() {
  const int permit =
      maybe_free_.Find(0, [&](int each) { return !placement_[each].is_sibling && TryTake(each); });
  return permit != kNoPermit ? permit : TakeFree();
}

int Permits::TakeFromWatcher() {
  for (int permit = 0; permit < size() && idle() > 0; ++permit) {
    std::atomic<const void*>& watcher = permits_[permit].watcher;
    if (watcher.load(std::memory_order_relaxed) != nullptr &&
        watcher.exchange(nullptr) != nullptr) {
      EndIdle(permit);
      return permit;
    }
  }
  return kNoPermit;
}

// It is listed first: once it is free, another may take it and unlist it.
void Permits::Release(int permit) {
  maybe_free_.Insert(permit);
  if (permits_[permit].state.exchange(State::kFree) == State::kIdle) idle_.fetch_sub(1);
}

void Permits::NoteHolder(int permit) {
  ThreadHome::Set(permit);
  permits_[permit].holder.store(CurrentThreadId(), std::memory_order_relaxed);
}

bool Permits::AllHoldersSleep() const {
  return std::ranges::all_of(permits_, [](const Permit& permit) {
    return permit.state.load() == State::kWorking &&
           IsAsleep(permit.holder.load(std::memory_order_relaxed));
  });
}

int Permits::CountFree(int limit) const {
  int count = 0;
  maybe_free_.Find(0, [&](int permit) {
    return permits_[permit].state.load() == State::kFree && ++count >= limit;
  });
  return count;
}

int Permits::CountWatchers(int limit) const {
  int count = 0;
  for (int permit = 0; permit < size() && count < limit && idle() > 0; ++permit)
    count += permits_[permit].watcher.load() != nullptr ? 1 : 0;
  return count;
}

bool Permits::SeemsToHaveFree(int start) const {
  int probes_left = 4;
  bool found = false;
  maybe_free_.Find(start, [&](int permit) {
    found = permits_[permit].state.load(std::memory_order_relaxed) == State::kFree;
    return found || --probes_left == 0;
  });
  return found;
}

bool Permits::AnyWorking(int except) const {
  for (int permit = 0; permit < size(); ++permit) {
    if (permit != except && permits_[permit].state.load() == State::kWorking) return true;
  }
  return false;
}

void Permits::BeginIdle(int permit) {
  if (permits_[permit].state.load(std::memory_order_relaxed) == State::kIdle) return;
  permits_[permit].state.store(State::kIdle);
  idle_.fetch_add(1);
}

void Permits::EndIdle(int permit) {
  if (permits_[permit].state.exchange(State::kWorking) == State::kIdle) idle_.fetch_sub(1);
}

bool Permits::IsWatching(int permit, const void* holder) const {
  return permits_[permit].watcher.load(std::memory_order_relaxed) == holder;
}

bool Permits::EndWatching(int permit, const void* holder) {
  return permits_[permit].watcher.compare_exchange_strong(holder, nullptr);
}

uint64_t Permits::BeginCallback(int permit) {
  static thread_local uint32_t serial = 0;
  const uint64_t mark = uint64_t{++serial} << 32 | static_cast<uint32_t>(CurrentThreadId());
  permits_[permit].callback.store(mark, std::memory_order_release);
  return mark;
}

bool Permits::EndCallback(int permit, uint64_t mark) {
  if (permits_[permit].callback.compare_exchange_strong(mark, 0)) return true;
  blocked_callbacks_.fetch_sub(1, std::memory_order_relaxed);
  return false;
}

void Permits::FreeFromBlockedCallbacks() {
  for (int index = 0; index < size(); ++index) {
    Permit& permit = permits_[index];
    uint64_t mark = permit.callback.load(std::memory_order_relaxed);
    const bool has_lasted = std::exchange(permit.callback_seen, mark) == mark;
    // Where one callback has blocked, the next is likely to.
    const int blocked = blocked_callbacks_.load(std::memory_order_relaxed);
    if (mark != 0 && (has_lasted || blocked > 0) && blocked < kMaxBlockedCallbacks &&
        IsAsleep(static_cast<pid_t>(mark & UINT32_MAX)) &&
        permit.callback.compare_exchange_strong(mark, 0)) {
      blocked_callbacks_.fetch_add(1, std::memory_order_relaxed);
      Release(index);
    }
  }
}

}  // namespace troupe::actor
