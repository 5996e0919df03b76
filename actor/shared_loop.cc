#include "actor/shared_loop.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <thread>

namespace troupe::actor {
namespace {

// A helper's last claim is usually microseconds from done. If not, it has lost its core or runs
// users' code, and this thread should get out of the way.
void BackOff(int attempt) {
  if (attempt < 4096) return Pause();
  if (attempt < 4096 + 256) return std::this_thread::yield();
  std::this_thread::sleep_for(std::chrono::microseconds(50));
}

}  // namespace

void SharedLoop::Run(const Work& work, Body body, int permit,
                     absl::FunctionRef<void()> call_helpers) {
  const uint32_t done_before = done_by_helpers_.load(std::memory_order_relaxed);
  first_ = work.first;
  body_ = &body;
  lanes_used_.store(work.lanes, std::memory_order_relaxed);
  min_items_.store(work.min_items, std::memory_order_relaxed);
  max_items_.store(work.max_items, std::memory_order_relaxed);
  job_.store(work.job, std::memory_order_relaxed);
  const auto boundary = [&](uint64_t lane) {
    return static_cast<uint32_t>(work.count * lane / work.lanes);
  };
  for (uint32_t lane = 0; lane < work.lanes; ++lane) {
    lanes_[lane].unclaimed.store(std::bit_cast<uint64_t>(Range{boundary(lane), boundary(lane + 1)}),
                                 std::memory_order_release);
  }
  call_helpers();

  Job* current = nullptr;
  const uint32_t done_after = done_before + work.count -
                              ClaimAndRun(
                                  permit, [] { return true; }, current);
  for (int attempt = 0; done_by_helpers_.load(std::memory_order_acquire) != done_after; ++attempt)
    BackOff(attempt);
  job_.store(nullptr, std::memory_order_relaxed);
}

bool SharedLoop::HasItems() const {
  return std::any_of(lanes_.begin(), lanes_.begin() + lanes_used_.load(std::memory_order_relaxed),
                     [](const Lane& lane) {
                       const auto range =
                           std::bit_cast<Range>(lane.unclaimed.load(std::memory_order_relaxed));
                       return range.begin < range.end;
                     });
}

void SharedLoop::Help(int permit, absl::FunctionRef<bool()> keep_on, Job*& current) {
  if (const uint32_t done = ClaimAndRun(permit, keep_on, current))
    done_by_helpers_.fetch_add(done, std::memory_order_release);
}

// Half of what is left: few claims when threads keep pace, and small ones near the end.
SharedLoop::Range SharedLoop::Claim(uint32_t lane, bool from_front) {
  const uint32_t least = min_items_.load(std::memory_order_relaxed);
  const uint32_t most = max_items_.load(std::memory_order_relaxed);
  std::atomic<uint64_t>& unclaimed = lanes_[lane].unclaimed;
  for (uint64_t seen = unclaimed.load(std::memory_order_relaxed);;) {
    const auto [begin, end] = std::bit_cast<Range>(seen);
    if (begin == end) return {};
    const uint32_t half = (end - begin) / 2;
    const uint32_t items = half < least ? end - begin : std::min(half, most);
    const uint32_t cut = from_front ? begin + items : end - items;
    const Range front = {begin, cut};
    const Range back = {cut, end};
    if (unclaimed.compare_exchange_weak(seen, std::bit_cast<uint64_t>(from_front ? back : front),
                                        std::memory_order_acquire, std::memory_order_relaxed)) {
      return from_front ? front : back;
    }
  }
}

uint32_t SharedLoop::ClaimAndRun(int permit, absl::FunctionRef<bool()> keep_on, Job*& current) {
  const uint32_t lanes = lanes_used_.load(std::memory_order_relaxed);
  uint32_t done = 0;
  for (uint32_t step = 0; step < lanes && keep_on();) {
    const auto [begin, end] = Claim((permit + step) % lanes, /*from_front=*/step == 0);
    if (begin == end) {
      ++step;
      continue;
    }
    current = job();
    if (!current->stopped()) (*body_)(first_ + begin, first_ + end);
    done += end - begin;
  }
  return done;
}

}  // namespace troupe::actor
