// Waiting for things that are a few hundred nanoseconds away.
#ifndef TROUPE_ACTOR_BASE_SPIN_H_
#define TROUPE_ACTOR_BASE_SPIN_H_

#include <cstddef>
#include <mutex>

namespace troupe::actor {

// Data that different threads write is kept this far apart.
inline constexpr size_t kCacheLine = 64;

// Tells the core that this thread is in a spin loop.
inline void Pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// A mutex for critical sections that are far shorter than a sleep and a wake-up.
class SpinThenBlockMutex {
 public:
  void lock() {
    // Each attempt takes the cache line from the holder, so the attempts get rarer.
    for (int pauses = 1; pauses <= kMostPauses; pauses *= 2) {
      if (mutex_.try_lock()) return;
      for (int i = 0; i < pauses; ++i) Pause();
    }
    mutex_.lock();
  }
  void unlock() { mutex_.unlock(); }

 private:
  static constexpr int kMostPauses = 128;
  std::mutex mutex_;
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_BASE_SPIN_H_
