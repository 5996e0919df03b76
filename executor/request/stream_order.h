#ifndef TROUPE_EXECUTOR_REQUEST_STREAM_ORDER_H_
#define TROUPE_EXECUTOR_REQUEST_STREAM_ORDER_H_

#include <condition_variable>
#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

#include "actor/actor.h"
#include "actor/base/intrusive_list.h"
#include "troupe/stream.h"

namespace troupe {

class RequestCore;

// A stream between two resets: its requests in order, and its state.
//
// A *station* is a place that requests pass in order: a state, from its reading to its update; a
// serial stage; and last, the request's end. Each is a mailbox that goes by position in the
// sequence, not by arrival: an activation that comes early is parked, and published when all before
// it have passed or left. Any thread may call any method. Its mutex comes after a request's and
// before the pool's.
class Sequence {
 public:
  // A request's place. Apart from `request`, only the sequence touches it.
  struct Member {
    struct Visit {
      actor::Activation* parked = nullptr;
      bool passed = false;
    };

    std::weak_ptr<RequestCore> request;
    actor::ListLinks<Member> links;
    std::vector<Visit> visits;  // By station.
    actor::Activation* parked_start = nullptr;
    bool joined = false;
    bool has_place = false;
    bool started = false;
    bool has_read_state = false;
    absl::Status doom;  // Why it must stop at its next station.
  };

  // `stations` does not count the last.
  Sequence(const StreamOptions& options, size_t stations) : options_(options), states_(stations) {}

  enum class Patience { kRefuse, kWait, kOnlyIfIdle };
  absl::Status Join(Member& member, Patience patience, absl::Time deadline);
  // A request that has ended frees its place at once, so that its callback can submit again, but
  // those after it end only when it has left.
  void FreePlace(Member& member);
  void Leave(Member& member);
  // For a request that has just stopped: dooms those after it if it has read state, and returns its
  // parked activations.
  actor::ActivationList Interrupt(Member& member, const absl::Status& reason);

  // These give false if the activation was parked, and an error if the request must stop. A stopped
  // request is never parked.
  absl::StatusOr<bool> Start(Member& member, actor::Activation& activation);
  absl::StatusOr<bool> Arrive(Member& member, size_t station, actor::Activation& activation);
  size_t last_station() const { return states_.size(); }
  // A request that has stopped passes only by leaving, when it is known whether it has done harm.
  void Pass(Member& member, size_t station);

  // At the state's station. It is empty the first time, and for a request that has stopped.
  OpData TakeState(Member& member, size_t station, const actor::Job& job);
  void PutState(size_t station, OpData state);

  void Close();

 private:
  using Lock = std::unique_lock<std::mutex>;

  void Doom(Member* first, const absl::Status& reason);
  bool MayStart(const Member& member) const;
  Member* NextAt(size_t station) const;
  void Vacate(Member& member);
  void Remove(Member& member);

  const StreamOptions options_;
  std::mutex mutex_;
  std::condition_variable has_room_;
  actor::IntrusiveList<Member, &Member::links> members_;
  int places_taken_ = 0;
  std::vector<OpData> states_;  // By station; empty at those of stages.
  absl::Status broken_;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_REQUEST_STREAM_ORDER_H_
