// Which queued request makes way when admission is full.
#include <mutex>
#include <tuple>

#include "executor/admission/admission.h"
#include "executor/scope/stream_order.h"

namespace troupe {
namespace {

using Ticket = AdmissionControl::Ticket;

// Whether taking it out would free room, and waste no work.
bool IsQueued(const Ticket& ticket) {
  return ticket.charge == Ticket::Charge::kAccounts && !ticket.request.has_started() &&
         !ticket.request.stopped();
}

bool IsLiveFrame(const Ticket& ticket) {
  const StreamMember* const stream = ticket.request.stream();
  return stream != nullptr && stream->order()->options().drop_oldest;
}

bool IsStaleFor(const Ticket& newcomer, const Ticket& ticket) {
  const RequestScope& request = ticket.request;
  return IsLiveFrame(newcomer) && IsQueued(ticket) &&
         request.priority() <= newcomer.request.priority() && request.stream() != nullptr &&
         request.stream()->is_superseded();
}

bool IsLessUrgentThan(const Ticket& newcomer, const Ticket& ticket) {
  return IsQueued(ticket) && ticket.request.priority() < newcomer.request.priority();
}

}  // namespace

absl::Status DroppedForNewer() {
  return absl::AbortedError("the stream dropped this request for a newer one");
}

// The full account is scarce, so its requests need the main lock to leave, and a victim stays
// alive.
bool AdmissionControl::MakeRoomAndAdmit(Ticket& ticket, Hold& hold) {
  while (!TryAdmit(ticket, hold)) {
    Account& full = HasRoom(ticket.account, ticket) ? engine_ : ticket.account;
    const bool outranks_some = ticket.request.priority() > full.lowest_priority_.load();
    if ((!outranks_some && !IsLiveFrame(ticket)) || !CouldFreeEnoughBytes(ticket, full))
      return false;
    if (Ticket* const stale = FindSuperseded(ticket, full)) {
      if (stale->request.StopUnlessStarted(DroppedForNewer())) Refund(*stale);
      continue;
    }
    Ticket* const victim = FindLessUrgent(ticket, full);
    if (victim == nullptr) return false;
    if (!victim->may_be_evicted) {
      const auto fits = [&](Account& each) {
        return each.limits_.Fits(each.overdraft_, ticket.bytes);
      };
      if (!fits(engine_) || !fits(ticket.account)) return false;
      Admit(ticket, Ticket::Charge::kOverdraft, hold);
      return true;
    }
    if (victim->request.StopUnlessStarted(
            absl::ResourceExhaustedError("the request made way for one of a higher priority"))) {
      Refund(*victim);
      victim->was_evicted = true;
    }
  }
  return true;
}

// Nobody should be evicted for a request that would be refused all the same.
bool AdmissionControl::CouldFreeEnoughBytes(const Ticket& newcomer, const Account& full) {
  Usage kept = full.granted_;
  const auto fits = [&] { return Usage{INT64_MAX, full.limits_.bytes}.Fits(kept, newcomer.bytes); };
  for (size_t index = 0; index < shards_.size() && !fits(); ++index) {
    const std::lock_guard lock(shards_[index].mutex);
    for (const Ticket* ticket = shards_[index].tickets.back(); ticket != nullptr && !fits();
         ticket = ticket->links.previous) {
      if (IsChargedTo(*ticket, full) &&
          (IsStaleFor(newcomer, *ticket) || IsLessUrgentThan(newcomer, *ticket)))
        kept -= {1, ticket->bytes};
    }
  }
  return fits();
}

// For a frame of a live source: the oldest frame that has a newer one behind it, in any such
// stream.
Ticket* AdmissionControl::FindSuperseded(const Ticket& newcomer, const Account& full) {
  if (!IsLiveFrame(newcomer)) return nullptr;
  const auto qualifies = [&](const Ticket& ticket) {
    return IsChargedTo(ticket, full) && IsStaleFor(newcomer, ticket);
  };
  Ticket* oldest = nullptr;
  for (Shard& shard : shards_) {
    const std::lock_guard lock(shard.mutex);
    Ticket* ticket = shard.tickets.front();
    while (ticket != nullptr && !qualifies(*ticket)) ticket = ticket->links.next;
    if (ticket != nullptr &&
        (oldest == nullptr || ticket->request.arrival_ns() < oldest->request.arrival_ns()))
      oldest = ticket;
  }
  return oldest;
}

// The newest queued request of the lowest priority, preferring one that may be evicted.
Ticket* AdmissionControl::FindLessUrgent(const Ticket& newcomer, Account& full) {
  const int priority = newcomer.request.priority();
  const int lowest = full.lowest_priority_.load(std::memory_order_relaxed);
  if (priority <= lowest) return nullptr;
  const auto key = [](const Ticket& ticket) {
    return std::tuple(!ticket.may_be_evicted, ticket.request.priority(),
                      -ticket.request.arrival_ns());
  };
  Ticket* best = nullptr;
  for (Shard& shard : shards_) {
    const std::lock_guard lock(shard.mutex);
    for (Ticket* ticket = shard.tickets.back(); ticket != nullptr;
         ticket = ticket->links.previous) {
      if (!IsChargedTo(*ticket, full) || !IsLessUrgentThan(newcomer, *ticket)) continue;
      if (best == nullptr || key(*ticket) < key(*best)) best = ticket;
      if (ticket->may_be_evicted && ticket->request.priority() == lowest) break;
    }
  }
  if (best == nullptr) full.lowest_priority_.store(priority, std::memory_order_relaxed);
  return best;
}

}  // namespace troupe
