#include "executor/actors/pending_stage.h"

#include <algorithm>
#include <utility>

#include "actor/pool.h"
#include "executor/io/stage_results.h"
#include "graph/base/guarded.h"
#include "graph/base/status.h"

namespace troupe {

void PendingStage::Finish(absl::Status status, absl::Span<OpData> outputs) {
  const auto copy = [&](const Tensor& tensor) { return allocator_->Copy(tensor); };
  if (status.ok()) status = Guarded([&] { return SecureResults({}, outputs, copy); });
  std::lock_guard lock(mutex_);
  finished_ = true;
  EndTurnIfOver();
  if (settled_) return;
  status_ = std::move(status);
  std::move(outputs.begin(), outputs.end(), outputs_.begin());
  Settle();
}

void PendingStage::Abandon() {
  std::lock_guard lock(mutex_);
  abandoned_.store(true, std::memory_order_relaxed);
  if (!settled_) Settle();
}

bool PendingStage::Returned(bool promise_was_made) {
  std::lock_guard lock(mutex_);
  returned_ = true;
  if (!promise_was_made) finished_ = settled_ = true;
  EndTurnIfOver();
  return settled_;
}

absl::Status PendingStage::TakeResults(absl::Span<OpData> outputs) {
  std::lock_guard lock(mutex_);
  std::move(outputs_.begin(), outputs_.end(), outputs.begin());
  return status_;
}

void PendingStage::Settle() {
  settled_ = true;
  if (returned_) firing_.job->pool().Publish(actor::ActivationList(firing_));
}

void PendingStage::EndTurnIfOver() {
  if (returned_ && finished_ && mailbox_) mailbox_->EndTurn();
}

}  // namespace troupe
