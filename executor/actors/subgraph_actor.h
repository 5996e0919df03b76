#ifndef TROUPE_EXECUTOR_ACTORS_SUBGRAPH_ACTOR_H_
#define TROUPE_EXECUTOR_ACTORS_SUBGRAPH_ACTOR_H_

#include <utility>

#include "executor/actors/actors.h"
#include "executor/io/port_checks.h"
#include "executor/prepare/program.h"
#include "graph/base/guarded.h"

namespace troupe {

// An actor whose firing suspends while child runs take subgraphs through their own actors.
class SubgraphActor : public OpActor {
 public:
  SubgraphActor(const Node& node, Station station) : OpActor(node), station_(station) {}

  bool gives_outputs() const final { return true; }
  absl::Status FillIn(const NodeView&, Step&) const final { return absl::OkStatus(); }

  void Fire(actor::Activation& activation, actor::Worker& worker) const final {
    auto& firing = static_cast<Firing&>(activation);
    if (!station_ || firing.context.request().ArriveAt(*station_, firing))
      FireInTurn(firing, worker);
  }

 protected:
  virtual void FireInTurn(Firing& firing, actor::Worker& worker) const = 0;

  // In place of Complete.
  void Conclude(Firing& firing, actor::Worker& worker) const {
    if (station_) firing.context.request().Pass(*station_);
    Complete(firing, worker);
  }

  // For the steps after the first, which Perform takes. False if the run has stopped, before or
  // through `work`.
  template <class Work>
  bool Try(Firing& firing, Work work) const {
    if (firing.job->stopped()) return false;
    const absl::Status status = Guarded(work);
    if (!status.ok()) Fail(firing, status);
    return status.ok();
  }

  // A run that belongs to the firing's request. Unless this fails, io.OnRunEnd follows.
  static absl::Status StartRun(const Subprogram& program, RunIo& io, Firing& firing,
                               actor::Worker& worker) {
    TROUPE_RETURN_IF_ERROR(program.status());
    TROUPE_RETURN_IF_ERROR(CheckInputs((*program)->graph().inputs(), io.inputs));
    return (*program)->contexts().Start(io, firing.context.request(), worker);
  }

  // Has `source` End into the firing's outputs.
  template <class Source>
  static absl::Status TakeResults(Source& source, Firing& firing) {
    OpContext& context = firing.context;
    TROUPE_RETURN_IF_ERROR(source.End(context.outputs(firing.step), [&](DType dtype, Shape shape) {
      return context.AllocateTensor(dtype, std::move(shape));
    }));
    return CheckGiven(firing);
  }

 private:
  const Station station_;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_ACTORS_SUBGRAPH_ACTOR_H_
