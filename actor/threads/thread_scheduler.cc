#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "actor/threads/scheduler.h"

namespace troupe::actor {
namespace {

class ThreadScheduler final : public Scheduler {
 public:
  explicit ThreadScheduler(int threads) : max_threads_(threads) { tasks_.reserve(threads); }
  ~ThreadScheduler() override { Stop(); }

  void Launch(Task task) override {
    std::unique_lock lock(mutex_);
    if (stopped_) return;
    if (tasks_.size() >= threads_.size() - busy_ && threads_.size() < max_threads_) {
      try {
        threads_.emplace_back([this] { Serve(); });
      } catch (const std::exception&) {
        if (threads_.empty()) throw;  // Otherwise those that exist will get to it.
      }
    }
    tasks_.push_back(task);
    lock.unlock();
    changed_.notify_one();
  }

  void Stop() override {
    {
      std::lock_guard lock(mutex_);
      stopped_ = true;
    }
    changed_.notify_all();
    for (std::thread& thread : threads_) thread.join();
    threads_.clear();
  }

 private:
  void Serve() {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return stopped_ || !tasks_.empty(); });
      if (stopped_) return;
      const Task task = tasks_.back();
      tasks_.pop_back();
      ++busy_;
      lock.unlock();
      task();
      lock.lock();
      --busy_;
    }
  }

  const size_t max_threads_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Task> tasks_;
  std::vector<std::thread> threads_;
  size_t busy_ = 0;
  bool stopped_ = false;
};

}  // namespace

std::unique_ptr<Scheduler> MakeThreadScheduler(int threads) {
  return std::make_unique<ThreadScheduler>(threads);
}

}  // namespace troupe::actor
