#ifndef TROUPE_ACTOR_THREADS_SPARE_THREADS_H_
#define TROUPE_ACTOR_THREADS_SPARE_THREADS_H_

#include <condition_variable>
#include <cstddef>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"

namespace troupe::actor {

// Plain threads, as many as there are tasks at once, so that no task waits for another. Whoever
// launches the tasks bounds their number. Any thread may use it.
class SpareThreads {
 public:
  using Task = absl::FunctionRef<void()>;

  // Threads beyond `kept` end when they have been idle for a second.
  explicit SpareThreads(int kept) : kept_(kept) {}
  ~SpareThreads() { Stop(); }

  // Throws if it needs a new thread and the system has none to give.
  void Launch(Task task);
  // Waits for the tasks that have started. No other will start.
  void Stop();

 private:
  using Threads = std::list<std::thread>;

  void Serve(Threads::iterator self);

  const size_t kept_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Task> tasks_;
  Threads threads_;
  std::thread retired_;  // The last that ended by itself. Each joins the one before it.
  size_t busy_ = 0;
  bool stopped_ = false;
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_THREADS_SPARE_THREADS_H_
