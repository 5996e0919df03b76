#ifndef TROUPE_EXECUTOR_BATCHING_BATCHER_H_
#define TROUPE_EXECUTOR_BATCHING_BATCHER_H_

#include <cstdint>
#include <memory>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "actor/threads/timer.h"
#include "executor/batching/batch_layout.h"
#include "executor/run/op_context.h"
#include "executor/run/suspended_firing.h"

namespace troupe {

// The queue mailbox of a Batch node: it gathers firings of different runs, and runs them as one.
//
// It is a monitor. A member polls, and is parked if it must wait; whatever happens then (its delay
// ends, its request stops, its batch is done) only wakes it to poll again. A batch is a request of
// its own, so no member's end stops it, except the last one's. That member waits for it, so a batch
// never outlives the executor that its members keep alive.
class Batcher {
 private:
  class Batch;

 public:
  // A firing. Its request must track it, and the engine's timer must ring it when it has waited
  // long enough.
  class Member : public SuspendedFiring, public actor::Timer::Alarm {
   public:
    Member(Batcher& batcher, Firing& firing) : firing(firing), batcher_(batcher) {}

    bool has_joined() const { return batch_ != nullptr; }
    // After kDone: its part of the results. An error means only that it must run alone.
    absl::Status End(absl::Span<OpData> outputs, AllocateTensor allocate) const;
    // Once it is neither tracked nor armed.
    void Reset();

    Firing& firing;

   protected:
    ~Member() = default;

   private:
    friend class Batcher;

    void Abandon() final;
    void Ring() final;

    Batcher& batcher_;
    std::shared_ptr<Batch> batch_;
    // Under the batcher's mutex.
    size_t index_ = 0;
    bool is_parked_ = false;
    bool is_due_ = false;
  };

  enum class Outcome {
    kParked,  // It will fire again; the caller must not touch it.
    kDone,
    kLeft,  // Its request has stopped, and the batch no longer knows it.
  };

  Batcher(const Node& node, const Program& body);

  const BatchLayout& layout() const { return layout_; }
  int64_t max_rows() const { return max_rows_; }

  // `call` owns its tensors, and has fewer rows than the most. If `hurry`, the batch starts now.
  void Join(Member& member, BatchLayout::Key key, BatchLayout::Call call, bool hurry);
  Outcome Poll(Member& member);

 private:
  // These need the mutex.
  void Seal(Batch& batch);
  void Withdraw(Member& member);
  static void Settle(Batch& batch);
  static void Wake(Member& member);

  const Program& body_;
  const BatchLayout layout_;
  const int64_t max_rows_;

  actor::BriefMutex mutex_;
  absl::flat_hash_map<BatchLayout::Key, std::shared_ptr<Batch>> open_;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_BATCHING_BATCHER_H_
