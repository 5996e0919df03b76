// The actor of Map. Its firing starts some *runners*, each of which takes one item after another;
// the last to find none left completes the firing.
#include <algorithm>
#include <atomic>
#include <deque>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "executor/actors/item_order.h"
#include "executor/actors/subgraph_actor.h"
#include "executor/subgraphs/map_items.h"
#include "graph/ir/attribute_keys.h"

namespace troupe {
namespace {

// Each runner takes memory before it has done anything, so there is a bound even without a limit.
constexpr size_t kMaxRunners = 16'384;

class MapActor final : public SubgraphActor {
 public:
  MapActor(const Node& node, Station station, Subprogram body)
      : SubgraphActor(node, station, MayWait(body)),
        body_(std::move(body)),
        max_concurrency_(attr::kMaxConcurrency.Of(node)),
        emits_(body_.ok() && (*body_)->emits) {}

  void FireInTurn(Firing& firing, actor::Worker& worker) const override {
    size_t width = 0;
    Perform(firing, [&] {
      if (!firing.state) firing.state = std::make_unique<Frame>(*this, firing);
      auto& frame = static_cast<Frame&>(*firing.state);
      TROUPE_RETURN_IF_ERROR(frame.items.Begin(firing.context.inputs(firing.step)));
      const size_t wanted = std::min(
          {max_concurrency_ > 0 ? max_concurrency_ : kMaxRunners, kMaxRunners, frame.items.size()});
      while (frame.runners.size() < wanted) frame.runners.emplace_back(frame);
      width = wanted;
      return absl::OkStatus();
    });
    if (width == 0) return Finish(firing, worker);
    auto& frame = static_cast<Frame&>(*firing.state);
    frame.next_item.store(0, std::memory_order_relaxed);
    frame.active_runners.store(width, std::memory_order_relaxed);
    for (size_t i = 0; i < width; ++i) {
      frame.runners[i].job = firing.job;
      worker.Ready(frame.runners[i]);
    }
  }

 private:
  struct Frame;

  // An activation of its own, so that an item takes memory only once a core takes it.
  struct Runner final : actor::Activation, actor::Actor, ChildRun {
    explicit Runner(Frame& frame)
        : Activation{.actor = this, .may_block = true},
          ChildRun(frame.firing),
          frame(frame),
          results(frame.firing.step.num_outputs) {}

    void Fire(actor::Activation& self, actor::Worker& worker) const override {
      frame.map.Advance(static_cast<Runner&>(self), worker);
    }

    void OnRunEnd(actor::Worker& worker) override {
      const auto allocate = [&](DType dtype, Shape shape) {
        return parent.context.AllocateTensor(dtype, std::move(shape));
      };
      if (!Continue(parent, [&] { return frame.items.Accept(index, outputs, allocate); }))
        NoteInterrupted(parent);
      for (OpData& result : results) result.Reset();
      if (frame.map.emits_) frame.order.Leave(turn);
      frame.map.Advance(*this, worker);
    }

    ItemTurn* PendingTurn() override { return turn.has_come() ? ChildRun::PendingTurn() : &turn; }

    std::string Locate(std::string place) const override {
      return ChildRun::Locate(Cat(frame.map.node().Describe(), ": item ", index, ": ", place));
    }

    Frame& frame;
    Program::BacklogProgress at_gate;
    ItemTurn turn;
    std::vector<OpData> arguments;
    std::vector<OpData> results;
  };

  struct Frame final : FiringState {
    Frame(const MapActor& map, Firing& firing)
        : map(map), firing(firing), items(map.node(), firing.context.plan().limits) {}

    const MapActor& map;
    Firing& firing;
    MapItems items;
    std::deque<Runner> runners;
    ItemOrder order;
    std::atomic<size_t> next_item = 0;
    std::atomic<size_t> active_runners = 0;
  };

  void Advance(Runner& runner, actor::Worker& worker) const {
    Frame& frame = runner.frame;
    // It yields before the gate, since an item that has passed it is not yet in the backlog.
    if (worker.YieldIfSliceIsOver()) return worker.Ready(runner);
    if (body_.ok() && !(*body_)->AwaitBacklogs(runner.at_gate, runner)) return;
    runner.at_gate.next_mailbox = 0;
    const size_t item = runner.index =
        emits_ ? frame.order.Join(runner.turn, frame.next_item)
               : frame.next_item.fetch_add(1, std::memory_order_relaxed);
    const auto start = [&] {
      frame.items.TakeArguments(item, runner.arguments);
      runner.inputs = absl::MakeSpan(runner.arguments);
      runner.outputs = absl::MakeSpan(runner.results);
      const absl::Status status = StartRun(body_, runner, worker);
      return status.ok() ? status : Annotate(status, Cat("item ", item));
    };
    if (item < frame.items.size() && Continue(frame.firing, start)) return;
    if (emits_) frame.order.Leave(runner.turn);
    runner.arguments.clear();
    if (frame.active_runners.fetch_sub(1, std::memory_order_acq_rel) == 1)
      Finish(frame.firing, worker);
  }

  void Finish(Firing& firing, actor::Worker& worker) const {
    if (auto* const frame = static_cast<Frame*>(firing.state.get())) {
      Continue(firing, [&] { return TakeResults(frame->items, firing); });
      frame->items.Clear();
    }
    Conclude(firing, worker);
  }

  const Subprogram body_;
  const size_t max_concurrency_;
  const bool emits_;
};

}  // namespace

std::unique_ptr<OpActor> MakeMapActor(const Node& node, Station station, Subprogram body) {
  return std::make_unique<MapActor>(node, station, std::move(body));
}

}  // namespace troupe
