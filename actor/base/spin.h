// Waiting for things that are a few hundred nanoseconds away.
#ifndef TROUPE_ACTOR_BASE_SPIN_H_
#define TROUPE_ACTOR_BASE_SPIN_H_

#include <cstddef>
#include <mutex>

namespace troupe::actor {

// Data that different threads write is kept this far apart.
inline constexpr size_t kCacheLine = 64;

inline void Pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// A mutex for critical sections that are far shorter than a sleep and a wake-up.
class BriefMutex {
 public:
  void lock() {
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
      if (mutex_.try_lock()) return;
      Pause();
    }
    mutex_.lock();
  }
  void unlock() { mutex_.unlock(); }

 private:
  static constexpr int kAttempts = 100;

  std::mutex mutex_;
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_BASE_SPIN_H_
