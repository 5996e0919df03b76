#include "actor/shared_loop.h"

#include <algorithm>
#include <bit>

namespace troupe::actor {
namespace {

// How many partitions a helper looks at in vain before it gives up. If every thread looked at all
// of them, a loop would cost the square of their number in cache misses.
constexpr int kMaxMisses = 4;

}  // namespace

// Two small numbers and their generation, in one atomic. At a million loops a second, 48 bits last
// for nine years.
struct SharedLoop::Word {
  static Word Of(uint64_t bits) { return std::bit_cast<Word>(bits); }
  uint64_t bits() const { return std::bit_cast<uint64_t>(*this); }

  // A layout's fields.
  int partitions() const { return low; }
  int units() const { return high; }
  // For a layout: the units of a partition that are left, as a range from `low` to `high`. Nothing
  // is left if the partition belongs to a later loop.
  Word Left(Word partition) const {
    if (partition.generation < generation) return {0, high, generation};
    return partition.generation == generation ? partition : Word{};
  }

  uint64_t low : 8;
  uint64_t high : 8;
  uint64_t generation : 48;
};

void SharedLoop::Open(const Work& work) {
  in_use_.store(true, std::memory_order_relaxed);
  done_when_closed_ += work.partitions * work.units;
  first_ = work.first;
  count_ = work.count;
  body_ = work.body;
  max_claim_.store(work.max_claim, std::memory_order_relaxed);
  job_.store(work.job, std::memory_order_relaxed);
  const Word layout = {static_cast<uint8_t>(work.partitions), static_cast<uint8_t>(work.units),
                       ++generation_};
  layout_.store(layout.bits(), std::memory_order_release);
}

int SharedLoop::WorkAsOwner(int permit, absl::FunctionRef<bool()> keep_on) {
  const uint64_t layout = layout_.load(std::memory_order_relaxed);
  const int partitions = Word::Of(layout).partitions();
  Job* current = nullptr;
  const int done = Sweep({layout, permit % partitions}, permit, partitions, keep_on, current);
  done_when_closed_ -= done;
  return done;
}

bool SharedLoop::IsDone() const {
  return done_by_helpers_.load(std::memory_order_acquire) == done_when_closed_;
}

void SharedLoop::Close() {
  layout_.store(0, std::memory_order_relaxed);
  in_use_.store(false, std::memory_order_release);
}

SharedLoop::Offer SharedLoop::FindWork(int permit, uint32_t attempt, const Job* only) const {
  const Word layout = Word::Of(layout_.load(std::memory_order_acquire));
  const uint32_t partitions = layout.partitions();
  if (partitions == 0 || (only != nullptr && job_.load(std::memory_order_relaxed) != only))
    return {};
  for (uint32_t step = 0; step < std::min<uint32_t>(partitions, kMaxMisses); ++step) {
    const uint32_t offset =
        step == 0 ? 0 : 1 + (attempt * (kMaxMisses - 1) + step) % (partitions - 1);
    const uint32_t index = (permit + offset) % partitions;
    const Word left =
        layout.Left(Word::Of(partitions_[index].unclaimed.load(std::memory_order_relaxed)));
    if (left.low < left.high) return {layout.bits(), static_cast<int>(index)};
  }
  return {};
}

void SharedLoop::Help(Offer offer, int permit, absl::FunctionRef<bool()> keep_on, Job*& current) {
  if (const int done = Sweep(offer, permit, kMaxMisses, keep_on, current))
    done_by_helpers_.fetch_add(done, std::memory_order_release);
}

int SharedLoop::Sweep(Offer from, int permit, int max_misses, absl::FunctionRef<bool()> keep_on,
                      Job*& current) {
  const Word layout = Word::Of(from.layout);
  const int partitions = layout.partitions();
  const int own = permit % partitions;
  int done = 0;
  for (int step = 0, misses = 0; step < partitions && misses < max_misses && keep_on();) {
    const int index = (from.partition + step) % partitions;
    const int units = ClaimAndRun(layout, index, /*from_front=*/index == own, current);
    done += units;
    misses = units > 0 ? 0 : misses + 1;
    if (units == 0) ++step;
  }
  return done;
}

// It claims half of what is left: few claims when threads keep pace, and small ones near the end.
int SharedLoop::ClaimAndRun(Word layout, int partition, bool from_front, Job*& current) {
  const int max_claim = max_claim_.load(std::memory_order_relaxed);
  std::atomic<uint64_t>& unclaimed = partitions_[partition].unclaimed;
  uint64_t seen = unclaimed.load(std::memory_order_relaxed);
  int units = 0;
  Word left;
  do {
    left = layout.Left(Word::Of(seen));
    if (left.low == left.high) return 0;
    units = std::min((left.high - left.low + 1) / 2, max_claim);
    if (from_front) {
      left.low += units;
    } else {
      left.high -= units;
    }
  } while (!unclaimed.compare_exchange_weak(seen, left.bits(), std::memory_order_relaxed));

  const int64_t all_units = layout.partitions() * layout.units();
  const int64_t first_unit =
      partition * layout.units() + (from_front ? left.low - units : left.high);
  const int64_t begin = first_ + count_ * first_unit / all_units;
  const int64_t end = first_ + count_ * (first_unit + units) / all_units;
  current = job_.load(std::memory_order_relaxed);
  if (begin < end && !current->stopped()) (*body_)(begin, end);
  return units;
}

}  // namespace troupe::actor
