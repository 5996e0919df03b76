// Which mutexes a request takes. It replaces pthread's functions, as the sanitizers do too.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <thread>

#include "absl/time/clock.h"
#include "test/executor/helpers.h"

namespace troupe::test {
namespace {

// The different mutexes that one thread has taken.
struct MutexLog {
  void Note(const void* mutex) {
    if (!Has(mutex) && count < mutexes.size()) mutexes[count++] = mutex;
  }
  bool Has(const void* mutex) const {
    return std::count(mutexes.begin(), mutexes.begin() + count, mutex) > 0;
  }

  std::array<const void*, 256> mutexes;
  size_t count = 0;
};

constinit thread_local MutexLog* mutex_log = nullptr;

template <class Lock>
int Forward(const char* name, std::atomic<int (*)(Lock*)>& real, Lock* lock) {
  if (real == nullptr) real = reinterpret_cast<int (*)(Lock*)>(dlsym(RTLD_NEXT, name));
  if (mutex_log != nullptr) mutex_log->Note(const_cast<const std::remove_volatile_t<Lock>*>(lock));
  return real.load()(lock);
}

// Two chains of requests on two permits. They meet in a stage of each request, so neither thread is
// ever idle, and each keeps its permit.
class TwoChains {
 public:
  static constexpr int kWarm = 20;
  static constexpr int kRequests = 60;

  TwoChains() {
    GraphBuilder b;
    const Value x = b.Op("Exp", {b.Relu(b.Input("x", DType::kFloat32, {"n"}))});
    b.Output("y", b.Stage(
                      "meet", [this](const Tensor& t) { return Meet(), t; }, b.Mean(x, 0)));
    executor = Must(engine_.Prepare(Must(b.Finish())));
  }

  // Before a chain's request number `index`.
  void Begin(int chain, int index) {
    mutex_log = index >= kWarm && index < kRequests - 2 ? &logs_[chain] : nullptr;
  }

  int SharedMutexes() const {
    const MutexLog& mine = logs_[0];
    if (std::min(mine.count, logs_[1].count) < 4)
      return -1;  // The log is not seeing the shards' locks.
    return std::count_if(mine.mutexes.begin(), mine.mutexes.begin() + mine.count,
                         [&](const void* mutex) { return logs_[1].Has(mutex); });
  }

  Inputs inputs() const { return {x_}; }
  const RunOptions options = {.deadline = absl::Now() + absl::Hours(1)};
  std::optional<Executor> executor;

 private:
  void Meet() {
    const int round = arrivals_++ / 2;
    while (arrivals_ < 2 * round + 2) std::this_thread::yield();
  }

  Engine engine_{{.threads = 2}};
  const Tensor x_ = Make({3}, {1, 2, 3});
  std::atomic<int> arrivals_ = 0;
  MutexLog logs_[2];
};

// A thread that loses its core at the wrong moment may see its work taken over, or the watchdog
// lapse. That is rare, while a shared mutex on the path would show in every attempt.
bool SomeAttemptSharesNoMutex(const std::function<void(TwoChains&)>& drive) {
  for (int attempt = 0; attempt < 200; ++attempt) {
    TwoChains chains;
    drive(chains);
    if (chains.SharedMutexes() == 0) return true;
  }
  return false;
}

TEST_CASE("a warm Run takes no mutex that another permit takes") {
  CHECK(SomeAttemptSharesNoMutex([](TwoChains& chains) {
    OnThreads(2, [&](int chain) {
      for (int index = 0; index < TwoChains::kRequests; ++index) {
        chains.Begin(chain, index);
        chains.executor->Run(chains.inputs(), chains.options).IgnoreError();
      }
    });
  }));
}

TEST_CASE("a Submit from a callback takes no mutex that another permit takes") {
  CHECK(SomeAttemptSharesNoMutex([](TwoChains& chains) {
    std::atomic<int> ended = 0;
    const std::function<void(int, int)> submit = [&](int chain, int index) {
      chains.executor->Submit(chains.inputs(), chains.options, [&, chain, index](const auto&) {
        chains.Begin(chain, index + 1);
        index + 1 < TwoChains::kRequests ? submit(chain, index + 1) : void(++ended);
      });
    };
    for (const int chain : {0, 1}) submit(chain, 0);
    REQUIRE(Eventually([&] { return ended == 2; }));
  }));
}

}  // namespace
}  // namespace troupe::test

extern "C" int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  static constinit std::atomic<int (*)(pthread_mutex_t*)> real = nullptr;
  return troupe::test::Forward("pthread_mutex_lock", real, mutex);
}

extern "C" int pthread_spin_trylock(pthread_spinlock_t* lock) noexcept {
  static constinit std::atomic<int (*)(pthread_spinlock_t*)> real = nullptr;
  return troupe::test::Forward("pthread_spin_trylock", real, lock);
}

#endif
