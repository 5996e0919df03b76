#ifndef TROUPE_ACTOR_BASE_FLOAT_MODE_H_
#define TROUPE_ACTOR_BASE_FLOAT_MODE_H_

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace troupe::actor {

// Gives this thread IEEE's default floating-point mode for a while. Results must not depend on
// which thread computed them, and a host's thread may round otherwise, flush denormals or trap.
class DefaultFloatMode {
 public:
  DefaultFloatMode() : saved_(Read()) {
    if (Differs()) Write(kDefault);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() {
    if (Differs()) Write(saved_);
  }

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kDefault = 0x1f80;
  static constexpr uint64_t kStatusFlags = 0x3f;
  static uint64_t Read() { return _mm_getcsr(); }
  static void Write(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
  static constexpr uint64_t kDefault = 0;
  static constexpr uint64_t kStatusFlags = 0;
  static uint64_t Read() {
    uint64_t mode;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void Write(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
#error "Troupe runs on x86-64 and AArch64"
#endif

  bool Differs() const { return (saved_ & ~kStatusFlags) != kDefault; }

  const uint64_t saved_;
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_BASE_FLOAT_MODE_H_
