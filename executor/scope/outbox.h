#ifndef TROUPE_EXECUTOR_SCOPE_OUTBOX_H_
#define TROUPE_EXECUTOR_SCOPE_OUTBOX_H_

#include <atomic>
#include <cstddef>
#include <deque>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "actor/base/event.h"
#include "actor/base/fork.h"
#include "actor/base/intrusive_list.h"
#include "actor/waiting/gate.h"
#include "actor/waiting/sleepers.h"
#include "executor/scope/request_scope.h"
#include "troupe/io.h"
#include "troupe/stage.h"

namespace troupe {

// The bounded queue of a request's partial results, between the nodes that emit and the caller. Any
// thread may use it, and it may outlive the request's end and the engine.
//
// The caller either has an `on_partial`, which one thread at a time *delivers* to; or takes results
// itself; or does not listen, and they are dropped. A firing that emits delivers on its own thread
// if nobody else is doing so. For other threads, the outbox is an actor of the request.
//
// Its mutex is taken after a request's status, and only run queues are locked under it.
class Outbox final : public std::enable_shared_from_this<Outbox>,
                     private actor::Actor,
                     private actor::Activation {
 public:
  class Sender;

  // Without an `on_partial`, results queue for Take if `is_read`.
  Outbox(RequestScope& request, bool is_read);

  // For an Emit node. AwaitRoom is as actor::Gate::Pass.
  bool AwaitRoom(actor::QueuedWaiter& waiter, actor::Activation& firing);
  absl::Status Send(const std::string& name, OpData value, actor::Worker& worker);

  // For when the request, or a part of it, has stopped: threads that wait for room look again.
  void WakeSenders();
  // After the last firing. False if delivery is under way; `end` is then published after it.
  bool AwaitDelivery(actor::Activation& end);

  // The rest is for a caller who takes results itself.
  bool calls_back() const { return calls_back_; }
  bool is_readable() const { return size_.load() > 0; }
  std::optional<Partial> Take();
  // Signals `event` whenever there is something to take, until this is called with null.
  void SignalWhenReadable(actor::Event* event);
  // False if there is something to take now. Otherwise `reader`, which must keep the request's
  // memory alive, is called once there is. It is no part of the request, and may wait for its end.
  bool NotifyWhenReadable(OnceCallback<> reader);
  // Drops what is queued, what comes later, and the reader.
  void StopListening();

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Resumption {
    const Sender* sender;
    OnceCallback<> resume;
  };
  using Resumptions = std::list<Resumption>;

  bool is_full() const { return size_.load() >= capacity_; }
  void Fire(actor::Activation& activation, actor::Worker& worker) const override;
  void Deliver(actor::Worker& worker);
  bool DeliverOne(actor::Worker& worker);
  static void Resume(Resumptions resumptions);

  // These need the mutex. Those that take the lock may release it.
  void Push(Lock& lock, Partial& partial, actor::Worker* worker);
  Partial Pop(Lock& lock);
  void OfferRoom(Lock& lock);
  void EndDelivery();

  RequestScope& request_;  // Used only while it has a firing or a delivery.
  const size_t capacity_;
  const bool calls_back_;
  actor::Gate emit_nodes_;

  std::mutex mutex_;  // Guards the rest.
  std::deque<Partial> queue_;
  std::atomic<size_t> size_ = 0;
  bool is_listening_;
  bool is_delivering_ = false;  // Or its activation is in a run queue.
  actor::Activation* end_ = nullptr;
  actor::Event* sleeping_reader_ = nullptr;
  OnceCallback<> reader_;
  actor::Sleepers sleeping_senders_;
  Resumptions resumptions_;
};

// The engine's side of one firing's PartialSender, which may outlive the firing.
class Outbox::Sender final : public internal::Outlet {
 public:
  Sender(RequestScope& scope, std::string name);

  bool stopped() const override;
  bool Emit(OpData value) override;
  bool Offer(OpData value, OnceCallback<> resume) override;

  // Ends the firing's part. The result is why a value could not be sent, if one could not.
  absl::Status Close();

 private:
  // These need the outbox's mutex.
  bool is_open() const { return scope_ != nullptr && !scope_->stopped() && status_.ok(); }
  void SleepUntilRoom(Lock& lock);

  const std::shared_ptr<Outbox> outbox_;
  const std::shared_ptr<Allocator> allocator_;
  const std::string name_;
  const actor::ForkMarker fork_marker_;
  // The outbox's mutex guards these.
  RequestScope* scope_;  // Null once closed.
  absl::Status status_;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_SCOPE_OUTBOX_H_
