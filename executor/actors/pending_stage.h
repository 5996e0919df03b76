#ifndef TROUPE_EXECUTOR_ACTORS_PENDING_STAGE_H_
#define TROUPE_EXECUTOR_ACTORS_PENDING_STAGE_H_

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "actor/actor.h"
#include "actor/queue_mailbox.h"
#include "executor/memory/allocator.h"
#include "executor/run/suspended_firing.h"
#include "troupe/stage.h"

namespace troupe {

// The firing of an asynchronous stage, between its run and its Promise, either of which may outlive
// the other. The firing resumes, once, when the stage has returned and either the promise is
// finished or the run has stopped. The stage's turn lasts until it has returned and the promise is
// finished.
class PendingStage final : public internal::Suspension, public SuspendedFiring {
 public:
  // `mailbox`, if any, is where the firing holds a turn.
  PendingStage(actor::Activation& firing, size_t num_outputs,
               std::shared_ptr<actor::QueueMailbox> mailbox, std::shared_ptr<Allocator> allocator)
      : firing_(firing),
        mailbox_(std::move(mailbox)),
        allocator_(std::move(allocator)),
        outputs_(num_outputs) {}

  bool stopped() const override { return abandoned_.load(std::memory_order_relaxed); }
  void Finish(absl::Status status, absl::Span<OpData> outputs) override;
  void Abandon() override;

  // The stage has returned. True if the caller is to resume the firing, which is otherwise
  // published when its time comes.
  bool Returned(bool promise_was_made);

  // On resuming.
  absl::Status TakeResults(absl::Span<OpData> outputs);

 private:
  void Settle();
  void EndTurnIfOver();

  actor::Activation& firing_;
  const std::shared_ptr<actor::QueueMailbox> mailbox_;
  const std::shared_ptr<Allocator> allocator_;

  std::mutex mutex_;
  bool returned_ = false;
  bool finished_ = false;
  bool settled_ = false;
  std::atomic<bool> abandoned_ = false;
  absl::Status status_;
  std::vector<OpData> outputs_;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_ACTORS_PENDING_STAGE_H_
