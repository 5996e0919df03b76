#include "actor/threads/spare_threads.h"

#include <chrono>
#include <utility>

#include "actor/threads/os_thread.h"

namespace troupe::actor {

void SpareThreads::Launch(Task task) {
  std::unique_lock lock(mutex_);
  if (stopped_) return;
  if (busy_ + tasks_.size() == threads_.size()) {
    tasks_.reserve(2 * threads_.size() + 1);
    Threads added(1);
    added.front() = StartThread([this, self = added.begin()] { Serve(self); });
    threads_.splice(threads_.end(), added);
  }
  tasks_.push_back(task);
  lock.unlock();
  changed_.notify_one();
}

void SpareThreads::Stop() {
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
  }
  changed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
  threads_.clear();
  if (retired_.joinable()) retired_.join();
}

void SpareThreads::Serve(Threads::iterator self) {
  const auto is_needed = [&] { return stopped_ || !tasks_.empty(); };
  std::unique_lock lock(mutex_);
  while (true) {
    if (threads_.size() <= kept_) {
      changed_.wait(lock, is_needed);
    } else if (!changed_.wait_for(lock, std::chrono::seconds(1), is_needed)) {
      break;
    }
    if (stopped_) return;
    const Task task = tasks_.back();
    tasks_.pop_back();
    ++busy_;
    lock.unlock();
    task();
    lock.lock();
    --busy_;
  }
  std::thread earlier = std::exchange(retired_, std::move(*self));
  threads_.erase(self);
  lock.unlock();
  if (earlier.joinable()) earlier.join();
}

}  // namespace troupe::actor
