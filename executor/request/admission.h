#ifndef TROUPE_EXECUTOR_REQUEST_ADMISSION_H_
#define TROUPE_EXECUTOR_REQUEST_ADMISSION_H_

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "actor/base/event.h"
#include "actor/base/intrusive_list.h"
#include "actor/base/spin.h"
#include "actor/job.h"
#include "troupe/engine.h"

namespace troupe {

// The books of one engine: which requests are in flight, whether there is room for another, and how
// those before have ended. Any thread may use it.
class AdmissionControl {
 public:
  struct Bounds {
    int64_t max_requests;
    int64_t max_input_bytes;
  };

  // The engine has one, and so has each executor. Only AdmissionControl touches it.
  struct Account {
    Bounds limits;
    int64_t requests = 0;
    Counters totals;
  };

  // A request's entry.
  struct Ticket {
    actor::Job* job = nullptr;  // Admission gives it its age.
    Account* account = nullptr;
    int64_t bytes = 0;
    std::atomic<bool> started = false;

    actor::ListLinks<Ticket> links;
    actor::Event* waiter = nullptr;
  };

  explicit AdmissionControl(Bounds limits) : engine_{limits} {}

  // A failure has been counted; after a success the caller must Leave.
  absl::Status Enter(Ticket& ticket, WhenFull when_full, absl::Time deadline);
  // With `callback_follows`, CallbackReturned must follow too.
  void Leave(Ticket& ticket, const absl::Status& outcome, bool callback_follows);
  // The same promise for a request that was not admitted, or a chore. False once closed.
  bool ExpectCallback();
  void CallbackReturned();
  // Leave, for a request that was turned away after all.
  void Withdraw(Ticket& ticket, const absl::Status& reason);
  // For a request that ends before it asks to enter.
  void CountUnadmitted(Account& account, const absl::Status& outcome);

  // Refuses all from now on, and calls `visit` on each request in flight, which cannot leave
  // meanwhile.
  void Close(absl::FunctionRef<void(Ticket&)> visit);
  // Until all have left and their callbacks have returned. False if the time ran out.
  bool AwaitEmpty(std::chrono::nanoseconds timeout);

  // Of the engine if `account` is null.
  Counters counters(const Account* account);

 private:
  using Tickets = actor::IntrusiveList<Ticket, &Ticket::links>;
  using Lock = std::unique_lock<actor::BriefMutex>;

  bool HasRoom(const Ticket& ticket) const;
  void Admit(Ticket& ticket);
  void Remove(Ticket& ticket, int64_t Counters::*outcome);
  void AdmitWaiting();
  absl::Status Wait(Ticket& ticket, absl::Time deadline, Lock& lock);
  void Count(Account& account, int64_t Counters::*outcome);

  actor::BriefMutex mutex_;
  Account engine_;
  Tickets admitted_;
  Tickets waiting_;
  uint64_t last_age_ = 0;
  int64_t callbacks_ = 0;
  bool closed_ = false;
  std::condition_variable_any emptied_;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_REQUEST_ADMISSION_H_
