#include <cmath>
#include <cstdint>
#include <numbers>

#include "graph/ir/attribute_keys.h"
#include "kernels/reference/registry.h"

namespace troupe::reference {
namespace {

// Term `position` of the SplitMix64 sequence that starts from `state`.
uint64_t RandomBits(uint64_t state, uint64_t position) {
  uint64_t bits = state + (position + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

// In [0, 1), from the low 24 bits.
float UnitInterval(uint64_t bits) { return static_cast<float>(bits & 0xffffff) * 0x1p-24f; }

// By Box and Muller's transform.
float StandardNormal(uint64_t bits) {
  const float radius = std::sqrt(-2 * std::log(1 - UnitInterval(bits)));
  return radius * std::cos(2 * std::numbers::pi_v<float> * UnitInterval(bits >> 32));
}

absl::Status RunRandom(KernelContext& context) {
  const bool normal = attr::kDistribution.Of(context) == "normal";
  const uint64_t state = RandomBits(attr::kSeed.Of(context), 0);
  const absl::Span<float> out = context.output(0).mutable_values<float>();
  for (size_t i = 0; i < out.size(); ++i) {
    const uint64_t bits = RandomBits(state, i);
    out[i] = normal ? StandardNormal(bits) : UnitInterval(bits);
  }
  return absl::OkStatus();
}

constexpr Entry kRandomKernels[] = {{OpId::kRandom, RunRandom}};

}  // namespace

absl::Span<const Entry> RandomKernels() { return kRandomKernels; }

}  // namespace troupe::reference
