#include "actor/threads/timer.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <set>
#include <vector>

#include "test/support/tensors.h"
#include "test/support/threads.h"

namespace troupe::actor {
namespace {

struct HeapItem {
  bool Precedes(const HeapItem& other) const { return key < other.key; }

  int64_t key = 0;
  bool inside = false;
  HeapLinks<HeapItem> links;
};

TEST_CASE("the heap agrees with a multiset under random pushes and removals") {
  test::Random random(1);
  std::vector<HeapItem> items(100);
  IntrusiveHeap<HeapItem, &HeapItem::links> heap;
  std::multiset<int64_t> keys;
  int disagreements = 0;
  for (int step = 0; step < 20'000; ++step) {
    HeapItem& item = !heap.empty() && random.OneIn(4) ? *heap.top() : items[random.Int(0, 99)];
    item.inside = !item.inside;
    if (item.inside) {
      keys.insert(item.key = random.Int(0, 50));
      heap.Push(item);
    } else {
      keys.erase(keys.find(item.key));
      heap.Remove(item);
    }
    disagreements += (keys.empty() ? heap.empty() : heap.top()->key == *keys.begin()) ? 0 : 1;
  }
  CHECK(disagreements == 0);
}

struct Bell final : Timer::Alarm {
  void OnExpiry() override {
    early = NowNs() < due;
    ++rings;
  }

  int64_t due = 0;
  bool early = false;
  std::atomic<int> rings = 0;
};

TEST_CASE("alarms on any shard expire once and never early, unless disarmed") {
  Timer timer(4);
  Bell distant;
  REQUIRE(timer.Arm(distant, NowNs() + 3'600'000 * kMillisecond));
  std::deque<Bell> bells(6);
  for (int i = 0; i < 6; ++i) {
    ThreadHome::Set(i);
    REQUIRE(timer.Arm(bells[i], bells[i].due = NowNs() + (6 - i) * kMillisecond));
    if (i == 2) REQUIRE(test::Eventually([&] { return bells[i].rings > 0; }));
  }
  for (Bell& bell : bells) {
    REQUIRE(test::Eventually([&] { return bell.rings > 0; }));
    timer.Disarm(bell);
    CHECK(bell.rings == 1);
    CHECK_FALSE(bell.early);
  }
  timer.Disarm(distant);
  CHECK(distant.rings == 0);
}

}  // namespace
}  // namespace troupe::actor
