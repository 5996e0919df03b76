#ifndef TROUPE_TRACE_H_
#define TROUPE_TRACE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/time/time.h"

namespace troupe {

// Records the firings of the runs that name it in their options. Copies share one record, and may
// be used from any thread.
class Trace {
 public:
  // The sum of one node's firings.
  struct NodeTotal {
    std::string name;
    std::string op;
    std::string shapes;  // Of its first firing: "[1,8,8,3] [4,3,3,3] -> [1,8,8,4]".
    int64_t firings = 0;
    absl::Duration running;
    absl::Duration waiting;  // From when its last input arrived.
    double operations = 0;   // Arithmetic, as the operator's definition counts it.
    std::string kernel;      // Its algorithm, such as "winograd"; empty if it has no kernel.
  };

  // Slices past `max_slices` are left out of the JSON; the totals count them all.
  explicit Trace(size_t max_slices = 1'000'000);
  Trace(const Trace&) = default;  // There is no move, and so no empty state.
  Trace& operator=(const Trace&) = default;

  // In Chrome's trace format, which ui.perfetto.dev opens. Each firing is a slice on its thread's
  // track, and each request has a track that shows when it was queued and when it ran.
  std::string ToJson() const;

  // In the order of their first firings.
  std::vector<NodeTotal> Totals() const;

  // A model of the most that one of the traced requests could gain from `cores` cores, given the
  // measured time and the items of each loop, and the graph's branches. It takes sharing to cost
  // nothing and memory to keep up.
  double SpeedupBound(int cores) const;

 private:
  friend class Tracer;
  class Log;

  std::shared_ptr<Log> log_;
};

}  // namespace troupe

#endif  // TROUPE_TRACE_H_
