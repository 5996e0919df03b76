#ifndef TROUPE_ACTOR_BASE_FORK_H_
#define TROUPE_ACTOR_BASE_FORK_H_

#include <atomic>
#include <cstdint>

namespace troupe::actor {

// Tells whether its owner was made in another process, and came to this one through fork. A child
// has only the thread that forked. An inherited object's threads are gone, and its mutexes may stay
// locked for ever, so it must be neither used nor destroyed.
class ForkMarker {
 public:
  ForkMarker();

  bool is_inherited() const { return generation_ != generation.load(std::memory_order_relaxed); }
  // Whether an ancestor of this process had made a marker before it forked.
  static bool HasForked() { return generation.load(std::memory_order_relaxed) != 0; }

 private:
  // The number of forks between the first marker's process and this one.
  static constinit inline std::atomic<uint32_t> generation = 0;

  uint32_t generation_ = generation.load(std::memory_order_relaxed);
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_BASE_FORK_H_
