// The settings of flows and of their steps. All are plain values.
#ifndef TROUPE_FLOW_OPTIONS_H_
#define TROUPE_FLOW_OPTIONS_H_

#include <cstddef>
#include <functional>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "troupe/trace.h"

namespace troupe {

// Gets the error of an item, which is then left out while the flow goes on. A flow's handlers are
// called one at a time, in no fixed order. One that throws stops the flow.
using ErrorHandler = std::function<void(const absl::Status&)>;

// For Pipeline::Run and Pipeline::Start.
struct FlowOptions {
  // As for a request. Requests that the flow's steps make inherit all three.
  absl::Time deadline = absl::InfiniteFuture();
  int priority = 0;
  std::optional<Trace> trace = {};

  // For the steps that have none of their own. Without one, an item's error ends the flow.
  ErrorHandler on_error = {};

  // A step waits while this many of its results are queued for the next. 0 allows 16 chunks and 8
  // more for each thread. A chunk has up to 1,024 items, and one if they are costly to make or to
  // use. So set it for items that are large yet cheap.
  size_t max_queued = 0;
};

// For the steps that call a function of yours.
struct StepOptions {
  // For errors and traces. The default is the step's kind and number, such as "Map 2".
  std::string name = {};
  // The most calls at once. 0 is the step's default: the engine's threads, except that it is 1 for
  // a sink, and at least 16 for a step that waits for promises or requests. A function whose call
  // operator is not const is always called one item at a time.
  int max_concurrency = 0;
  // If false, results go on as soon as they are ready.
  bool ordered = true;
  // The function waits for I/O, so its thread does not count against the engine's budget.
  bool blocks = false;
  // In place of the flow's.
  ErrorHandler on_error = {};
};

// For Flow::KeyBy.
struct KeyOptions {
  // The most keys that have state, or that are in one window of time.
  size_t max_keys = size_t{1} << 20;
  // Whether a further key takes the place of the one that was least recently seen, whose window or
  // reduction is emitted early. Otherwise it is an error of its item.
  bool evict = false;
};

// For windows of time. Their *clock* is the latest time of any item so far.
struct WindowOptions {
  // A window closes once the clock is this far past its end.
  absl::Duration lateness = absl::ZeroDuration();
  // An item whose windows have all closed is an error, unless this is set.
  bool drop_late = false;
  // The clock also follows an earlier Stamp, so that windows close even while every item is
  // filtered out in between. Both must go by the same time.
  bool follow_stamps = false;
};

// For Zip and Join.
struct JoinOptions {
  // Inputs that come from one Split cannot wait for each other, so the join keeps the items of the
  // one that is ahead. With this many, it waits for any promise, request or batch delay in the
  // other branch. If it still needs more, the flow fails.
  size_t max_backlog = 65'536;
};

}  // namespace troupe

#endif  // TROUPE_FLOW_OPTIONS_H_
