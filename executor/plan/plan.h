// A program, wired for one set of input shapes. It is immutable and shared by all such runs;
// whatever they write is in their OpContexts, at the indices given here.
#ifndef TROUPE_EXECUTOR_PLAN_PLAN_H_
#define TROUPE_EXECUTOR_PLAN_PLAN_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "executor/io/run_io.h"
#include "executor/plan/actor_graph.h"
#include "kernels/common/kernel.h"

namespace troupe {

// Carries the OpData in `cell` to `slot` of step `to`. A step may have more slots than inputs.
// Nothing reads the extra ones: their arrows only make the step wait for the sender.
struct DataArrow {
  uint32_t cell;
  uint32_t to;
  uint32_t slot;
};

// Where a run keeps one value.
struct Cell {
  enum class Storage : uint8_t {
    kArena,    // At `offset`. A view has the offset of what it views.
    kCounted,  // In a buffer from the pool, or the caller's, until its last reader is done.
    kGiven,    // Whatever a caller, a stage or a subgraph hands over; kept until the same moment.
  };

  Storage storage = Storage::kGiven;
  uint32_t readers = 0;
  size_t offset = 0;
  int32_t output = -1;  // The graph's output whose buffer it may use.
  Tensor blank;         // Its dtype and shape, if they are known and it is not given.
  TensorType type;      // Otherwise what is known of it, to check the value against.
};

// An actor's part in a plan.
struct Step {
  const OpActor* actor = nullptr;  // Null for the first and the last.
  // Null if there is nothing to compute, or if the step is late.
  std::unique_ptr<const BoundKernel> kernel;
  absl::Span<const DataArrow> arrows;
  // The cells outside the arena that it is done with when it ends: those that it reads, and its own
  // outputs if nobody reads them.
  absl::Span<const uint32_t> releases;
  uint32_t first_slot = 0;
  uint32_t num_inputs = 0;
  uint32_t first_cell = 0;
  uint32_t num_outputs = 0;
  size_t scratch_offset = 0;
  bool late = false;               // Its shapes are known only when it fires.
  bool allocates = false;          // It has counted outputs.
  bool sampled = false;            // Its cost is measured, not estimated.
  bool allocates_scratch = false;  // Its kernel needs some, and the plan has no arena.
  bool depends_on_state = false;
  bool hands_on_state = false;    // It updates a state with its input's buffer, and not a copy.
  bool overwrites_state = false;  // It is a scatter that writes into the buffer of its state.
  uint32_t senders = 0;
  uint32_t cost_ns = 0;
  double operations = 0;
};

struct Plan {
  // In dependency order. The first injects the graph's inputs, and the last, which depends on all
  // others, collects its outputs.
  std::vector<Step> steps;
  std::vector<Cell> cells;
  // What each slot starts with: a constant, nothing, or null where an arrow leads.
  std::vector<OpData*> slots;
  // Some step is not a kernel or a view, and so may resume on any thread.
  bool may_suspend = false;
  bool takes_objects = false;  // Some input is not a tensor.
  bool reads_state = false;
  size_t arena_bytes = 0;
  Limits limits;

  // What the spans and pointers above refer to.
  std::vector<DataArrow> arrows;
  std::vector<uint32_t> releases;
  std::deque<OpData> constants;
};

// Infers all that the shapes of the inputs in `io` decide, does shape arithmetic, drops the nodes
// that are then not needed, binds kernels and plans memory.
absl::StatusOr<std::unique_ptr<const Plan>> MakePlan(const ActorGraph& graph, const RunIo& io);

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_PLAN_PLAN_H_
