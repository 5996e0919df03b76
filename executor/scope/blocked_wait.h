#ifndef TROUPE_EXECUTOR_SCOPE_BLOCKED_WAIT_H_
#define TROUPE_EXECUTOR_SCOPE_BLOCKED_WAIT_H_

#include <vector>

#include "actor/base/intrusive_list.h"
#include "executor/scope/request_scope.h"
#include "executor/scope/user_code_frame.h"

namespace troupe {

class StreamOrder;

// Finds the waits that can never end.
//
// A stage that waits for a request gives up its permit, but it keeps its own request from ending,
// and keeps its place in a limited stage and its turn in a stream. If what it waits for needs one
// of those, no thread can help. So a thread that has waited for long declares that here, and looks
// for a cycle through its own wait. The waits of all engines are in one list, since they can share
// stages.
class BlockedWait {
 public:
  // For this thread, which is about to wait for `target` to end. It costs nothing until Check.
  explicit BlockedWait(RequestScope& target) : target_(target) {}
  BlockedWait(const BlockedWait&) = delete;
  ~BlockedWait();

  // If the target is queued behind this thread, stops it with an error that says so. Returns false
  // if even that would not end it, because one of its stages is waiting for this thread.
  bool Check();

  // A stream's later requests end only after a callback has returned. If this thread is in such a
  // callback and is going to wait for them, this lets them go on.
  static void LetStreamGoOn(const StreamOrder* order);

  actor::ListLinks<BlockedWait> links;

 private:
  using Waits = std::vector<const BlockedWait*>;
  enum class Edges { kWaitsOnly, kQueuesOnly, kAll };

  // Whether this thread is within a stage or callback of a request that satisfies `predicate`.
  template <class Predicate>
  bool IsInside(Predicate predicate) const;
  // Those of `candidates` that keep the target from ending, for as long as they all last.
  Waits Blockers(const Waits& candidates, Edges edges) const;
  bool IsInCycle(const Waits& all, Edges edges) const;

  RequestScope& target_;
  const UserCodeFrame* const frames_ = UserCodeFrame::Innermost();
  // A custom operator, and a range of a shared loop, have no frame.
  const RequestScope* const firing_request_ = UserCodeFrame::FiringRequest();
  bool is_declared_ = false;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_SCOPE_BLOCKED_WAIT_H_
