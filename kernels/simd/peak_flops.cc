#include "kernels/simd/peak_flops.h"

#include <algorithm>
#include <chrono>
#include <cstdint>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/peak_flops.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h, which includes this file once for each target.
#include "hwy/highway.h"
#include "kernels/simd/vector/dispatch.h"
#include "kernels/simd/vector/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::simd::HWY_NAMESPACE {
namespace {

// Returns how many operations it did.
double MultiplyAndAdd(int64_t rounds) {
  constexpr int kChains = 12;  // Enough to hide the latency of each step.
  // Volatile, so that the compiler can neither precompute the work nor drop it.
  volatile float opaque = 0.5;
  const Floats half = Splat(opaque);
  Floats chains[kChains];
  HWY_UNROLL(12)
  for (Floats& chain : chains) chain = Splat(opaque);
  for (int64_t round = 0; round < rounds; ++round) {
    HWY_UNROLL(12)
    for (Floats& chain : chains) chain = hn::MulAdd(chain, half, half);
  }
  HWY_UNROLL(12)
  for (const Floats& chain : chains) opaque = hn::GetLane(hn::SumOfLanes(FloatTag(), chain));
  return 2.0 * kChains * kFloatLanes * static_cast<double>(rounds);
}

}  // namespace
}  // namespace troupe::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::simd {

HWY_EXPORT(MultiplyAndAdd);

double MeasureArithmeticLimit(Isa isa) {
  using Clock = std::chrono::steady_clock;
  double best = 0;
  for (int attempt = 0; attempt < 100; ++attempt) {
    const Clock::time_point start = Clock::now();
    const double operations = TROUPE_FOR_ISA(isa, MultiplyAndAdd)(100'000);
    const std::chrono::duration<double, std::nano> elapsed = Clock::now() - start;
    best = std::max(best, operations / elapsed.count());
  }
  return best;
}

}  // namespace troupe::simd
#endif  // HWY_ONCE
