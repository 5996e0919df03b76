#ifndef TROUPE_ACTOR_BASE_INDEX_SET_H_
#define TROUPE_ACTOR_BASE_INDEX_SET_H_

#include <atomic>
#include <bit>
#include <cstdint>
#include <vector>

#include "actor/base/spin.h"

namespace troupe::actor {

// A set of small numbers that any thread may change or search. Inserting a member, or erasing what
// is not one, writes nothing, so a set that does not change stays in every core's cache. All
// operations are sequentially consistent.
class IndexSet {
 public:
  explicit IndexSet(int size) : words_((size + 63) / 64) {}

  void Insert(int index) {
    if (!Contains(index)) words_[index / 64].bits.fetch_or(BitOf(index));
  }
  // True if it was a member.
  bool Erase(int index) {
    return Contains(index) &&
           (words_[index / 64].bits.fetch_and(~BitOf(index)) & BitOf(index)) != 0;
  }
  bool empty() const {
    return Find(0, [](int) { return true; }) < 0;
  }

  // Calls `accept` on members until it returns true, and returns that member, or -1. The search
  // begins at `start` and wraps around, so that threads with different starts spread out.
  template <class Accept>
  int Find(int start, Accept accept) const {
    const int num_words = static_cast<int>(words_.size());
    for (int step = 0, word = start / 64; step < num_words; ++step) {
      const int shift = start % 64;
      for (uint64_t bits = std::rotr(words_[word].bits.load(), shift); bits != 0;
           bits &= bits - 1) {
        const int index = 64 * word + (std::countr_zero(bits) + shift) % 64;
        if (accept(index)) return index;
      }
      if (++word == num_words) word = 0;
    }
    return -1;
  }

 private:
  struct alignas(kCacheLine) Word {
    std::atomic<uint64_t> bits = 0;
  };

  static uint64_t BitOf(int index) { return uint64_t{1} << (index % 64); }
  bool Contains(int index) const { return (words_[index / 64].bits.load() & BitOf(index)) != 0; }

  std::vector<Word> words_;
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_BASE_INDEX_SET_H_
