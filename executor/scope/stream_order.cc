#include "executor/scope/stream_order.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "graph/base/status.h"

namespace troupe {
namespace {

// The bounds that StreamOptions leaves automatic.
struct Window {
  int requests;
  int running;
};
constexpr Window kUsualWindow = {16, 2};
constexpr Window kWindowForTinyRequests = {128, 32};

int BoundOf(int asked, int automatic) {
  return asked == StreamOptions::kAutomatic ? automatic : asked;
}

}  // namespace

StreamMember::StreamMember(RequestScope& request, std::shared_ptr<StreamOrder> order)
    : request_(request),
      order_(order.get()),
      owned_order_(std::move(order)),
      visits_(std::make_unique<Visit[]>(order_->end_station() + 1)) {}

absl::Status StreamMember::Reserve(const Patience& patience, bool is_tiny,
                                   absl::FunctionRef<bool(RequestScope&)> drop) {
  StreamOrder& order = *order_;
  const StreamOptions& options = order.options_;
  const Window window = is_tiny && !options.drop_oldest ? kWindowForTinyRequests : kUsualWindow;
  const int max_requests =
      BoundOf(options.max_requests, (patience.waits ? window : kUsualWindow).requests);
  const int max_running = BoundOf(options.max_running, window.running);
  if (max_requests < 1 || max_running < 1)
    return Invalid("a stream's max_requests and max_running must be at least 1");
  actor::WaitingRoom::Lock lock(order.mutex_);
  order.max_requests_ = max_requests;
  order.max_running_ = max_running;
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
  const void* const key = nullptr;
  actor::WaitingRoom::Caller caller{.priority = 0, .key = key, .try_enter = try_enter};
  if (order.producers_.Wait(caller, lock, request_.pool(), patience.until_ns))
    return absl::OkStatus();
  if (!patience.then_overfills) return GaveUpWaitingFor("room in the stream");
  lock.lock();
  ++order.places_taken_;
  has_place_ = true;
  return absl::OkStatus();
}

absl::Status StreamMember::Join() {
  StreamOrder& order = *order_;
  const std::lock_guard lock(order.mutex_);
  TROUPE_RETURN_IF_ERROR(order.broken_);
  turn_ = order.next_turn_++;
  order.members_.PushBack(*this);
  has_joined_.store(true, std::memory_order_release);
  for (std::atomic<StreamMember*>& next : order.next_at_) {
    if (next.load(std::memory_order_relaxed) == nullptr)
      next.store(this, std::memory_order_release);
  }
  if (order.first_held_ == nullptr) order.first_held_ = this;
  order.StartHeldRequests();
  return absl::OkStatus();
}

bool StreamMember::ArriveAtStart(actor::Activation& activation) {
  if (may_start_.load()) return true;
  const std::lock_guard lock(order_->mutex_);
  return may_start_.load() || !start_.Park(activation);
}

bool StreamMember::Arrive(size_t station, actor::Activation& activation) {
  const auto has_turn = [&] {
    return order_->next_at_[station].load(std::memory_order_acquire) == this;
  };
  if (has_turn()) return true;
  const std::lock_guard lock(order_->mutex_);
  return has_turn() || !visits_[station].Park(activation);
}

bool StreamMember::ArriveAtEnd(actor::Activation& activation) {
  return Arrive(order_->end_station(), activation);
}

void StreamMember::Pass(size_t station) {
  if (request_.stopped()) return;
  const std::lock_guard lock(order_->mutex_);
  order_->PassTurnOn(station);
}

// Having the turn is what guards a state.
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
  if (!outcome.ok() && has_consumed_state_.load(std::memory_order_relaxed))
    order.BreakAfter(*this, outcome);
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
  first_doomed_turn_ = 0;
  // The newest first, since the end of one request lets the next go on.
  for (StreamMember* member = members_.back(); member != nullptr; member = member->links_.previous)
    cancel(member->request_);
  producers_.OfferToAll();
}

bool StreamOrder::TryReserve(StreamMember& member) {
  if (places_taken_ >= max_requests_) return false;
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

// Failures come in any order. If a later request broke the stream first, those between the two are
// still running, on the state that `failed` left.
void StreamOrder::BreakAfter(StreamMember& failed, const absl::Status& outcome) {
  if (failed.turn_ >= first_doomed_turn_) return;
  first_doomed_turn_ = failed.turn_ + 1;
  broken_ = Guarded([&] {
    return absl::FailedPreconditionError(Cat("the stream needs a Reset, after: ", outcome));
  });
  for (StreamMember* later = failed.links_.next; later != nullptr; later = later->links_.next)
    later->request_.Stop(broken_);
  producers_.OfferToAll();
}

void StreamOrder::StartHeldRequests() {
  for (; first_held_ != nullptr && running_ < max_running_; ++running_) {
    StreamMember& member = *std::exchange(first_held_, first_held_->links_.next);
    member.may_start_.store(true, std::memory_order_release);
    member.start_.Wake();
  }
}

void StreamOrder::PassTurnOn(size_t station) {
  StreamMember* const next = next_at_[station].load(std::memory_order_relaxed)->links_.next;
  next_at_[station].store(next, std::memory_order_release);
  if (next != nullptr) next->visits_[station].Wake();
}

void StreamOrder::FreePlace(StreamMember& member) {
  if (!std::exchange(member.has_place_, false)) return;
  --places_taken_;
  producers_.Offer(/*is_running_low=*/places_taken_ <= std::max(max_running_, max_requests_ / 4));
}

void StreamOrder::Remove(StreamMember& member) {
  for (size_t station = 0; station <= end_station(); ++station) {
    if (next_at_[station].load(std::memory_order_relaxed) == &member) PassTurnOn(station);
  }
  if (first_held_ == &member) first_held_ = member.links_.next;
  if (member.may_start_.load(std::memory_order_relaxed)) --running_;
  members_.Remove(member);
  member.has_joined_.store(false, std::memory_order_relaxed);
  StartHeldRequests();
}

}  // namespace troupe
