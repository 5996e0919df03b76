#include <cmath>
#include <cstdint>
#include <numbers>

#include "graph/base/random_seed.h"
#include "graph/ir/attribute_keys.h"
#include "kernels/reference/registry.h"

namespace troupe::reference {
namespace {

// In [0, 1), from the low 24 bits.
float UnitInterval(uint64_t bits) { return static_cast<float>(bits & 0xffffff) * 0x1p-24f; }

// By Box and Muller's transform.
float StandardNormal(uint64_t bits) {
  const float radius = std::sqrt(-2 * std::log(1 - UnitInterval(bits)));
  return radius * std::cos(2 * std::numbers::pi_v<float> * UnitInterval(bits >> 32));
}

absl::Status FillFromSeed(KernelContext& context, uint64_t seed) {
  const bool normal = attr::kDistribution.Of(context) == "normal";
  const uint64_t state = RandomBits(seed, 0);
  const absl::Span<float> out = context.output(0).mutable_values<float>();
  for (size_t i = 0; i < out.size(); ++i) {
    const uint64_t bits = RandomBits(state, i);
    out[i] = normal ? StandardNormal(bits) : UnitInterval(bits);
  }
  return absl::OkStatus();
}

absl::Status RunRandom(KernelContext& context) {
  return FillFromSeed(context, attr::kSeed.Of(context));
}

absl::Status RunNoise(KernelContext& context) {
  return FillFromSeed(context, context.random_seed());
}

constexpr Entry kRandomKernels[] = {{OpId::kRandom, RunRandom}, {OpId::kNoise, RunNoise}};

}  // namespace

absl::Span<const Entry> RandomKernels() { return kRandomKernels; }

}  // namespace troupe::reference
