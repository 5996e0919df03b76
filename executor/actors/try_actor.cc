// The actor of Try. Each attempt is a job of its own, so that its failure or its timeout stops its
// firings and no others, in just the way that a request is stopped. The fallback is an ordinary
// child run.
#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/time/clock.h"
#include "actor/waiting/delay.h"
#include "executor/actors/subgraph_actor.h"
#include "executor/subgraphs/control_flow.h"

namespace troupe {
namespace {

class TryActor final : public SubgraphActor {
 public:
  TryActor(const Node& node, Station station, Subprograms subprograms)
      : SubgraphActor(
            node, station,
            attr::kBackoffUs.Of(node) > 0 ||
                std::ranges::any_of(subprograms, MayWait, &Subprograms::value_type::second)),
        subprograms_(std::move(subprograms)),
        timeout_(attr::kTimeoutUs.Of(node) > 0 ? absl::Microseconds(attr::kTimeoutUs.Of(node))
                                               : absl::InfiniteDuration()),
        backoff_(absl::Microseconds(attr::kBackoffUs.Of(node))) {}

  // The firing starts here again after each attempt, and after each backoff.
  void FireInTurn(Firing& firing, actor::Worker& worker) const override {
    auto* frame = static_cast<Frame*>(firing.state.get());
    if (frame != nullptr && frame->attempt) {
      if (!Continue(firing, [&] { return Review(*frame); })) NoteInterrupted(firing);
      frame->attempt.reset();
    } else if (frame == nullptr || !frame->backoff.is_started()) {
      Perform(firing, [&] {
        if (!firing.state) firing.state = std::make_unique<Frame>(*this, firing);
        frame = static_cast<Frame*>(firing.state.get());
        frame->index = 0;
        frame->next_backoff = backoff_;
        return frame->flow.Begin(firing.context.inputs(firing.step));
      });
      if (frame == nullptr) return Conclude(firing, worker);
    }
    if (frame->backoff.is_started()) {
      if (!frame->backoff.Await(firing)) return;
      if (firing.job->stopped()) NoteInterrupted(firing, "between the attempts of");
    }
    Proceed(*frame, worker);
  }

 private:
  struct Frame;

  class AttemptRun final : public RequestScope,
                           private ChildRun,
                           private actor::Actor,
                           private actor::Timer::Alarm {
   public:
    AttemptRun(Frame& frame, RequestScope& enclosing)
        : RequestScope(enclosing, frame.owner.DeadlineWithin(enclosing)),
          ChildRun(frame.parent),
          frame_(frame) {
      index = frame.index;
      inputs = frame.flow.arguments();
      outputs = frame.flow.results();
      JoinParent(enclosing);
    }

    using RequestScope::status;
    actor::Activation& first() { return first_; }

   private:
    void Fire(actor::Activation& activation, actor::Worker& worker) const override {
      static_cast<AttemptRun*>(activation.job)->Start(worker);
    }

    void Start(actor::Worker& worker) {
      const TryActor& owner = frame_.owner;
      const absl::Status status = Guarded([&] {
        if (owner.timeout_ != absl::InfiniteDuration() &&
            !pool().timer().Arm(*this, NsAfter(owner.timeout_)))
          return NoThread();
        return StartRun(owner.SubprogramOf(attr::kBody), *this, *this, worker);
      });
      if (status.ok()) return;
      Stop(status);
      OnRunEnd(worker);
    }

    void OnExpiry() override { Stop(DeadlinePassed()); }

    // If the error leaves the Try, the Try's own place is put before it.
    std::string Locate(std::string place) const override { return place; }

    void OnRunEnd(actor::Worker& worker) override {
      MarkEnded();
      pool().timer().Disarm(*this);
      RequestScope& enclosing = parent.context.request();
      LeaveParent(enclosing);
      enclosing.CountWaitsOf(*this);
      worker.SwitchTo(parent);
    }

    Frame& frame_;
    actor::Activation first_{.actor = this, .job = this, .cost_ns = 0};
  };

  // As a child run, it is the fallback's.
  struct Frame final : FiringState, ChildRun {
    Frame(const TryActor& owner, Firing& firing)
        : ChildRun(firing), owner(owner), flow(owner.node(), firing.context.plan().limits) {}

    void OnRunEnd(actor::Worker& worker) override {
      if (!Continue(parent, [&] { return flow.Accept(); })) NoteInterrupted(parent);
      owner.Proceed(*this, worker);
    }

    const TryActor& owner;
    ControlFlow flow;
    std::optional<AttemptRun> attempt;
    actor::Delay backoff;
    absl::Duration next_backoff;
  };

  const Subprogram& SubprogramOf(GraphKey key) const { return subprograms_.find(key.name)->second; }

  absl::Time DeadlineWithin(const RequestScope& enclosing) const {
    if (timeout_ == absl::InfiniteDuration()) return enclosing.deadline();
    return std::min(enclosing.deadline(), absl::Now() + timeout_);
  }

  // Decides what follows the attempt that has ended.
  static absl::Status Review(Frame& frame) {
    ++frame.index;
    if (frame.attempt->status().ok()) return frame.flow.Accept();
    TROUPE_RETURN_IF_ERROR(frame.flow.Recover(frame.attempt->status()));
    if (!frame.flow.is_attempting() || frame.next_backoff == absl::ZeroDuration())
      return absl::OkStatus();
    const int64_t until_ns = NsAfter(std::exchange(frame.next_backoff, 2 * frame.next_backoff));
    return frame.backoff.Start(frame.parent.job->pool().timer(), until_ns) ? absl::OkStatus()
                                                                           : NoThread();
  }

  void Proceed(Frame& frame, actor::Worker& worker) const {
    Firing& firing = frame.parent;
    if (!frame.flow.next()) {
      Continue(firing, [&] { return TakeResults(frame.flow, firing); });
    } else if (Continue(firing, [&] { return StartNext(frame, worker); })) {
      return;
    }
    frame.flow.Clear();
    Conclude(firing, worker);
  }

  absl::Status StartNext(Frame& frame, actor::Worker& worker) const {
    if (frame.flow.is_attempting()) {
      worker.YieldIfSliceIsOver();
      worker.SwitchTo(frame.attempt.emplace(frame, frame.parent.context.request()).first());
      return absl::OkStatus();
    }
    frame.inputs = frame.flow.arguments();
    frame.outputs = frame.flow.results();
    return StartRun(SubprogramOf(attr::kFallback), frame, worker);
  }

  const Subprograms subprograms_;
  const absl::Duration timeout_;
  const absl::Duration backoff_;
};

}  // namespace

std::unique_ptr<OpActor> MakeTryActor(const Node& node, Station station, Subprograms subprograms) {
  return std::make_unique<TryActor>(node, station, std::move(subprograms));
}

}  // namespace troupe
