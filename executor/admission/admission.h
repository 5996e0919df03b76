#ifndef TROUPE_EXECUTOR_ADMISSION_ADMISSION_H_
#define TROUPE_EXECUTOR_ADMISSION_ADMISSION_H_

#include <atomic>
#include <climits>
#include <cstdint>
#include <utility>

#include "absl/status/status.h"
#include "actor/base/intrusive_list.h"
#include "actor/base/sharded.h"
#include "actor/base/spin.h"
#include "actor/waiting/waiting_room.h"
#include "executor/admission/account.h"
#include "executor/scope/patience.h"
#include "executor/scope/request_scope.h"

namespace troupe {

// What a stream's request ends with when a newer one takes its place.
absl::Status DroppedForNewer();
// What work ends with when its engine is destroyed, and what is refused with afterwards.
absl::Status CancelledByEngine();
absl::Status EngineIsGone();

// The books of one engine: which requests are in flight, whether there is room for another, and how
// those before have ended. Any thread may use it.
//
// A request needs room in two accounts, its executor's and the engine's. While there is plenty, it
// enters and leaves on the credits of its own shard (see Account), under that shard's lock alone.
// The main lock is for when credits run out, and comes before any shard's.
class AdmissionControl {
 public:
  // A request's entry. The request sets the first part.
  struct Ticket {
    RequestScope& request;
    Account& account;
    int64_t bytes = 0;
    // False if its caller has asked to wait for room, or has no way to hear of a refusal.
    bool may_be_evicted = true;

    enum class Charge : uint8_t { kNone, kAccounts, kOverdraft };
    Charge charge = Charge::kNone;
    bool was_evicted = false;
    uint32_t shard = 0;
    actor::ListLinks<Ticket> links = {};
  };

  // Keeps the engine's destructor waiting, for as long as it lives.
  class Hold {
   public:
    Hold() = default;
    Hold(Hold&& other) noexcept : count_(std::exchange(other.count_, nullptr)) {}
    Hold& operator=(Hold&& other) noexcept {
      std::swap(count_, other.count_);
      return *this;
    }
    ~Hold() {
      if (count_ != nullptr) count_->fetch_sub(1, std::memory_order_release);
    }
    explicit operator bool() const { return count_ != nullptr; }
    // A second one, even after the engine has closed. A thread from outside needs it to publish the
    // job that owns the first: that job may end, and users' code destroy the engine, while the
    // thread is still in Pool::Publish. It needs none if it holds a lock that the job's end takes.
    Hold Another() const { return count_ != nullptr ? Hold(*count_) : Hold(); }

   private:
    friend class AdmissionControl;
    explicit Hold(std::atomic<int64_t>& count) : count_(&count) {
      count.fetch_add(1, std::memory_order_relaxed);
    }
    std::atomic<int64_t>* count_ = nullptr;
  };

  AdmissionControl(actor::Pool& pool, Usage limits)
      : pool_(pool), engine_(pool.permits(), limits), shards_(pool.permits()) {}

  // After a success the caller must Leave, and `hold` is set. After a failure it must Count.
  absl::Status Enter(Ticket& ticket, const Patience& patience, Hold& hold);
  void Leave(Ticket& ticket, Outcome outcome, const RequestTimes& times);
  // Frees the room of a request that has been stopped and will leave soon.
  void Revoke(Ticket& ticket);
  // For a request that ends without having entered.
  void Count(Account& account, Outcome outcome);
  void CountBatch(Account& account, int64_t rows);

  // For work that is not an admitted request. It is empty once admission has closed.
  Hold TryHold();

  // Refuses all from now on, and cancels each request in flight.
  void Close();
  bool is_closed() const { return closed_.load(); }
  bool HasHolds();

  // Of the engine if `account` is null. They leave `bytes_held` to the caller.
  Counters counters(Account* account) { return Read(account, nullptr); }
  Metrics metrics(Account* account);

 private:
  struct Shard {
    actor::SpinThenBlockMutex mutex;  // It also guards this shard of every account.
    actor::IntrusiveList<Ticket, &Ticket::links> tickets;  // In order of entry.
    std::atomic<int64_t> holds = 0;
  };
  using Lock = actor::WaitingRoom::Lock;

  absl::Status EnterSlowly(Ticket& ticket, const Patience& patience, Hold& hold);
  // Also adds to `tallies`, unless that is null.
  Counters Read(Account* account, Tallies* tallies);

  // These need the main lock.
  bool HasRoom(Account& account, const Ticket& ticket);
  bool TryAdmit(Ticket& ticket, Hold& hold);
  void Admit(Ticket& ticket, Ticket::Charge charge, Hold& hold);
  bool MakeRoomAndAdmit(Ticket& ticket, Hold& hold);
  bool IsChargedTo(const Ticket& ticket, const Account& account) const {
    return &account == &engine_ || &account == &ticket.account;
  }
  bool CouldFreeEnoughBytes(const Ticket& newcomer, const Account& full);
  Ticket* FindSuperseded(const Ticket& newcomer, const Account& full);
  Ticket* FindLessUrgent(const Ticket& newcomer, Account& full);
  void Refund(Ticket& ticket);
  void OfferRoom(Account& account);
  void CollectCredits(Account& account, bool is_scarce);
  absl::Status RefusalOf(const Ticket& ticket);

  // These need the ticket's shard's lock.
  void Link(Ticket& ticket, Hold& hold);
  void Unlink(Ticket& ticket, Outcome outcome, const RequestTimes& times);

  actor::Pool& pool_;
  Account engine_;
  actor::Sharded<Shard> shards_;
  std::atomic<bool> closed_ = false;

  alignas(actor::kCacheLine) actor::SpinThenBlockMutex mutex_;
  actor::WaitingRoom callers_;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_ADMISSION_ADMISSION_H_
