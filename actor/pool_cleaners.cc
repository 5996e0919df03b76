// The threads that drain stopped jobs.
//
// Such a job's firings skip their work, but they still run users' destructors and callbacks, which
// may block. So a cleaner is always on its way while anything is queued: each one that takes a job
// and leaves others behind calls the next. Mostly the first has done them all before that one
// comes.
#include <exception>
#include <utility>

#include "actor/pool.h"

namespace troupe::actor {
namespace {

// Past this many, stopped jobs wait, and keep their places in admission. Threads that sleep in the
// engine are allowed on top, since what they wait for may be in the queue.
constexpr int kMaxCleaners = 256;

}  // namespace

bool Pool::CallCleaner() {
  if (cleaners_.load() >= kMaxCleaners + launcher_.sleepers()) return false;
  if (cleaner_is_coming_.exchange(true)) return true;
  try {
    scheduler_->LaunchSpare(run_cleaner_);
    return true;
  } catch (const std::exception&) {
    cleaner_is_coming_.store(false);
    return false;
  }
}

void Pool::RunCleaner() {
  cleaners_.fetch_add(1);
  cleaner_is_coming_.store(false);
  RunQueue& stopped = queues_.stopped();
  for (Worker worker(*this, kNoPermit, nullptr);;) {
    ActivationList work = stopped.RemoveNext();
    if (work.empty()) break;
    if (stopped.size() > 0 && !CallCleaner()) StartWatchdog();
    worker.Work(std::move(work));
  }
  cleaners_.fetch_sub(1);
}

}  // namespace troupe::actor
