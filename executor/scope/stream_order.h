#ifndef TROUPE_EXECUTOR_SCOPE_STREAM_ORDER_H_
#define TROUPE_EXECUTOR_SCOPE_STREAM_ORDER_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "actor/base/intrusive_list.h"
#include "actor/base/spin.h"
#include "actor/job.h"
#include "actor/waiting/waiting_room.h"
#include "executor/scope/patience.h"
#include "executor/scope/request_scope.h"
#include "troupe/op_data.h"
#include "troupe/stream.h"

namespace troupe {

class StreamOrder;

// A request's place in a stream. It is used by the request and its firings, on any thread.
//
// A *station* is a place that a stream's requests pass in order: a state, from its reading to its
// update; a serial stage; and last, the request's end. An activation that comes before its turn is
// parked until all earlier requests have passed the station or left the stream.
class StreamMember {
 public:
  // It may throw.
  StreamMember(RequestScope& request, std::shared_ptr<StreamOrder> order);

  // Takes one of the stream's places. If it is full and drops old requests, `drop` is offered each
  // request from the oldest on, under the stream's lock, until it stops one and returns true.
  // `is_tiny` widens the bounds that the stream's options leave automatic.
  absl::Status Reserve(const Patience& patience, bool is_tiny,
                       absl::FunctionRef<bool(RequestScope&)> drop);
  // After Reserve: gives the request its turn, behind all that have joined so far.
  absl::Status Join();

  // These return false if the activation was parked. One that has stopped never is.
  bool ArriveAtStart(actor::Activation& activation);
  bool Arrive(size_t station, actor::Activation& activation);
  bool ArriveAtEnd(actor::Activation& activation);
  // Does nothing if the request has stopped. Later requests then wait until it leaves, because only
  // then is it known whether it has broken the stream.
  void Pass(size_t station);

  // In its turn at a state's station: moves the state, which is empty at first, into `cell`.
  void TakeState(size_t station, OpData& cell);
  // Stores the next state, and passes the station.
  void PutState(size_t station, OpData state);
  // A stage, or a state's update, is about to work on a value that came from a state; or a scatter
  // has written into one. Other operators change nothing, so all that they did can be forgotten.
  void NoteStateConsumed() { has_consumed_state_.store(true, std::memory_order_relaxed); }
  // When no firing is left, and the cells still exist. If the request has stopped before it
  // consumed any state, this puts back what it took.
  void RestoreUnconsumedState();

  // The request has ended, or was never admitted. Its place is free at once, so that its callback
  // can submit again. If it failed after consuming state, that breaks the stream.
  void End(const absl::Status& outcome);
  // Lets the requests after it end too. Calling it again does nothing.
  void Leave();
  // Leaves, and lets go of the stream. Its state may be destroyed here.
  void Detach();

  // After Detach it is good only for comparing.
  const StreamOrder* order() const { return order_; }
  // Whether a newer request has come to a stream that drops old ones.
  bool is_superseded() const { return is_superseded_.load(std::memory_order_relaxed); }
  // Whether this request cannot end before `other` has left.
  bool Follows(const StreamMember& other) const {
    return order_ == other.order_ && other.has_joined_.load() && turn_ > other.turn_;
  }

 private:
  friend class StreamOrder;

  struct Visit {
    bool Park(actor::Activation& activation) { return is_waiting = waiter.Park(activation); }
    void Wake() {
      if (std::exchange(is_waiting, false)) waiter.Wake();
    }

    actor::Waiter waiter;
    bool is_waiting = false;
    OpData* taken_state = nullptr;
  };

  RequestScope& request_;
  StreamOrder* const order_;
  std::shared_ptr<StreamOrder> owned_order_;
  std::atomic<bool> has_consumed_state_ = false;
  std::atomic<bool> is_superseded_ = false;

  // The order's mutex guards the rest.
  actor::ListLinks<StreamMember> links_;
  uint64_t turn_ = 0;
  std::atomic<bool> has_joined_ = false;
  bool has_place_ = false;
  std::atomic<bool> may_start_ = false;
  Visit start_;
  const std::unique_ptr<Visit[]> visits_;  // By station.
};

// A stream between two resets: its requests in order, and its state.
class StreamOrder {
 public:
  // `stations` does not count the request's end.
  StreamOrder(const StreamOptions& options, size_t stations)
      : options_(options), states_(stations), next_at_(stations + 1) {}

  const StreamOptions& options() const { return options_; }

  // Refuses all requests from now on, and calls `cancel` on each member under the lock.
  void Close(absl::FunctionRef<void(RequestScope&)> cancel);

 private:
  friend class StreamMember;

  size_t end_station() const { return states_.size(); }

  // These need the mutex.
  bool TryReserve(StreamMember& member);
  bool DropOldest(absl::FunctionRef<bool(RequestScope&)> drop);
  void BreakAfter(StreamMember& failed, const absl::Status& outcome);
  void StartHeldRequests();
  void PassTurnOn(size_t station);
  void FreePlace(StreamMember& member);
  void Remove(StreamMember& member);

  const StreamOptions options_;
  actor::SpinThenBlockMutex mutex_;
  actor::IntrusiveList<StreamMember, &StreamMember::links_> members_;
  uint64_t next_turn_ = 0;
  int max_requests_ = 0;
  int max_running_ = 0;
  int places_taken_ = 0;
  int running_ = 0;
  StreamMember* first_held_ = nullptr;  // The first that `max_running_` keeps from starting.
  actor::WaitingRoom producers_;
  std::vector<OpData> states_;  // By station; empty at those of stages.
  // By station: whose turn it is, or null if all have passed. That member may read it without the
  // mutex.
  std::vector<std::atomic<StreamMember*>> next_at_;
  absl::Status broken_;  // Why it refuses requests, if it does.
  // The requests from this turn on have been stopped.
  uint64_t first_doomed_turn_ = std::numeric_limits<uint64_t>::max();
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_SCOPE_STREAM_ORDER_H_
