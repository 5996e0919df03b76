#include "executor/plan/memory_plan.h"

#include <algorithm>
#include <bitset>
#include <deque>
#include <functional>
#include <optional>
#include <queue>
#include <utility>

namespace troupe {
namespace {

// Which steps surely finish before which. It knows the recent past exactly, and of the rest only
// the longest prefix that is all ancestors; where it does not know, it says no.
class Ancestry {
 public:
  explicit Ancestry(absl::Span<const Predecessors> steps) : known_(steps.size()) {
    for (uint32_t step = 0; step < steps.size(); ++step) {
      Known& known = known_[step];
      for (const uint32_t before : steps[step]) {
        known.recent |= known_[before].recent << (step - before);
        if (step - before < kWindow) known.recent.set(step - before);
        known.prefix = std::max(known.prefix,
                                known_[before].prefix + (known_[before].prefix == before ? 1 : 0));
      }
      while (known.prefix < step && IsRecent(known.prefix, step)) ++known.prefix;
    }
  }

  // `users` ascend.
  bool AllPrecede(absl::Span<const uint32_t> users, uint32_t step) const {
    for (auto user = users.rbegin(); user != users.rend() && *user >= known_[step].prefix; ++user) {
      if (*user >= step || !IsRecent(*user, step)) return false;
    }
    return true;
  }

 private:
  static constexpr uint32_t kWindow = 256;

  struct Known {
    std::bitset<kWindow> recent;  // Bit d is set if the step d before this one is an ancestor.
    uint32_t prefix = 0;          // Every step with a lower index than this is an ancestor.
  };

  bool IsRecent(uint32_t ancestor, uint32_t step) const {
    return step - ancestor < kWindow && known_[step].recent[step - ancestor];
  }

  std::vector<Known> known_;
};

// Blocks follow one another in bins, each of which is as large as its largest block.
class BinPacker {
 public:
  BinPacker(absl::Span<const Predecessors> steps, absl::Span<const Block> blocks)
      : ancestry_(steps), blocks_(blocks) {
    for (uint32_t block = 0; block < blocks.size(); ++block) Place(block);
  }

  absl::Span<const uint32_t> bin_of() const { return bin_of_; }
  absl::Span<const size_t> bin_bytes() const { return bin_bytes_; }

 private:
  // Bins that came free longer ago than this many others are not looked at again.
  static constexpr size_t kMaxCandidates = 64;

  void Place(uint32_t id) {
    const Block& block = blocks_[id];
    CollectVacated(block.users.front());
    std::optional<uint32_t> bin = FindInPlace(block);
    if (!bin) bin = TakeVacated(block);
    if (!bin) {
      bin = bin_bytes_.size();
      bin_bytes_.push_back(0);
      tenants_.push_back(id);
    }
    bin_of_.push_back(*bin);
    tenants_[*bin] = id;
    bin_bytes_[*bin] = std::max(bin_bytes_[*bin], block.bytes);
    leases_.emplace(block.users.back(), id);
  }

  void CollectVacated(uint32_t step) {
    for (; !leases_.empty() && leases_.top().first < step; leases_.pop()) {
      const uint32_t block = leases_.top().second;
      if (tenants_[bin_of_[block]] != block) continue;
      vacated_.push_front(bin_of_[block]);
      if (vacated_.size() > kMaxCandidates) vacated_.pop_back();
    }
  }

  std::optional<uint32_t> FindInPlace(const Block& block) const {
    const uint32_t writer = block.users.front();
    for (const uint32_t old : block.may_replace) {
      const absl::Span<const uint32_t> users = blocks_[old].users;
      if (tenants_[bin_of_[old]] == old && users.back() == writer &&
          ancestry_.AllPrecede(users.first(users.size() - 1), writer)) {
        return bin_of_[old];
      }
    }
    return std::nullopt;
  }

  // The smallest that is large enough, or else the largest. Of equals, the one most likely in
  // cache.
  std::optional<uint32_t> TakeVacated(const Block& block) {
    const auto misfit = [&](uint32_t bin) {
      const size_t bytes = bin_bytes_[bin];
      return std::pair(bytes < block.bytes,
                       std::max(bytes, block.bytes) - std::min(bytes, block.bytes));
    };
    auto best = vacated_.end();
    for (auto bin = vacated_.begin(); bin != vacated_.end(); ++bin) {
      if (best != vacated_.end() && misfit(*bin) >= misfit(*best)) continue;
      if (ancestry_.AllPrecede(blocks_[tenants_[*bin]].users, block.users.front())) best = bin;
    }
    if (best == vacated_.end()) return std::nullopt;
    const uint32_t bin = *best;
    vacated_.erase(best);
    return bin;
  }

  using Lease = std::pair<uint32_t, uint32_t>;  // The last user, and the block.

  const Ancestry ancestry_;
  const absl::Span<const Block> blocks_;
  std::vector<uint32_t> bin_of_;
  std::vector<size_t> bin_bytes_;
  std::vector<uint32_t> tenants_;  // The latest block of each bin.
  std::priority_queue<Lease, std::vector<Lease>, std::greater<>> leases_;
  std::deque<uint32_t> vacated_;
};

}  // namespace

size_t PlanMemory(absl::Span<const Predecessors> steps, absl::Span<Block> blocks) {
  const BinPacker packer(steps, blocks);
  std::vector<size_t> offsets = {0};
  for (const size_t bytes : packer.bin_bytes())
    offsets.push_back(offsets.back() + (bytes + 63) / 64 * 64);
  // Blocks are centred in their bins. Threads divide a tensor in order, so the lower half of a bin
  // then always belongs to the same threads, whatever the size of the block in it. Otherwise a core
  // would often write lines that another core's cache holds, which is slow if they share no cache.
  for (size_t block = 0; block < blocks.size(); ++block) {
    const uint32_t bin = packer.bin_of()[block];
    const size_t spare = packer.bin_bytes()[bin] - blocks[block].bytes;
    blocks[block].offset = offsets[bin] + spare / 2 / 64 * 64;
  }
  return offsets.back();
}

}  // namespace troupe
