// For tests with threads. Catch's assertions may be used only on the test's own.
#ifndef TROUPE_TEST_SUPPORT_THREADS_H_
#define TROUPE_TEST_SUPPORT_THREADS_H_

#include <atomic>
#include <functional>

namespace troupe::test {

// Calls `body` with each index on a thread of its own, and waits for all.
void OnThreads(int count, const std::function<void(int)>& body);

// Calls `body` on a thread with 256 KiB of stack.
void OnSmallStack(std::function<void()> body);

// Waits for `condition`. False if it never came, after long enough that no slow machine is the
// cause.
bool Eventually(const std::function<bool()>& condition);

// Counts those who are inside at once.
class Occupancy {
 public:
  void Enter();
  void Leave() { --inside_; }
  int inside() const { return inside_; }
  int peak() const { return peak_; }

 private:
  std::atomic<int> inside_ = 0;
  std::atomic<int> peak_ = 0;
};

}  // namespace troupe::test

#endif  // TROUPE_TEST_SUPPORT_THREADS_H_
