#include "executor/request/stream_order.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "actor/pool.h"
#include "executor/request/request.h"

namespace troupe {
namespace {

absl::Status DroppedForNewer() {
  return absl::AbortedError("the stream dropped this request for a newer one");
}

void Unpark(actor::Activation*& parked) {
  if (actor::Activation* const activation = std::exchange(parked, nullptr)) {
    activation->job->pool().Publish(actor::ActivationList(*activation));
  }
}

}  // namespace

absl::Status Sequence::Join(Member& member, Patience patience, absl::Time deadline) {
  if (options_.max_requests < 1 || options_.max_running < 1)
    return Invalid("a stream's max_requests and max_running must be at least 1");
  std::shared_ptr<RequestCore> dropped;
  Lock lock(mutex_);
  member.visits.resize(last_station() + 1);
  if (patience == Patience::kOnlyIfIdle && !members_.empty()) {
    return absl::FailedPreconditionError(
        "a stage or callback cannot wait for a stream's earlier requests");
  }
  while (broken_.ok() && places_taken_ >= options_.max_requests) {
    Member* oldest = options_.drop_oldest ? members_.front() : nullptr;
    while (oldest != nullptr && (oldest->started || !oldest->has_place))
      oldest = oldest->links.next;
    if (oldest != nullptr) {
      dropped = oldest->request.lock();
      oldest->doom = DroppedForNewer();
      Remove(*oldest);
    } else if (patience != Patience::kWait) {
      return absl::ResourceExhaustedError(
          Cat("the stream is full, with ", places_taken_, " requests"));
    } else if (const absl::Duration left = deadline - absl::Now(); left > absl::ZeroDuration()) {
      has_room_.wait_for(lock, absl::ToChronoNanoseconds(std::min(left, absl::Hours(1))));
    } else {
      return absl::DeadlineExceededError(
          "the deadline passed while waiting for room in the stream");
    }
  }
  TROUPE_RETURN_IF_ERROR(broken_);
  members_.PushBack(member);
  member.joined = member.has_place = true;
  ++places_taken_;
  lock.unlock();
  if (dropped) dropped->Cancel(DroppedForNewer());
  return absl::OkStatus();
}

void Sequence::FreePlace(Member& member) {
  const Lock lock(mutex_);
  Vacate(member);
}

void Sequence::Leave(Member& member) {
  const Lock lock(mutex_);
  if (member.joined) Remove(member);
}

actor::ActivationList Sequence::Interrupt(Member& member, const absl::Status& reason) {
  const Lock lock(mutex_);
  if (member.has_read_state) {
    Doom(member.links.next, broken_.ok() ? absl::FailedPreconditionError(
                                               Cat("the stream needs a Reset, after: ", reason))
                                         : broken_);
  }
  actor::ActivationList parked;
  if (member.parked_start != nullptr) parked.PushBack(*std::exchange(member.parked_start, nullptr));
  for (Member::Visit& visit : member.visits) {
    if (visit.parked != nullptr) parked.PushBack(*std::exchange(visit.parked, nullptr));
  }
  return parked;
}

absl::StatusOr<bool> Sequence::Start(Member& member, actor::Activation& activation) {
  const Lock lock(mutex_);
  TROUPE_RETURN_IF_ERROR(member.doom);
  member.started = activation.job->stopped() || MayStart(member);
  if (!member.started) member.parked_start = &activation;
  return member.started;
}

absl::StatusOr<bool> Sequence::Arrive(Member& member, size_t station,
                                      actor::Activation& activation) {
  const Lock lock(mutex_);
  TROUPE_RETURN_IF_ERROR(member.doom);
  if (activation.job->stopped() || NextAt(station) == &member) return true;
  member.visits[station].parked = &activation;
  return false;
}

void Sequence::Pass(Member& member, size_t station) {
  const Lock lock(mutex_);
  member.visits[station].passed = true;
  if (Member* const next = NextAt(station)) Unpark(next->visits[station].parked);
}

// The job's flag is set before Interrupt is called, so either that sees the reading or this sees
// the flag.
OpData Sequence::TakeState(Member& member, size_t station, const actor::Job& job) {
  const Lock lock(mutex_);
  if (job.stopped()) return {};
  member.has_read_state = true;
  return std::move(states_[station]);
}

void Sequence::PutState(size_t station, OpData state) {
  const Lock lock(mutex_);
  states_[station] = std::move(state);
}

void Sequence::Close() {
  const absl::Status cancelled = absl::CancelledError("the stream was closed");
  std::vector<std::shared_ptr<RequestCore>> requests;
  {
    const Lock lock(mutex_);
    Doom(members_.front(), cancelled);
    broken_ = absl::FailedPreconditionError("the stream is closed");
    members_.ForEach([&](Member& member) { requests.push_back(member.request.lock()); });
  }
  for (const std::shared_ptr<RequestCore>& request : requests) {
    if (request) request->Cancel(cancelled);
  }
}

void Sequence::Doom(Member* first, const absl::Status& reason) {
  broken_.Update(reason);
  for (Member* member = first; member != nullptr; member = member->links.next)
    member->doom.Update(reason);
  has_room_.notify_all();
}

bool Sequence::MayStart(const Member& member) const {
  const Member* ahead = members_.front();
  for (int place = 1; ahead != &member && place < options_.max_running; ++place)
    ahead = ahead->links.next;
  return ahead == &member;
}

Sequence::Member* Sequence::NextAt(size_t station) const {
  Member* member = members_.front();
  while (member != nullptr && member->visits[station].passed) member = member->links.next;
  return member;
}

void Sequence::Vacate(Member& member) {
  if (!std::exchange(member.has_place, false)) return;
  --places_taken_;
  has_room_.notify_all();
}

void Sequence::Remove(Member& member) {
  members_.Remove(member);
  member.joined = false;
  Vacate(member);
  for (Member* next = members_.front(); next != nullptr && MayStart(*next); next = next->links.next)
    Unpark(next->parked_start);
  for (size_t station = 0; station <= last_station(); ++station) {
    if (Member* const next = NextAt(station)) Unpark(next->visits[station].parked);
  }
}

}  // namespace troupe
