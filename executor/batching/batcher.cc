#include "executor/batching/batcher.h"

#include <algorithm>
#include <bit>
#include <mutex>

#include "executor/engine/engine_core.h"
#include "executor/io/port_checks.h"
#include "executor/prepare/program.h"
#include "executor/request/request.h"
#include "graph/ir/attribute_keys.h"

namespace troupe {

class Batcher::Batch final : public OwnedOptions, public RequestCore {
 public:
  enum class Phase { kOpen, kRunning, kCancelled, kDone };

  Batch(Batcher& batcher, BatchLayout::Key key, const RequestCore& oldest)
      : OwnedOptions{{.priority = oldest.priority()}},
        RequestCore(oldest, owned_options),
        key(std::move(key)),
        batcher_(batcher) {}

  using RequestCore::first_activation;
  using RequestCore::status;

  int64_t rows() const { return BatchLayout::TotalRows(calls); }

  const BatchLayout::Key key;
  // Under the batcher's mutex. A member that leaves once the batch is running is null.
  Phase phase = Phase::kOpen;
  std::vector<Member*> members;
  // Fixed when it is sealed, and when it is done.
  std::vector<BatchLayout::Call> calls;
  std::vector<OpData> results;

 private:
  absl::Status StartRun(actor::Worker& worker) override {
    TROUPE_ASSIGN_OR_RETURN(arguments_, batcher_.layout_.Join(calls, [&](DType dtype, Shape shape) {
      return engine().allocator->AllocateTensor(dtype, std::move(shape));
    }));
    const Program& body = batcher_.body_;
    results.resize(body.graph().outputs().size());
    inputs = absl::MakeSpan(arguments_);
    outputs = absl::MakeSpan(results);
    TROUPE_RETURN_IF_ERROR(CheckInputs(body.graph().inputs(), inputs));
    return body.contexts().Start(*this, *this, worker);
  }

  // A member that is woken cannot free the batch before it has had the mutex.
  void OnEnd() override {
    std::lock_guard lock(batcher_.mutex_);
    Settle(*this);
  }

  Batcher& batcher_;
  std::vector<OpData> arguments_;
};

absl::Status Batcher::Member::End(absl::Span<OpData> outputs, AllocateTensor allocate) const {
  TROUPE_RETURN_IF_ERROR(batch_->status());
  if (batch_->results.empty()) return absl::NotFoundError("no other call came");
  return batcher_.layout_.Split(batch_->results, batch_->calls, index_, outputs, allocate);
}

void Batcher::Member::Reset() {
  batch_.reset();
  is_due_ = false;
}

void Batcher::Member::Abandon() {
  std::lock_guard lock(batcher_.mutex_);
  Wake(*this);
}

void Batcher::Member::Ring() {
  std::lock_guard lock(batcher_.mutex_);
  is_due_ = true;
  if (is_parked_ && batch_->phase == Batch::Phase::kOpen) Wake(*this);
}

Batcher::Batcher(const Node& node, const Program& body)
    : body_(body), layout_(node), max_rows_(attr::kMaxRows.Of(node)) {}

void Batcher::Join(Member& member, BatchLayout::Key key, BatchLayout::Call call, bool hurry) {
  const RequestCore& request = member.firing.context.request();
  const int64_t rows = BatchLayout::RowsOf(call);
  key.push_back(request.priority());

  std::lock_guard lock(mutex_);
  std::shared_ptr<Batch> batch;
  if (const auto found = open_.find(key); found != open_.end()) batch = found->second;
  if (batch && batch->rows() + rows > max_rows_) Seal(*std::exchange(batch, nullptr));
  if (!batch) batch = std::make_shared<Batch>(*this, key, request);
  // All that can fail comes before any change.
  batch->members.reserve(std::bit_ceil(batch->members.size() + 1));
  batch->calls.reserve(batch->members.capacity());
  open_.try_emplace(std::move(key), batch);

  member.index_ = batch->members.size();
  member.batch_ = batch;
  batch->members.push_back(&member);
  batch->calls.push_back(std::move(call));
  if (hurry || batch->rows() == max_rows_) Seal(*batch);
}

Batcher::Outcome Batcher::Poll(Member& member) {
  Batch& batch = *member.batch_;
  std::unique_lock lock(mutex_);
  const bool is_stopped = member.firing.job->stopped();
  if (batch.phase == Batch::Phase::kOpen && !is_stopped && member.is_due_) Seal(batch);
  if (is_stopped && batch.phase != Batch::Phase::kDone) {
    const bool is_last =
        std::ranges::count(batch.members, nullptr) + 1 == std::ssize(batch.members);
    if (batch.phase == Batch::Phase::kOpen || !is_last) {
      Withdraw(member);
      return Outcome::kLeft;
    }
    if (std::exchange(batch.phase, Batch::Phase::kCancelled) == Batch::Phase::kRunning) {
      lock.unlock();
      batch.Cancel(absl::CancelledError());
      lock.lock();
    }
  }
  member.is_parked_ = batch.phase != Batch::Phase::kDone;
  return member.is_parked_ ? Outcome::kParked : Outcome::kDone;
}

void Batcher::Seal(Batch& batch) {
  open_.erase(batch.key);
  if (batch.members.size() == 1) return Settle(batch);
  for (const Member* member : batch.members) {
    const std::optional<Trace>& trace = member->firing.context.request().options().trace;
    if (!batch.owned_options.trace) batch.owned_options.trace = trace;
  }
  batch.phase = Batch::Phase::kRunning;
  batch.pool().Publish(actor::ActivationList(batch.first_activation()));
}

void Batcher::Withdraw(Member& member) {
  Batch& batch = *member.batch_;
  const size_t index = member.index_;
  if (batch.phase != Batch::Phase::kOpen) {
    batch.members[index] = nullptr;
    return;
  }
  std::swap(batch.calls[index], batch.calls.back());
  batch.calls.pop_back();
  (batch.members[index] = batch.members.back())->index_ = index;
  batch.members.pop_back();
  if (batch.members.empty()) open_.erase(batch.key);
}

void Batcher::Settle(Batch& batch) {
  batch.phase = Batch::Phase::kDone;
  for (Member* member : batch.members) {
    if (member != nullptr) Wake(*member);
  }
}

void Batcher::Wake(Member& member) {
  if (std::exchange(member.is_parked_, false))
    member.firing.job->pool().Publish(actor::ActivationList(member.firing));
}

}  // namespace troupe
