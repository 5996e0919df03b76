#ifndef TROUPE_EXECUTOR_TRACE_TRACER_H_
#define TROUPE_EXECUTOR_TRACE_TRACER_H_

#include <cstdint>

#include "absl/status/status.h"
#include "troupe/trace.h"

namespace troupe {

struct Firing;

// Writes into a Trace.
class Tracer {
 public:
  static int64_t NowNs();

  explicit Tracer(const Trace& trace) : log_(*trace.log_) {}

  void AddFiring(const Firing& firing, int64_t start_ns, int64_t end_ns);
  // It ends now. `started_ns` is 0 if it never started.
  void AddRequest(uint64_t request, int64_t opened_ns, int64_t started_ns,
                  const absl::Status& outcome);

 private:
  Trace::Log& log_;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_TRACE_TRACER_H_
