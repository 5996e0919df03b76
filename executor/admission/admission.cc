#include "executor/admission/admission.h"

#include <mutex>
#include <tuple>
#include <utility>

#include "actor/base/atomics.h"
#include "graph/base/guarded.h"
#include "graph/base/status.h"

namespace troupe {
namespace {

using Ticket = AdmissionControl::Ticket;

Usage UsageOf(const Ticket& ticket) { return {1, ticket.bytes}; }

}  // namespace

absl::Status CancelledByEngine() {
  return Guarded([] { return absl::CancelledError("the engine was destroyed"); });
}

absl::Status EngineIsGone() { return absl::UnavailableError("the engine has been destroyed"); }

absl::Status AdmissionControl::Enter(Ticket& ticket, const Patience& patience, Hold& hold) {
  ticket.shard = shards_.home();
  {
    const std::lock_guard lock(shards_[ticket.shard].mutex);
    Account::Ledger& engine = engine_.ledgers_[ticket.shard];
    Account::Ledger& executor = ticket.account.ledgers_[ticket.shard];
    if (engine.Covers(ticket.bytes) && executor.Covers(ticket.bytes) && !is_closed()) {
      engine.credit -= UsageOf(ticket);
      executor.credit -= UsageOf(ticket);
      ticket.charge = Ticket::Charge::kAccounts;
      Link(ticket, hold);
      return absl::OkStatus();
    }
  }
  return EnterSlowly(ticket, patience, hold);
}

absl::Status AdmissionControl::EnterSlowly(Ticket& ticket, const Patience& patience, Hold& hold) {
  Lock lock(mutex_);
  if (is_closed()) return EngineIsGone();
  const int priority = ticket.request.priority();
  if (!callers_.HoldsBack(priority, &ticket.account) &&
      (TryAdmit(ticket, hold) || MakeRoomAndAdmit(ticket, hold)))
    return absl::OkStatus();
  const bool room_may_come = engine_.limits_.requests > 0 && ticket.account.limits_.requests > 0;
  if (!patience.waits || !room_may_come) return RefusalOf(ticket);

  const void* key = &ticket.account;
  const auto try_enter = [&] {
    if (is_closed() || TryAdmit(ticket, hold)) return true;
    // A waiting caller holds back newcomers that have its key, and a null key holds back those of
    // all executors. So if it is the engine that lacks room, they cannot keep taking what comes
    // free.
    key = HasRoom(ticket.account, ticket) ? nullptr : &ticket.account;
    return false;
  };
  actor::WaitingRoom::Caller caller{priority, key, try_enter};
  if (!callers_.Wait(caller, lock, pool_, patience.until_ns)) {
    if (!patience.then_overfills) return GaveUpWaitingFor("admission");
    lock.lock();
    if (!is_closed()) Admit(ticket, Ticket::Charge::kAccounts, hold);
  }
  return hold ? absl::OkStatus() : EngineIsGone();
}

void AdmissionControl::Leave(Ticket& ticket, Outcome outcome, const RequestTimes& times) {
  Shard& shard = shards_[ticket.shard];
  {
    const std::lock_guard lock(shard.mutex);
    Account::Ledger& engine = engine_.ledgers_[ticket.shard];
    Account::Ledger& executor = ticket.account.ledgers_[ticket.shard];
    if (!engine.is_scarce && !executor.is_scarce && ticket.charge == Ticket::Charge::kAccounts) {
      engine.credit += UsageOf(ticket);
      executor.credit += UsageOf(ticket);
      ticket.charge = Ticket::Charge::kNone;
      return Unlink(ticket, outcome, times);
    }
  }
  const Lock main_lock(mutex_);
  Refund(ticket);
  {
    const std::lock_guard lock(shard.mutex);
    Unlink(ticket, outcome, times);
  }
  OfferRoom(ticket.account);
}

void AdmissionControl::Revoke(Ticket& ticket) {
  const Lock lock(mutex_);
  Refund(ticket);
}

AdmissionControl::Hold AdmissionControl::TryHold() {
  Shard& shard = shards_.local();
  const std::lock_guard lock(shard.mutex);
  return is_closed() ? Hold() : Hold(shard.holds);
}

// Whoever enters under a shard's lock either sees the flag, or is in the list when this comes.
void AdmissionControl::Close() {
  const absl::Status cancelled = CancelledByEngine();
  const Lock main_lock(mutex_);
  closed_.store(true);
  callers_.OfferToAll();
  for (Shard& shard : shards_) {
    const std::lock_guard lock(shard.mutex);
    shard.tickets.ForEach([&](Ticket& ticket) { ticket.request.Stop(cancelled); });
  }
}

bool AdmissionControl::HasHolds() {
  for (const Shard& shard : shards_) {
    if (shard.holds.load(std::memory_order_acquire) > 0) return true;
  }
  return false;
}

bool AdmissionControl::HasRoom(Account& account, const Ticket& ticket) {
  const auto fits = [&] { return account.limits_.Fits(account.granted_, ticket.bytes); };
  if (!fits() && !account.is_scarce_) CollectCredits(account, /*is_scarce=*/false);
  if (!fits() && !account.is_scarce_) CollectCredits(account, /*is_scarce=*/true);
  return fits();
}

bool AdmissionControl::TryAdmit(Ticket& ticket, Hold& hold) {
  if (!HasRoom(ticket.account, ticket) || !HasRoom(engine_, ticket)) return false;
  Admit(ticket, Ticket::Charge::kAccounts, hold);
  return true;
}

void AdmissionControl::Admit(Ticket& ticket, Ticket::Charge charge, Hold& hold) {
  const std::lock_guard lock(shards_[ticket.shard].mutex);
  for (Account* account : {&engine_, &ticket.account}) {
    if (charge == Ticket::Charge::kOverdraft) {
      account->overdraft_ += UsageOf(ticket);
    } else {
      // Credit that fell short goes back, or it would pile up with each request that comes here.
      account->granted_ -= std::exchange(account->ledgers_[ticket.shard].credit, {});
      account->granted_ += UsageOf(ticket);
    }
  }
  ticket.charge = charge;
  Link(ticket, hold);
}

void AdmissionControl::Refund(Ticket& ticket) {
  const std::lock_guard lock(shards_[ticket.shard].mutex);
  const Ticket::Charge charge = std::exchange(ticket.charge, Ticket::Charge::kNone);
  if (charge == Ticket::Charge::kNone) return;
  for (Account* account : {&engine_, &ticket.account})
    (charge == Ticket::Charge::kOverdraft ? account->overdraft_ : account->granted_) -=
        UsageOf(ticket);
}

void AdmissionControl::OfferRoom(Account& account) {
  if (!callers_.empty()) {
    const Account& full = account.is_scarce_ ? account : engine_;
    callers_.Offer(/*is_running_low=*/full.IsHalfEmpty() || !pool_.has_waiting_work());
  }
  for (Account* each : {&engine_, &account}) {
    if (each->is_scarce_ && each->IsHalfEmpty() && callers_.empty())
      CollectCredits(*each, /*is_scarce=*/false);
  }
}

void AdmissionControl::CollectCredits(Account& account, bool is_scarce) {
  account.is_scarce_ = is_scarce;
  for (size_t index = 0; index < shards_.size(); ++index) {
    const std::lock_guard lock(shards_[index].mutex);
    account.granted_ -= std::exchange(account.ledgers_[index].credit, {});
    account.ledgers_[index].is_scarce = is_scarce;
  }
}

absl::Status AdmissionControl::RefusalOf(const Ticket& ticket) {
  const bool is_engine = HasRoom(ticket.account, ticket) && !HasRoom(engine_, ticket);
  const Usage used = (is_engine ? engine_ : ticket.account).granted_;
  return absl::ResourceExhaustedError(Cat("the ", is_engine ? "engine" : "executor",
                                          " is full, with ", used.requests, " requests and ",
                                          used.bytes, " bytes of input"));
}

void AdmissionControl::Link(Ticket& ticket, Hold& hold) {
  Shard& shard = shards_[ticket.shard];
  shard.tickets.PushBack(ticket);
  hold = Hold(shard.holds);
  actor::LowerTo(engine_.lowest_priority_, ticket.request.priority());
  actor::LowerTo(ticket.account.lowest_priority_, ticket.request.priority());
}

void AdmissionControl::Unlink(Ticket& ticket, Outcome outcome, const RequestTimes& times) {
  shards_[ticket.shard].tickets.Remove(ticket);
  if (ticket.was_evicted) outcome = Outcome::kRefused;
  Account::Ledger& executor = ticket.account.ledgers_[ticket.shard];
  if (times.timing == Timing::kSample) executor.latest_sample = times;
  const RequestTimes& counted = times.timing == Timing::kSkipped ? executor.latest_sample : times;
  executor.Record(outcome, counted);
  engine_.ledgers_[ticket.shard].Record(outcome, counted);
}

void AdmissionControl::Count(Account& account, Outcome outcome) {
  const uint32_t shard = shards_.home();
  const std::lock_guard lock(shards_[shard].mutex);
  for (Account* each : {&engine_, &account}) each->ledgers_[shard].outcomes.Add(outcome);
}

void AdmissionControl::CountBatch(Account& account, int64_t rows) {
  const uint32_t shard = shards_.home();
  const std::lock_guard lock(shards_[shard].mutex);
  for (Account* each : {&engine_, &account}) each->ledgers_[shard].tallies.batch_size.Add(rows);
}

Metrics AdmissionControl::metrics(Account* account) {
  Tallies tallies;
  Metrics metrics = {Read(account, &tallies)};
  tallies.CopyTo(metrics);
  return metrics;
}

Counters AdmissionControl::Read(Account* account, Tallies* tallies) {
  Counters counters;
  for (size_t index = 0; index < shards_.size(); ++index) {
    const std::lock_guard lock(shards_[index].mutex);
    const Account::Ledger& ledger = (account != nullptr ? *account : engine_).ledgers_[index];
    ledger.outcomes.AddTo(counters);
    if (tallies != nullptr) *tallies += ledger.tallies;
    shards_[index].tickets.ForEach([&](const Ticket& ticket) {
      if (account != nullptr && &ticket.account != account) return;
      ++(ticket.request.has_started() ? counters.running : counters.queued);
      counters.input_bytes += ticket.bytes;
    });
  }
  return counters;
}

}  // namespace troupe
