#include "test/support/threads.h"

#include <chrono>
#include <thread>
#include <vector>

namespace troupe::test {

void OnThreads(int count, const std::function<void(int)>& body) {
  std::vector<std::thread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back(body, i);
  for (std::thread& thread : threads) thread.join();
}

bool Eventually(const std::function<bool()>& condition) {
  const auto give_up = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > give_up) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
  return true;
}

void Occupancy::Enter() {
  const int now = ++inside_;
  for (int peak = peak_; now > peak && !peak_.compare_exchange_weak(peak, now);) {
  }
}

}  // namespace troupe::test
