// Waiting for things that are a few hundred nanoseconds away.
#ifndef TROUPE_ACTOR_BASE_SPIN_H_
#define TROUPE_ACTOR_BASE_SPIN_H_

#include <pthread.h>

#include <array>
#include <cstddef>
#include <mutex>

namespace troupe::actor {

// Data that different threads write is kept this far apart.
inline constexpr size_t kCacheLine = 64;

// Ends what one permit writes in every request. A core that misses its cache also prefetches the
// next few lines, and would otherwise keep taking those of the next permit from their owner.
using PrefetchGap = std::array<std::byte, 4 * kCacheLine>;

// Tells the core that this thread is in a spin loop.
inline void Pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// A mutex for critical sections that are far shorter than a sleep and a wake-up. Most are a
// shard's, which no other thread wants, so it is made for that case: locking is one atomic
// instruction, and unlocking is a plain store. In return nobody is woken, and a thread that has
// spun in vain naps.
class SpinThenBlockMutex {
 public:
  SpinThenBlockMutex() { pthread_spin_init(&lock_, PTHREAD_PROCESS_PRIVATE); }
  SpinThenBlockMutex(const SpinThenBlockMutex&) = delete;
  ~SpinThenBlockMutex() { pthread_spin_destroy(&lock_); }

  void lock() {
    if (pthread_spin_trylock(&lock_) != 0) [[unlikely]]
      LockContended();
  }
  void unlock() { pthread_spin_unlock(&lock_); }

 private:
  void LockContended();

  pthread_spinlock_t lock_;
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_BASE_SPIN_H_
