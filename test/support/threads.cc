#include "test/support/threads.h"

#include <pthread.h>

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

void OnSmallStack(std::function<void()> body) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, size_t{256} << 10);
  const auto run = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  if (pthread_t thread; pthread_create(&thread, &attributes, run, &body) == 0)
    pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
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
