#include "executor/request/admission.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "graph/base/status.h"

namespace troupe {
namespace {

bool Fits(const AdmissionControl::Account& account, int64_t bytes) {
  return account.requests < account.limits.max_requests &&
         (account.requests == 0 ||
          account.totals.input_bytes + bytes <= account.limits.max_input_bytes);
}

int64_t Counters::*CounterOf(const absl::Status& outcome) {
  if (outcome.ok()) return &Counters::succeeded;
  if (absl::IsCancelled(outcome)) return &Counters::cancelled;
  return absl::IsDeadlineExceeded(outcome) ? &Counters::expired : &Counters::failed;
}

absl::Status EngineIsGone() { return absl::UnavailableError("the engine has been destroyed"); }

}  // namespace

absl::Status AdmissionControl::Enter(Ticket& ticket, WhenFull when_full, absl::Time deadline) {
  Lock lock(mutex_);
  if (!closed_ && HasRoom(ticket)) {
    Admit(ticket);
    return absl::OkStatus();
  }
  const bool room_may_come =
      !closed_ && std::min(engine_.limits.max_requests, ticket.account->limits.max_requests) > 0;
  if (room_may_come && when_full == WhenFull::kWait) return Wait(ticket, deadline, lock);
  Count(*ticket.account, &Counters::refused);
  if (closed_) return EngineIsGone();
  const bool is_engine = Fits(*ticket.account, ticket.bytes) && !Fits(engine_, ticket.bytes);
  const Account full = is_engine ? engine_ : *ticket.account;
  lock.unlock();
  return absl::ResourceExhaustedError(Cat("the ", is_engine ? "engine" : "executor",
                                          " is full, with ", full.requests, " requests and ",
                                          full.totals.input_bytes, " bytes of input"));
}

absl::Status AdmissionControl::Wait(Ticket& ticket, absl::Time deadline, Lock& lock) {
  actor::Event event;
  ticket.waiter = &event;
  waiting_.PushBack(ticket);
  for (absl::Duration left; ticket.waiter != nullptr && !closed_ &&
                            (left = deadline - absl::Now()) > absl::ZeroDuration();) {
    lock.unlock();
    event.WaitFor(absl::ToChronoNanoseconds(std::min(left, absl::Hours(1))));
    lock.lock();
  }
  if (std::exchange(ticket.waiter, nullptr) == nullptr) return absl::OkStatus();
  waiting_.Remove(ticket);
  if (!closed_) AdmitWaiting();
  Count(*ticket.account, closed_ ? &Counters::refused : &Counters::expired);
  return closed_ ? EngineIsGone()
                 : absl::DeadlineExceededError("the deadline passed while waiting for admission");
}

void AdmissionControl::Leave(Ticket& ticket, const absl::Status& outcome, bool callback_follows) {
  const Lock lock(mutex_);
  callbacks_ += callback_follows ? 1 : 0;
  Remove(ticket, CounterOf(outcome));
}

void AdmissionControl::Withdraw(Ticket& ticket, const absl::Status& reason) {
  const Lock lock(mutex_);
  Remove(ticket, absl::IsDeadlineExceeded(reason) ? &Counters::expired : &Counters::refused);
}

void AdmissionControl::Remove(Ticket& ticket, int64_t Counters::*outcome) {
  admitted_.Remove(ticket);
  for (Account* account : {&engine_, ticket.account}) {
    --account->requests;
    account->totals.input_bytes -= ticket.bytes;
  }
  Count(*ticket.account, outcome);
  if (closed_) {
    emptied_.notify_all();
  } else {
    AdmitWaiting();
  }
}

bool AdmissionControl::ExpectCallback() {
  const Lock lock(mutex_);
  callbacks_ += closed_ ? 0 : 1;
  return !closed_;
}

void AdmissionControl::CallbackReturned() {
  const Lock lock(mutex_);
  if (--callbacks_ == 0 && closed_) emptied_.notify_all();
}

void AdmissionControl::CountUnadmitted(Account& account, const absl::Status& outcome) {
  const Lock lock(mutex_);
  Count(account, CounterOf(outcome));
}

void AdmissionControl::Close(absl::FunctionRef<void(Ticket&)> visit) {
  const Lock lock(mutex_);
  closed_ = true;
  waiting_.ForEach([](Ticket& ticket) { ticket.waiter->Signal(); });
  admitted_.ForEach(visit);
}

bool AdmissionControl::AwaitEmpty(std::chrono::nanoseconds timeout) {
  Lock lock(mutex_);
  return emptied_.wait_for(lock, timeout, [&] { return admitted_.empty() && callbacks_ == 0; });
}

Counters AdmissionControl::counters(const Account* account) {
  const Lock lock(mutex_);
  Counters counters = (account != nullptr ? *account : engine_).totals;
  admitted_.ForEach([&](const Ticket& ticket) {
    if (account != nullptr && ticket.account != account) return;
    ++(ticket.started.load(std::memory_order_relaxed) ? counters.running : counters.queued);
  });
  return counters;
}

// Nobody passes a waiter of the same executor and no lower priority, or a large one would starve.
bool AdmissionControl::HasRoom(const Ticket& ticket) const {
  if (!Fits(*ticket.account, ticket.bytes) || !Fits(engine_, ticket.bytes)) return false;
  bool is_behind = true;
  for (const Ticket* other = waiting_.front(); other != nullptr; other = other->links.next) {
    is_behind = is_behind && other != &ticket;
    const int64_t lead = int64_t{other->job->priority()} - ticket.job->priority();
    if (other->account == ticket.account && (lead > 0 || (lead == 0 && is_behind))) return false;
  }
  return true;
}

void AdmissionControl::Admit(Ticket& ticket) {
  for (Account* account : {&engine_, ticket.account}) {
    ++account->requests;
    account->totals.input_bytes += ticket.bytes;
  }
  ticket.job->set_age(++last_age_);
  admitted_.PushBack(ticket);
}

// Room goes to those who wait before anybody new can take it: by priority, and then in turn.
void AdmissionControl::AdmitWaiting() {
  while (true) {
    Ticket* best = nullptr;
    waiting_.ForEach([&](Ticket& ticket) {
      if (HasRoom(ticket) && (best == nullptr || ticket.job->priority() > best->job->priority()))
        best = &ticket;
    });
    if (best == nullptr) return;
    waiting_.Remove(*best);
    Admit(*best);
    std::exchange(best->waiter, nullptr)->Signal();
  }
}

void AdmissionControl::Count(Account& account, int64_t Counters::*outcome) {
  ++(account.totals.*outcome);
  ++(engine_.totals.*outcome);
}

}  // namespace troupe
