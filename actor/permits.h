#ifndef TROUPE_ACTOR_PERMITS_H_
#define TROUPE_ACTOR_PERMITS_H_

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <vector>

#include "actor/actor.h"
#include "actor/base/index_set.h"
#include "actor/base/spin.h"
#include "actor/threads/topology.h"

namespace troupe::actor {

// A pool's budget. At most N threads compute at once, because a thread must hold one of N permits
// to do so. Taking and releasing a permit writes only that permit's cache line, and a thread tries
// the permit that it had before first. No method takes a lock, and any thread may call any.
//
// A holder may lose its permit in two states, and learns so when it tries to leave the state:
//   - While it *watches* the queues with nothing to do, a caller of Run may take the permit.
//   - While it is in a user's callback and asleep, the watchdog may free the permit.
class Permits {
 public:
  // It keeps the reference.
  explicit Permits(const Placement& placement);

  int size() const { return static_cast<int>(permits_.size()); }

  // These return kNoPermit if there is none. The first prefers a permit near the CPU that this
  // thread is on, and the second, which is for a thread that will move to its permit's CPU, one
  // that has a core to itself.
  int TakeFree();
  int TakeFreeCoreFirst();
  int TakeFromWatcher();
  void Release(int permit);
  // By the thread that has come to hold `permit`.
  void NoteHolder(int permit);
  // By a holder that means to stay: spares others' searches from looking at its permit.
  void Unlist(int permit) { maybe_free_.Erase(permit); }

  // These count no further than `limit`.
  int CountFree(int limit) const;
  int CountWatchers(int limit) const;
  // Whether one of a few permits near `start` is free. It is a cheap hint.
  bool SeemsToHaveFree(int start) const;
  // False if every permit is held by a worker that has work. It reads only lines that stay
  // unchanged for as long as that is so.
  bool MayHaveSpare() const { return idle() > 0 || !maybe_free_.empty(); }
  // Whether a permit other than `except` is held by a thread that is not idle.
  bool AnyWorking(int except = kNoPermit) const;

  // Whether no permit is free, and every holder sleeps in the kernel. It is slow.
  bool AllHoldersSleep() const;

  // An idle holder has no work of its own. It watches the queues, or helps with another's loop.
  int idle() const { return idle_.load(std::memory_order_relaxed); }
  void BeginIdle(int permit);
  void EndIdle(int permit);
  // `holder` is any address that tells the thread from others.
  void BeginWatching(int permit, const void* holder) { permits_[permit].watcher.store(holder); }
  bool IsWatching(int permit, const void* holder) const;
  // False if the permit has been taken.
  bool EndWatching(int permit, const void* holder);

  // Returns a mark for EndCallback, which is false if the permit has been freed.
  uint64_t BeginCallback(int permit);
  bool EndCallback(int permit, uint64_t mark);
  // For the watchdog. Frees each permit whose holder has been in one callback since the last call,
  // and is asleep. A callback that computes keeps its permit.
  void FreeFromBlockedCallbacks();

 private:
  enum class State : uint8_t { kFree, kWorking, kIdle };

  // Each field changes at a different rate, and has different readers.
  struct Permit {
    alignas(kCacheLine) std::atomic<State> state = State::kFree;
    std::atomic<pid_t> holder = 0;
    // The holder while it watches. Whoever swaps this for null has the permit.
    alignas(kCacheLine) std::atomic<const void*> watcher = nullptr;
    // The holder's thread and a serial number, during a callback. Whoever swaps this for 0 has the
    // permit.
    alignas(kCacheLine) std::atomic<uint64_t> callback = 0;
    uint64_t callback_seen = 0;  // By the watchdog.
    PrefetchGap gap;
  };

  bool TryTake(int permit);

  const Placement& placement_;
  std::vector<Permit> permits_;
  // Has every free permit, and those of callers, who take and release theirs for each request.
  IndexSet maybe_free_;
  alignas(kCacheLine) std::atomic<int> idle_ = 0;
  // Callbacks that have lost their permit and have not returned yet.
  alignas(kCacheLine) std::atomic<int> blocked_callbacks_ = 0;
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_PERMITS_H_
