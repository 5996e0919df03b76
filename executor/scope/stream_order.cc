#include "executor/scope/stream_order.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "graph/base/status.h"

namespace troupe {

StreamMember::StreamMember(RequestScope& request, std::shared_ptr<StreamOrder> order)
    : request_(request),
      order_(order.get()),
      owned_order_(std::move(order)),
      visits_(std::make_unique<Visit[]>(order_->end_station() + 1)) {}

absl::Status StreamMember::Reserve(const Patience& patience,
                                   absl::FunctionRef<bool(RequestScope&)> drop) {
  StreamOrder& order = *order_;
  const StreamOptions& options = order.options_;
  if (options.max_requests < 1 || options.max_running < 1)
    return Invalid("a stream's max_requests and max_running must be at least 1");
  actor::WaitingRoom::Lock lock(order.mutex_);
  TROUPE_RETURN_IF_ERROR(order.broken_);
  if (options.drop_oldest && !order.members_.empty())
    order.members_.back()->is_superseded_.store(true, std::memory_order_relaxed);
  if (!order.producers_.HoldsBack(0, nullptr) && order.TryReserve(*this)) return absl::OkStatus();
  if (options.drop_oldest && order.DropOldest(drop)) {
    has_place_ = true;
    return absl::OkStatus();
  }
  if (!patience.waits) {
    return absl::ResourceExhaustedError(
        Cat("the stream is full, with ", order.places_taken_, " requests"));
  }
  // If the stream breaks meanwhile, Join says so.
  const auto try_enter = [&] { return order.TryReserve(*this) || !order.broken_.ok(); };
  actor::WaitingRoom::Caller caller{.priority = 0, .key = nullptr, .try_enter = try_enter};
  if (order.producers_.Wait(caller, lock, request_.pool(), patience.until_ns))
    return absl::OkStatus();
  if (!patience.then_overfills)
    return absl::DeadlineExceededError("the deadline passed while waiting for room in the stream");
  lock.lock();
  ++order.places_taken_;
  has_place_ = true;
  return absl::OkStatus();
}

absl::Status StreamMember::Join() {
  const std::lock_guard lock(order_->mutex_);
  TROUPE_RETURN_IF_ERROR(order_->broken_);
  turn_ = order_->next_turn_++;
  order_->members_.PushBack(*this);
  has_joined_.store(true, std::memory_order_release);
  return absl::OkStatus();
}

bool StreamMember::ArriveAtStart(actor::Activation& activation) {
  const std::lock_guard lock(order_->mutex_);
  return request_.stopped() || order_->MayStart(*this) || !start_.Park(activation);
}

bool StreamMember::Arrive(size_t station, actor::Activation& activation) {
  const std::lock_guard lock(order_->mutex_);
  return order_->NextAt(station) == this || !visits_[station].Park(activation);
}

bool StreamMember::ArriveAtEnd(actor::Activation& activation) {
  return Arrive(order_->end_station(), activation);
}

void StreamMember::Pass(size_t station) {
  const std::lock_guard lock(order_->mutex_);
  order_->PassLocked(*this, station);
}

// Having the turn, and the mutex that gave it, is what guards a state.
void StreamMember::TakeState(size_t station, OpData& cell) {
  cell = std::move(order_->states_[station]);
  visits_[station].taken_state = &cell;
}

void StreamMember::PutState(size_t station, OpData state) {
  order_->states_[station] = std::move(state);
  Pass(station);
}

void StreamMember::RestoreUnconsumedState() {
  if (!request_.stopped() || has_consumed_state_.load(std::memory_order_relaxed)) return;
  for (size_t station = 0; station < order_->end_station(); ++station) {
    if (OpData* const cell = visits_[station].taken_state)
      order_->states_[station] = std::move(*cell);
  }
}

void StreamMember::End(const absl::Status& outcome) {
  StreamOrder& order = *order_;
  const std::lock_guard lock(order.mutex_);
  if (!outcome.ok() && has_consumed_state_.load(std::memory_order_relaxed) && order.broken_.ok()) {
    order.broken_ = Guarded([&] {
      return absl::FailedPreconditionError(Cat("the stream needs a Reset, after: ", outcome));
    });
    for (StreamMember* later = links_.next; later != nullptr; later = later->links_.next)
      later->request_.Stop(order.broken_);
    order.producers_.OfferToAll();
  }
  order.FreePlace(*this);
}

void StreamMember::Detach() {
  Leave();
  owned_order_.reset();
}

void StreamMember::Leave() {
  if (!owned_order_) return;
  const std::lock_guard lock(order_->mutex_);
  if (has_joined_.load(std::memory_order_relaxed)) order_->Remove(*this);
}

void StreamOrder::Close(absl::FunctionRef<void(RequestScope&)> cancel) {
  absl::Status closed = absl::FailedPreconditionError("the stream is closed");
  const std::lock_guard lock(mutex_);
  broken_ = std::move(closed);
  // The newest first, since the end of one request lets the next go on.
  for (StreamMember* member = members_.back(); member != nullptr; member = member->links_.previous)
    cancel(member->request_);
  producers_.OfferToAll();
}

bool StreamOrder::TryReserve(StreamMember& member) {
  if (places_taken_ >= options_.max_requests) return false;
  ++places_taken_;
  member.has_place_ = true;
  return true;
}

// The dropped request's place stays taken, for the caller.
bool StreamOrder::DropOldest(absl::FunctionRef<bool(RequestScope&)> drop) {
  for (StreamMember* member = members_.front(); member != nullptr; member = member->links_.next) {
    if (!member->has_place_ || !drop(member->request_)) continue;
    member->has_place_ = false;
    Remove(*member);
    return true;
  }
  return false;
}

bool StreamOrder::MayStart(const StreamMember& member) const {
  const StreamMember* ahead = members_.front();
  for (int place = 1; ahead != &member && place < options_.max_running; ++place)
    ahead = ahead->links_.next;
  return ahead == &member;
}

StreamMember* StreamOrder::NextAt(size_t station) const {
  StreamMember* member = members_.front();
  while (member != nullptr && member->visits_[station].has_passed) member = member->links_.next;
  return member;
}

void StreamOrder::PassLocked(StreamMember& member, size_t station) {
  if (member.request_.stopped()) return;
  member.visits_[station].has_passed = true;
  if (StreamMember* const next = NextAt(station)) next->visits_[station].Wake();
}

void StreamOrder::FreePlace(StreamMember& member) {
  if (!std::exchange(member.has_place_, false)) return;
  --places_taken_;
  producers_.Offer(/*is_running_low=*/places_taken_ <=
                   std::max(options_.max_running, options_.max_requests / 4));
}

void StreamOrder::Remove(StreamMember& member) {
  members_.Remove(member);
  member.has_joined_.store(false, std::memory_order_relaxed);
  for (size_t station = 0; station <= end_station(); ++station) {
    if (StreamMember* const next = NextAt(station)) next->visits_[station].Wake();
  }
  StreamMember* next = members_.front();
  for (int place = 0; next != nullptr && place < options_.max_running; ++place) {
    next->start_.Wake();
    next = next->links_.next;
  }
}

}  // namespace troupe
