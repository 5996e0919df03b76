#ifndef TROUPE_EXECUTOR_SCOPE_RESOURCES_H_
#define TROUPE_EXECUTOR_SCOPE_RESOURCES_H_

#include <memory>

#include "actor/pool.h"
#include "executor/memory/allocator.h"
#include "executor/memory/thread_scratch.h"

namespace troupe {

// The threads and memory of an engine, which is all that actors see of it.
struct Resources {
  Resources(int permits, const actor::Topology& topology,
            std::unique_ptr<actor::Scheduler> scheduler, Allocator::Bounds memory)
      : pool(permits, topology, std::move(scheduler)),
        allocator(std::make_shared<Allocator>(permits, memory)),
        scratch(*allocator, permits) {}

  actor::Pool pool;
  const std::shared_ptr<Allocator> allocator;
  ThreadScratch scratch;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_SCOPE_RESOURCES_H_
