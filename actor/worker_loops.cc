// How a worker runs a loop, and decides whether to share it.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <thread>

#include "actor/base/clock.h"
#include "actor/pool.h"
#include "actor/shared_loop.h"
#include "actor/worker.h"

namespace troupe::actor {
namespace {

// A loop notices a stop, and a core that has come free, about this often.
constexpr double kSliceNs = 100'000;
// The least work for a thread to join a loop for, or to claim at once.
constexpr double kClaimNs = 1'500;

constexpr int kSpinsWithoutClock = 256;
// A helper's last claim is usually microseconds from done. If the owner has spun for this long, the
// helper has lost its core or is in users' code.
constexpr int64_t kLongestSpin = 50 * kMicrosecond;
// After this long the owner sleeps, and lets another thread have its permit.
constexpr int64_t kLongestYielding = 2 * kMillisecond;

int64_t ItemsIn(double ns, double item_ns) {
  return static_cast<int64_t>(std::clamp(ns / item_ns, 1.0, 1e9));
}

}  // namespace

void Worker::ParallelFor(int64_t count, double item_ns,
                         absl::FunctionRef<void(int64_t, int64_t)> body) {
  if (count <= 0 || job_->stopped()) return;
  item_ns = std::fmax(item_ns, 0.01);
  if (static_cast<double>(count) * item_ns < 2 * kClaimNs) return body(0, count);
  const int64_t slice = ItemsIn(kSliceNs, item_ns);
  for (int64_t first = 0; first < count && !job_->stopped();) {
    const int64_t left = count - first;
    const double left_ns = static_cast<double>(left) * item_ns;
    const auto partitions = static_cast<int>(
        std::min<double>(std::min<int64_t>(pool_.loop_width_, left), left_ns / kClaimNs));
    // A loop within a loop of this thread's stays serial.
    if (partitions > 1 && permit_ != kNoPermit && !pool_.loops_[permit_].in_use() &&
        CanBeHelped(left_ns / 2) && pool_.sharing_record_.Pays()) {
      first += ShareLoop(first, left, item_ns, partitions, body);
    } else {
      const int64_t items = left / 2 >= slice ? slice : left;
      body(first, first + items);
      first += items;
      Poll();
    }
  }
}

int64_t Worker::ShareLoop(int64_t first, int64_t count, double item_ns, int partitions,
                          const SharedLoop::Body& body) {
  const int64_t slice = ItemsIn(kSliceNs, item_ns);
  count = std::min(count, partitions * SharedLoop::kMaxUnits * slice);  // No unit outlasts a slice.
  const int64_t least = partitions * ItemsIn(kClaimNs, item_ns);
  const auto units = static_cast<int>(std::min((count + least - 1) / least, SharedLoop::kMaxUnits));
  const int all_units = partitions * units;
  const auto max_claim = static_cast<int>(std::clamp<int64_t>(slice * all_units / count, 1, units));

  SharedLoop& loop = pool_.loops_[permit_];
  loop.Open({job_, first, count, partitions, units, max_claim, &body});
  pool_.CallHelpers(permit_, partitions - 1);
  const int64_t opened_ns = pool_.Now();
  const int own_units = loop.WorkAsOwner(permit_, [&] {
    pool_.Checkpoint();
    Poll();
    return true;
  });
  const int64_t waited_ns = AwaitHelpers(loop);
  loop.Close();

  // The estimate may be far out, so a long wait is weighed against the time that items really took.
  if (own_units > 0 && !pool_.is_simulated_) {
    const double unit_ns = waited_ns > 0
                               ? static_cast<double>(NowNs() - waited_ns - opened_ns) / own_units
                               : static_cast<double>(count) * item_ns / all_units;
    pool_.sharing_record_.Add(
        static_cast<int64_t>(std::min(unit_ns * (all_units - own_units), 1e12)) - waited_ns);
  }
  return count;
}

int64_t Worker::AwaitHelpers(const SharedLoop& loop) {
  for (int spins = 0; spins < kSpinsWithoutClock; ++spins) {
    if (loop.IsDone()) return 0;
    pool_.Checkpoint();
    Pause();
  }
  const int64_t start_ns = pool_.Now();
  for (int64_t waited = 0; !loop.IsDone() && waited < kLongestYielding;
       waited = pool_.Now() - start_ns) {
    pool_.Checkpoint();
    waited < kLongestSpin ? Pause() : std::this_thread::yield();
  }
  if (!loop.IsDone()) {
    const BlockingScope blocking;
    for (Event never; !loop.IsDone();) pool_.Sleep(never, NowNs() + 100 * kMicrosecond);
  }
  return pool_.Now() - start_ns;
}

}  // namespace troupe::actor
