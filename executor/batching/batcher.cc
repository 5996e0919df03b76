#include "executor/batching/batcher.h"

#include <algorithm>
#include <bit>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "actor/base/clock.h"
#include "executor/io/port_checks.h"
#include "executor/trace/tracer.h"
#include "graph/base/status.h"
#include "graph/ir/attribute_keys.h"

namespace troupe {
namespace {

// With this many tokens, a transformer is no longer bound by reading its weights. Larger batches
// gain nothing, and lose as their activations leave the cache.
constexpr int64_t kMaxRaggedTokens = 192;

}  // namespace

class Batcher::Batch final : private OwnedOptions,
                             public RequestScope,
                             public std::enable_shared_from_this<Batch>,
                             private RunIo,
                             private actor::Actor,
                             private actor::Timer::Alarm {
 public:
  Batch(Batcher& batcher, BatchLayout::Key key, const RequestScope& oldest, const Limits& limits)
      : RequestScope(oldest.resources(), owned_options, {oldest.priority(), oldest.arrival_ns()}),
        key(std::move(key)),
        batcher_(batcher),
        limits_(limits) {}

  using RequestScope::status;
  const BatchLayout& layout() const { return batcher_.layout_; }

  void Schedule(int64_t delay_ns) {
    pool().PublishWhenIdle(first_);
    if (!pool().timer().Arm(*this, actor::NowNs() + delay_ns)) pool().Expedite(*this);
  }

  const BatchLayout::Key key;
  // The batcher's mutex guards these. A member that leaves a sealed batch is null.
  bool is_sealed = false;
  bool is_done = false;
  std::vector<Member*> members;
  Member* last_member = nullptr;  // Once it has stopped the batch.
  // These are fixed when it is sealed, and when it is done.
  std::vector<BatchLayout::Call> calls;
  std::vector<OpData> results;

 private:
  void OnExpiry() override { pool().Expedite(*this); }

  void Fire(actor::Activation& activation, actor::Worker& worker) const override {
    static_cast<Batch*>(activation.job)->Start(worker);
  }

  // A call that has found no company runs alone, in its own request and without padding.
  void Start(actor::Worker& worker) {
    {
      const std::lock_guard lock(batcher_.mutex_);
      batcher_.Seal(*this);
      if (calls.size() > 1 && !stopped()) Attempt([&] { ReportToMembers(); });
    }
    pool().timer().Disarm(*this);
    if (calls.size() > 1 && !stopped()) {
      const absl::Status status = Guarded([&] { return StartRun(worker); });
      if (status.ok()) return;
      Stop(status);
    }
    OnRunEnd(worker);
  }

  // Enters the batch in its executor's metrics, and in the trace of each member that has one. It
  // needs the mutex, which keeps the members' requests alive.
  void ReportToMembers() {
    RequestScope* request = nullptr;
    std::vector<Trace> traces;
    for (const Member* member : members) {
      if (member == nullptr) continue;
      request = &member->firing_.context.request();
      if (const std::optional<Trace>& trace = request->options().trace) traces.push_back(*trace);
    }
    request->whole().CountBatch(BatchLayout::TotalRows(calls));
    if (!traces.empty()) owned_options.trace = Tracer::Tee(traces);
  }

  absl::Status StartRun(actor::Worker& worker) {
    TROUPE_ASSIGN_OR_RETURN(arguments_, layout().Join(calls, [&](DType dtype, Shape shape) {
      return resources().allocator->AllocateTensor(dtype, std::move(shape), limits_);
    }));
    const Program& body = batcher_.body_;
    results.resize(body.graph().outputs().size());
    inputs = absl::MakeSpan(arguments_);
    outputs = absl::MakeSpan(results);
    TROUPE_RETURN_IF_ERROR(CheckInputs(body.graph().inputs(), inputs));
    return body.contexts.Start(*this, *this, worker);
  }

  // A member that is woken cannot free the batch before it has had the mutex.
  void OnRunEnd(actor::Worker&) override {
    MarkEnded();
    const std::lock_guard lock(batcher_.mutex_);
    is_done = true;
    for (Member* member : members) {
      if (member != nullptr && std::exchange(member->is_parked_, false)) member->waiter_.Wake();
    }
    if (last_member != nullptr) pool().Publish(actor::ActivationList(last_member->firing_));
  }

  Batcher& batcher_;
  const Limits limits_;
  actor::Activation first_{.actor = this, .job = this};
  std::vector<OpData> arguments_;
};

absl::Status Batcher::Member::End(absl::Span<OpData> outputs, AllocateTensor allocate) const {
  TROUPE_RETURN_IF_ERROR(batch_->status());
  if (batch_->results.empty()) return absl::NotFoundError("no other call came");
  return batch_->layout().Split(batch_->results, batch_->calls, index_, outputs, allocate);
}

Batcher::Batcher(const Node& node, const Program& body)
    : body_(body),
      layout_(node),
      max_rows_(attr::kMaxRows.Of(node)),
      max_delay_ns_(attr::kMaxDelayUs.Of(node) * actor::kMicrosecond) {}

bool Batcher::HasRoomBeside(absl::Span<const BatchLayout::Call> calls) const {
  return BatchLayout::TotalRows(calls) < max_rows_ && layout_.TotalTokens(calls) < kMaxRaggedTokens;
}

bool Batcher::has_open_batch() {
  const std::lock_guard lock(mutex_);
  return !open_.empty();
}

void Batcher::Join(Member& member, BatchLayout::Key key, BatchLayout::Call call) {
  const RequestScope& request = member.firing_.context.request();
  const bool is_urgent = request.deadline() < absl::Now() + 2 * absl::Nanoseconds(max_delay_ns_);
  const int64_t rows = BatchLayout::RowsOf(call);
  key.push_back(request.priority());
  const std::lock_guard lock(mutex_);
  const auto found = open_.find(key);
  std::shared_ptr<Batch> batch = found != open_.end() ? found->second->shared_from_this() : nullptr;
  if (batch && BatchLayout::TotalRows(batch->calls) + rows > max_rows_)
    Seal(*std::exchange(batch, nullptr));
  const bool is_new = !batch;
  if (is_new)
    batch = std::make_shared<Batch>(*this, key, request, member.firing_.context.plan().limits);
  // All that can fail comes before any change.
  batch->members.reserve(std::bit_ceil(batch->members.size() + 1));
  batch->calls.reserve(batch->members.capacity());
  open_.try_emplace(std::move(key), batch.get());
  member.index_ = batch->members.size();
  member.batch_ = batch;
  batch->members.push_back(&member);
  batch->calls.push_back(std::move(call));
  if (is_new) batch->Schedule(max_delay_ns_);
  if (!HasRoomBeside(batch->calls)) {
    Seal(*batch);
  } else if (is_urgent) {
    batch->pool().Expedite(*batch);
  }
}

Batcher::Outcome Batcher::Await(Member& member) {
  Batch& batch = *member.batch_;
  const std::lock_guard lock(mutex_);
  member.is_parked_ = !batch.is_done && member.waiter_.Park(member.firing_);
  if (batch.is_done) return Outcome::kDone;
  if (member.is_parked_) return Outcome::kSuspended;
  if (std::ranges::count(batch.members, nullptr) + 1 < std::ssize(batch.members)) {
    Withdraw(member);
    return Outcome::kLeft;
  }
  batch.last_member = &member;
  batch.Stop(absl::CancelledError());
  Seal(batch);
  return Outcome::kSuspended;
}

void Batcher::Seal(Batch& batch) {
  if (std::exchange(batch.is_sealed, true)) return;
  open_.erase(batch.key);
  batch.pool().Expedite(batch);
}

void Batcher::Withdraw(Member& member) {
  Batch& batch = *member.batch_;
  const size_t index = member.index_;
  if (batch.is_sealed) {
    batch.members[index] = nullptr;
    return;
  }
  std::swap(batch.calls[index], batch.calls.back());
  batch.calls.pop_back();
  (batch.members[index] = batch.members.back())->index_ = index;
  batch.members.pop_back();
}

}  // namespace troupe
