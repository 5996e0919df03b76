// The actor of Map. Its firing opens some lanes, each of which runs one item after another; the
// last to find none left completes the firing.
#include <algorithm>
#include <atomic>
#include <deque>
#include <utility>

#include "executor/actors/subgraph_actor.h"
#include "executor/subgraphs/map_items.h"
#include "graph/ir/attribute_keys.h"

namespace troupe {
namespace {

class MapActor final : public SubgraphActor {
 public:
  MapActor(const Node& node, Station station, Subprogram body)
      : SubgraphActor(node, station),
        body_(std::move(body)),
        max_concurrency_(attr::kMaxConcurrency.Of(node)) {}

  void FireInTurn(Firing& firing, actor::Worker& worker) const override {
    size_t width = 0;
    Perform(firing, [&] {
      if (!firing.state) firing.state = std::make_unique<Frame>(*this, firing);
      auto& frame = static_cast<Frame&>(*firing.state);
      TROUPE_RETURN_IF_ERROR(frame.mapping.Begin(firing.context.inputs(firing.step)));
      const size_t wanted =
          std::min(max_concurrency_ > 0 ? max_concurrency_ : SIZE_MAX, frame.mapping.size());
      while (frame.lanes.size() < wanted) frame.lanes.emplace_back(frame);
      width = wanted;
      return absl::OkStatus();
    });
    if (width == 0) return Finish(firing, worker);
    auto& frame = static_cast<Frame&>(*firing.state);
    frame.next_item.store(0, std::memory_order_relaxed);
    frame.open_lanes.store(width, std::memory_order_relaxed);
    for (size_t i = 0; i < width; ++i) {
      frame.lanes[i].job = firing.job;
      worker.Ready(frame.lanes[i]);
    }
  }

 private:
  struct Frame;

  // An activation of its own, so that an item takes memory only once a core takes it.
  struct Lane final : actor::Activation, actor::Actor, RunIo {
    explicit Lane(Frame& frame) : Activation{.actor = this}, frame(frame) {}

    void Fire(actor::Activation& self, actor::Worker& worker) const override {
      static_cast<Lane&>(self).OnRunEnd(worker);
    }
    void OnRunEnd(actor::Worker& worker) override { frame.map.Advance(*this, worker); }

    Frame& frame;
    std::vector<OpData> arguments;
  };

  struct Frame final : FiringState {
    Frame(const MapActor& map, Firing& firing)
        : map(map), firing(firing), mapping(map.node(), firing.context.plan().limits) {}

    const MapActor& map;
    Firing& firing;
    Mapping mapping;
    std::deque<Lane> lanes;
    std::atomic<size_t> next_item = 0;
    std::atomic<size_t> open_lanes = 0;
  };

  void Advance(Lane& lane, actor::Worker& worker) const {
    Frame& frame = lane.frame;
    const size_t item = frame.next_item.fetch_add(1, std::memory_order_relaxed);
    const auto start = [&] {
      frame.mapping.TakeArguments(item, lane.arguments);
      lane.inputs = absl::MakeSpan(lane.arguments);
      lane.outputs = frame.mapping.results(item);
      const absl::Status status = StartRun(body_, lane, frame.firing, worker);
      return status.ok() ? status : Annotate(status, Cat("item ", item));
    };
    if (item < frame.mapping.size() && Try(frame.firing, start)) return;
    lane.arguments.clear();
    if (frame.open_lanes.fetch_sub(1, std::memory_order_acq_rel) == 1) Finish(frame.firing, worker);
  }

  void Finish(Firing& firing, actor::Worker& worker) const {
    if (auto* const frame = static_cast<Frame*>(firing.state.get())) {
      Try(firing, [&] { return TakeResults(frame->mapping, firing); });
      frame->mapping.Clear();
    }
    Conclude(firing, worker);
  }

  const Subprogram body_;
  const size_t max_concurrency_;
};

}  // namespace

std::unique_ptr<OpActor> MakeMapActor(const Node& node, Station station, Subprogram body) {
  return std::make_unique<MapActor>(node, station, std::move(body));
}

}  // namespace troupe
