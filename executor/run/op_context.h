#ifndef TROUPE_EXECUTOR_RUN_OP_CONTEXT_H_
#define TROUPE_EXECUTOR_RUN_OP_CONTEXT_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "actor/job.h"
#include "actor/join_mailbox.h"
#include "actor/worker.h"
#include "executor/memory/allocator.h"
#include "executor/plan/plan.h"
#include "executor/scope/request_scope.h"
#include "graph/base/tensor_access.h"

namespace troupe {

class OpContext;

// The kernel of a firing, and the arithmetic that it does.
struct KernelWork {
  const BoundKernel* kernel = nullptr;
  double operations = 0;
};

// What an actor remembers from one firing in a context to the next, or while it is suspended.
class FiringState {
 public:
  virtual ~FiringState() = default;
  // For a trace of a late step, whose plan does not know this.
  virtual KernelWork late_work() const { return {}; }
};

// Where a context goes when its run has ended.
class ContextOwner {
 public:
  virtual void Return(OpContext& context) = 0;

 protected:
  ~ContextOwner() = default;
};

// One step in one context: its mailbox, and the activation that the last message makes ready.
struct alignas(actor::kCacheLine) Firing : actor::Activation {
  Firing(OpContext& context, const Step& step)
      : mailbox(step.senders), context(context), step(step) {}

  uint32_t last_sample_ns = actor::kUnknownCost;
  actor::JoinMailbox mailbox;
  OpContext& context;
  const Step& step;
  std::unique_ptr<FiringState> state;
};

// All that one run of a plan writes. Each run leaves it as it was, so it can be pooled.
class OpContext {
 public:
  static size_t BytesFor(const Plan& plan);

  // `memory` has BytesFor(*plan) bytes.
  OpContext(const GraphIr& graph, std::shared_ptr<const Plan> plan, ContextOwner& owner,
            Allocator& allocator, Allocator::Buffer memory);
  OpContext(const OpContext&) = delete;
  ~OpContext();

  // Takes an arena and injects the inputs. From then on the run ends through io.OnRunEnd, whatever
  // happens.
  absl::Status Start(RunIo& io, RequestScope& request, actor::Worker& worker);

  // Ends a firing: releases what it has read and sends its outputs. The context may be gone
  // afterwards.
  void Forward(Firing& firing, actor::Worker& worker);

  const GraphIr& graph() const { return graph_; }
  const Plan& plan() const { return *plan_; }
  RequestScope& request() const { return *request_; }
  Allocator& allocator() const { return allocator_; }
  absl::Span<OpData* const> inputs(const Step& step) const {
    return {&slots_.data()[step.first_slot], step.num_inputs};
  }
  absl::Span<OpData> outputs(const Step& step) const {
    return {&cells_.data()[step.first_cell], step.num_outputs};
  }
  std::byte* in_arena(size_t offset) const { return arena_.get() + offset; }

  // Gives elements to a counted cell that has its shape.
  absl::Status Fill(uint32_t cell);
  // Within the graph's limits.
  absl::StatusOr<Tensor> AllocateTensor(DType dtype, Shape shape);

  bool traced() const { return traced_; }
  // Whether this run has hooks, or is traced or sampled.
  bool watched() const { return watched_; }
  bool sampling() const { return sampling_; }
  // Has the next run sampled too.
  void Resample() { runs_until_sample_.store(0, std::memory_order_relaxed); }
  // When the firing's last input arrived, if the run is traced.
  int64_t ready_ns(const Firing& firing) const {
    return ready_ns_[&firing - firings_.data()].load(std::memory_order_relaxed);
  }

  // For a firing's random numbers. It depends on the run's seed and the node, and on nothing else.
  uint64_t SeedOf(const Firing& firing) const;
  // See RunIo::Locate.
  std::string Locate(std::string place) const { return io_->Locate(std::move(place)); }
  ItemTurn* PendingTurn() const { return io_->PendingTurn(); }

 private:
  class BufferAddresses;
  class Collector;

  void FollowLoans();
  void PointInto(const std::byte* arena);
  void Release(uint32_t cell);
  void StampSuccessors(const Step& step);
  absl::Status Deliver(size_t output, OpData& value, BufferAddresses& buffers);
  void Collect(actor::Worker& worker);

  const GraphIr& graph_;
  const std::shared_ptr<const Plan> plan_;
  const bool may_suspend_;  // Copied from the plan, since every firing reads it.
  ContextOwner& owner_;
  Allocator& allocator_;

  Allocator::Buffer memory_;  // One allocation that backs the five arrays below.
  absl::Span<Firing> firings_;
  absl::Span<OpData> cells_;
  absl::Span<OpData*> slots_;
  absl::Span<actor::Countdown> readers_left_;
  absl::Span<std::atomic<int64_t>> ready_ns_;

  // During a run.
  RunIo* io_ = nullptr;
  RequestScope* request_ = nullptr;
  Allocator::Buffer arena_;
  bool watched_ = false;
  bool sampling_ = false;
  bool traced_ = false;

  // The arena of the run before is usually this one's too.
  const std::byte* pointed_into_ = nullptr;
  std::atomic<int> runs_until_sample_ = 0;
};

[[gnu::always_inline]] inline void OpContext::Forward(Firing& firing, actor::Worker& worker) {
  const Step& step = firing.step;
  for (const uint32_t cell : step.releases) Release(cell);
  if (traced_) [[unlikely]]
    StampSuccessors(step);
  // After the last message the run may end on another thread, so the loop reads no member.
  Firing* const firings = firings_.data();
  OpData* const cells = cells_.data();
  OpData** const slots = slots_.data();
  actor::Job* const job = request_;
  const bool alone = !may_suspend_ && !job->has_spread();
  for (const DataArrow arrow : absl::Span<const DataArrow>(step.arrows)) {
    Firing& receiver = firings[arrow.to];
    if (receiver.mailbox.Post(slots[arrow.slot], &cells[arrow.cell], alone)) {
      receiver.job = job;
      worker.Ready(receiver);
    }
  }
}

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_RUN_OP_CONTEXT_H_
