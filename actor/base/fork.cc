#include "actor/base/fork.h"

#include <pthread.h>

namespace troupe::actor {

// Comparing process ids would cost a system call for each request. The handler only counts, so
// nothing else in the process can tell that it is there.
ForkMarker::ForkMarker() {
  [[maybe_unused]] static const int kRegistered =
      pthread_atfork(nullptr, nullptr, [] { generation.fetch_add(1, std::memory_order_relaxed); });
}

}  // namespace troupe::actor
