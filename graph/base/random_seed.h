// Seeds for random numbers.
#ifndef TROUPE_GRAPH_BASE_RANDOM_SEED_H_
#define TROUPE_GRAPH_BASE_RANDOM_SEED_H_

#include <cstdint>

namespace troupe {

// Term `position` of the SplitMix64 sequence that starts from `seed`. Each term can serve as the
// seed of an unrelated sequence, which is how a run's seed is divided among its nodes, loop
// iterations and Map items.
constexpr uint64_t RandomBits(uint64_t seed, uint64_t position) {
  uint64_t bits = seed + (position + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

// A different number from each call, in every thread and process. It is not fit for cryptography.
uint64_t FreshSeed();

}  // namespace troupe

#endif  // TROUPE_GRAPH_BASE_RANDOM_SEED_H_
