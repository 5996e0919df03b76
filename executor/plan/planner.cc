#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "executor/memory/constant_tensor.h"
#include "executor/plan/memory_plan.h"
#include "executor/plan/op_actor.h"
#include "executor/plan/plan.h"
#include "executor/plan/specialize.h"
#include "graph/base/dims.h"
#include "graph/ir/user_code.h"

namespace troupe {
namespace {

class Planner {
 public:
  Planner(const ActorGraph& actors, const RunIo& io, Specialization known)
      : actors_(actors),
        graph_(actors.ir()),
        io_(io),
        known_(std::move(known)),
        places_(graph_.values.size()) {}

  absl::StatusOr<std::unique_ptr<const Plan>> Make() && {
    plan_->limits = graph_.limits;
    plan_->steps.reserve(known_.nodes.size() + 2);
    plan_->cells.reserve(graph_.values.size() + 1);
    AddInjector();
    std::vector<size_t> large_updates;
    for (const size_t index : known_.nodes) {
      if (UpdatesLargeState(graph_.nodes[index])) {
        large_updates.push_back(index);
      } else {
        TROUPE_RETURN_IF_ERROR(AddNode(index));
      }
    }
    ClaimOutputs();
    TROUPE_RETURN_IF_ERROR(AddLargeUpdates(large_updates));
    AddCollector();
    ChooseStorage();
    PlaceInArena();
    ListArrows();
    ListReleases();
    return std::move(plan_);
  }

 private:
  static constexpr uint32_t kNone = UINT32_MAX;

  // Where a value is found: in a cell, or as a constant.
  struct Place {
    uint32_t cell = kNone;
    OpData* constant = nullptr;
  };
  // What the planner knows of a cell. A view belongs to the cell that has its bytes, its root.
  struct CellFacts {
    uint32_t writer;
    uint32_t root;
    bool needs_owner = false;  // Of a root: somebody may keep the bytes past their firing.
    uint32_t block = kNone;    // Of a root in the arena.
    // Of a root, in a graph with stages or states: the steps that read the bytes, once for each
    // port.
    std::vector<uint32_t> readers = {};
  };

  uint32_t current_step() const { return plan_->steps.size() - 1; }

  Step& AddStep(size_t num_inputs, size_t num_outputs) {
    Step& step = plan_->steps.emplace_back();
    step.first_slot = plan_->slots.size();
    step.num_inputs = num_inputs;
    step.first_cell = plan_->cells.size();
    step.num_outputs = num_outputs;
    predecessors_.emplace_back();
    reads_.emplace_back();
    has_successor_.push_back(false);
    last_stage_.push_back(0);
    return step;
  }

  uint32_t AddCell(Cell::Storage storage, const TensorType& type = {}) {
    const auto id = static_cast<uint32_t>(plan_->cells.size());
    Cell& cell = plan_->cells.emplace_back();
    cell.storage = storage;
    const std::optional<Shape> shape = type.shape();
    if (shape && storage != Cell::Storage::kGiven) {
      cell.blank = Tensor::Wrap(type.dtype, *shape, nullptr);
    } else {
      cell.type = type;
    }
    facts_.push_back({current_step(), id});
    return id;
  }

  void AddArrow(uint32_t cell) {
    const uint32_t from = facts_[cell].writer;
    arrows_.push_back({cell, current_step(), static_cast<uint32_t>(plan_->slots.size())});
    plan_->slots.push_back(nullptr);
    ++plan_->steps.back().senders;
    predecessors_.back().push_back(from);
    has_successor_[from] = true;
    last_stage_.back() = std::max(last_stage_.back(), last_stage_[from]);
  }

  // Adds the current step's next input, and returns its cell if it has one.
  uint32_t AddInput(ValueId id) {
    const uint32_t cell = id == kNoValue ? kNone : places_[id].cell;
    reads_.back().push_back(cell);
    if (cell == kNone) {
      plan_->slots.push_back(ConstantOf(id));
    } else {
      AddArrow(cell);
      ++plan_->cells[cell].readers;
      if (graph_.has_effects) facts_[RootOf(cell)].readers.push_back(current_step());
    }
    return cell;
  }

  uint32_t RootOf(uint32_t cell) const { return cell == kNone ? kNone : facts_[cell].root; }

  OpData* ConstantOf(ValueId id) {
    if (id == kNoValue || known_.missing[id]) return actors_.nothing();
    if (OpData* const prepared = actors_.constant(id)) return prepared;
    OpData*& folded = places_[id].constant;
    if (folded == nullptr)
      folded = &plan_->constants.emplace_back(MarkConstant(known_.values[id].constant));
    return folded;
  }

  // Its last cell carries nothing, and starts the steps that wait for no input.
  void AddInjector() {
    AddStep(0, graph_.inputs.size() + 1);
    for (const GraphInput& input : graph_.inputs) {
      const uint32_t cell = AddCell(Cell::Storage::kGiven);
      plan_->takes_objects |= !graph_.values[input.value].is_tensor();
      if (!known_.missing[input.value]) places_[input.value].cell = cell;
    }
    start_signal_ = AddCell(Cell::Storage::kGiven);
  }

  absl::Status AddNode(size_t index) {
    const Node& node = graph_.nodes[index];
    Step& step = AddStep(node.inputs.size(), node.outputs.size());
    step.actor = actors_.actors[index].get();
    may_wait_ |= step.actor->may_wait();
    plan_->may_suspend |= node.stage || node.HasSubgraphs();
    const bool keeps_inputs = node.HasEffects() && !(node.stage && node.stage->is_tensor_state());
    for (const ValueId id : node.inputs) {
      const uint32_t cell = AddInput(id);
      if (cell == kNone) continue;
      if (keeps_inputs) facts_[facts_[cell].root].needs_owner = true;
      step.depends_on_state |= plan_->steps[facts_[cell].writer].depends_on_state;
    }
    for (const ValueId id : node.after) {
      if (places_[id].cell != kNone) AddArrow(places_[id].cell);
    }
    PrepareToScatterInPlace(node);
    if (node.HasSubgraphs() || (node.stage && !node.stage->is_tensor_state()))
      last_stage_.back() = current_step();
    if (step.senders == 0) AddArrow(start_signal_);

    for (const ValueId id : node.outputs) {
      const Cell::Storage storage =
          step.actor->gives_outputs() ? Cell::Storage::kGiven : Cell::Storage::kCounted;
      places_[id].cell = AddCell(storage, known_.values[id].type);
    }
    if (node.stage && node.stage->role == StageDef::Role::kReadsState) {
      step.depends_on_state = plan_->reads_state = true;
      state_cells_.push_back(step.first_cell);
    }
    if (IsView(step)) {
      const uint32_t viewed = reads_.back()[0];
      if (viewed != kNone) facts_.back().root = facts_[viewed].root;
    }
    const absl::Status status = step.actor->BindStep(known_.View(node), step);
    return status.ok() ? status : Annotate(status, node.Describe());
  }

  // Copying a smaller state costs less than making its update wait for other steps.
  bool IsLargeState(ValueId id) const {
    constexpr int64_t kLargeBytes = 16 << 10;
    const TensorType& type = known_.values[id].type;
    if (type.dtype == DType::kString || type.dtype == DType::kUnknown) return false;
    const std::optional<Shape> shape = type.shape();
    return !shape || Product(*shape) >= kLargeBytes / static_cast<int64_t>(SizeOf(type.dtype));
  }

  bool UpdatesLargeState(const Node& node) const {
    return node.stage && node.stage->role == StageDef::Role::kUpdatesState &&
           node.stage->is_tensor_state() && IsLargeState(node.inputs[0]);
  }

  // A scatter can write into its state only after the state's other readers. Whether it does is
  // settled in AddLargeUpdates, once all readers are known.
  void PrepareToScatterInPlace(const Node& node) {
    const uint32_t state = StateScatteredBy(current_step());
    if (state != kNone && IsLargeState(node.inputs[0]) && IsPrivate(state) &&
        AreReadersPrompt(state, current_step()) && scattered_states_.insert(state).second) {
      WaitForReaders(state);
    }
  }

  // Whether the readers of these bytes wait for no later stage than `step` does. Otherwise a state
  // that waited for them would keep the stream's next request from overlapping with that stage.
  bool AreReadersPrompt(uint32_t root, uint32_t step) const {
    return std::ranges::all_of(facts_[root].readers, [&](uint32_t reader) {
      return last_stage_[reader] <= last_stage_[step];
    });
  }

  // The cell of the state that a step scatters into, if it does.
  uint32_t StateScatteredBy(uint32_t step) const {
    const Node& node = plan_->steps[step].actor->node();
    if (!node.Is(OpId::kScatterElements) && !node.Is(OpId::kScatterND)) return kNone;
    const uint32_t root = RootOf(reads_[step][0]);
    return std::ranges::binary_search(state_cells_, root) ? root : kNone;
  }

  // Orders the current step after all earlier ones that read these bytes.
  void WaitForReaders(uint32_t root) {
    for (const uint32_t reader : facts_[root].readers) {
      if (reader != current_step()) AddArrow(plan_->steps[reader].first_cell);
    }
  }

  // Whether only kernels read these bytes, and so nobody has them once those have fired.
  bool IsPrivate(uint32_t root) const {
    const auto is_kernel = [&](uint32_t step) {
      return !plan_->steps[step].actor->gives_outputs();
    };
    return !facts_[root].needs_owner && std::ranges::all_of(facts_[root].readers, is_kernel);
  }

  // An update *hands on* the buffer of a private tensor, where it would otherwise copy it. The next
  // request may write there, so the update comes after all other readers. A scatter that is the
  // last reader of a private state, and whose result is handed on, then needs no buffer of its own.
  absl::Status AddLargeUpdates(absl::Span<const size_t> updates) {
    const auto root_of = [&](size_t index) {
      return RootOf(places_[graph_.nodes[index].inputs[0]].cell);
    };
    std::map<uint32_t, int> takers;
    for (const size_t index : updates) ++takers[root_of(index)];
    std::vector<uint32_t> writers;
    for (const size_t index : updates) {
      const uint32_t root = root_of(index);
      const bool hands_on = root != kNone && takers[root] == 1 && IsPrivate(root) &&
                            plan_->cells[root].storage == Cell::Storage::kCounted &&
                            !IsView(plan_->steps[facts_[root].writer]) &&
                            AreReadersPrompt(root, facts_[root].writer);
      TROUPE_RETURN_IF_ERROR(AddNode(index));
      if (!hands_on) continue;
      plan_->steps.back().hands_on_state = facts_[root].needs_owner = true;
      WaitForReaders(root);
      writers.push_back(facts_[root].writer);
    }
    for (const uint32_t writer : writers) {
      const uint32_t state = StateScatteredBy(writer);
      if (!scattered_states_.contains(state) || !IsPrivate(state)) continue;
      const std::vector<uint32_t>& readers = facts_[state].readers;
      // A scatter that also reads the state as its updates is listed twice, and so is left out.
      const auto scatters = [&](uint32_t step) { return StateScatteredBy(step) == state; };
      plan_->steps[writer].overwrites_state =
          readers.back() == writer && std::ranges::count_if(readers, scatters) == 1;
    }
    return absl::OkStatus();
  }

  // Only the first output gets to lend its buffer, and none if a stage might keep it.
  void ClaimOutputs() {
    for (size_t i = 0; i < graph_.outputs.size(); ++i) {
      const uint32_t root = io_.wants(i) ? RootOf(places_[graph_.outputs[i].value].cell) : kNone;
      if (root != kNone && !std::exchange(facts_[root].needs_owner, true))
        plan_->cells[root].output = static_cast<int32_t>(i);
    }
  }

  void AddCollector() {
    AddStep(graph_.outputs.size(), 0);
    for (size_t i = 0; i < graph_.outputs.size(); ++i)
      AddInput(io_.wants(i) ? graph_.outputs[i].value : kNoValue);
    // A state lasts until the end, so that a request that fails early can put it back.
    for (const uint32_t cell : state_cells_) {
      reads_.back().push_back(cell);
      ++plan_->cells[cell].readers;
    }
    for (uint32_t step = 0; step < current_step(); ++step) {
      if (!has_successor_[step]) AddArrow(plan_->steps[step].first_cell);
    }
  }

  static bool IsView(const Step& step) {
    return step.actor->node().op != nullptr && step.actor->node().op->view;
  }

  // A run that may wait has no arena, since it would hold all of it for as long as the wait lasts.
  // Its tensors are counted, and so it holds only those that are live.
  void ChooseStorage() {
    for (uint32_t id = 0; id < plan_->cells.size(); ++id) {
      Cell& cell = plan_->cells[id];
      if (cell.storage == Cell::Storage::kGiven) continue;
      const CellFacts& facts = facts_[id];
      Step& writer = plan_->steps[facts.writer];
      if (IsView(writer)) {
        if (plan_->cells[facts.root].storage == Cell::Storage::kArena)
          cell.storage = Cell::Storage::kArena;
      } else if (may_wait_ || facts.needs_owner || cell.blank.dtype() == DType::kUnknown ||
                 cell.blank.dtype() == DType::kString) {
        writer.allocates = true;
      } else {
        cell.storage = Cell::Storage::kArena;
      }
    }
  }

  uint32_t BlockOf(uint32_t cell) const {
    return cell == kNone ? kNone : facts_[facts_[cell].root].block;
  }

  // The operands' blocks that the step's first output could overwrite: those that it reads only
  // through ports where its kernel allows that.
  void ListReplaceable(uint32_t index, const std::vector<Block>& blocks, Block& output) const {
    const BoundKernel* const kernel = plan_->steps[index].kernel.get();
    if (kernel == nullptr || kernel->in_place_operands == 0) return;
    const auto& reads = reads_[index];
    for (const uint32_t candidate : reads) {
      const uint32_t block = BlockOf(candidate);
      bool allowed = block != kNone && blocks[block].bytes == output.bytes;
      for (size_t port = 0; allowed && port < reads.size(); ++port) {
        allowed = BlockOf(reads[port]) != block || HasOperand(kernel->in_place_operands, port);
      }
      if (allowed) output.may_replace.push_back(block);
    }
  }

  void PlaceInArena() {
    std::vector<Block> blocks;
    std::vector<uint32_t> scratch_blocks(plan_->steps.size(), kNone);
    for (uint32_t index = 0; index < plan_->steps.size(); ++index) {
      Step& step = plan_->steps[index];
      for (const uint32_t cell : reads_[index]) {
        const uint32_t block = BlockOf(cell);
        if (block != kNone && blocks[block].users.back() != index)
          blocks[block].users.push_back(index);
      }
      for (uint32_t id = step.first_cell; id < step.first_cell + step.num_outputs; ++id) {
        if (plan_->cells[id].storage != Cell::Storage::kArena || facts_[id].root != id) continue;
        Block block{plan_->cells[id].blank.size_bytes(), {index}};
        if (id == step.first_cell) ListReplaceable(index, blocks, block);
        facts_[id].block = blocks.size();
        blocks.push_back(std::move(block));
      }
      if (!step.kernel || step.kernel->scratch_bytes == 0) continue;
      if (may_wait_) {
        step.allocates = step.allocates_scratch = true;
      } else {
        scratch_blocks[index] = blocks.size();
        blocks.push_back({std::min(step.kernel->scratch_bytes, kAbsurdBytes), {index}});
      }
    }
    plan_->arena_bytes = PlanMemory(predecessors_, absl::MakeSpan(blocks));
    for (uint32_t id = 0; id < plan_->cells.size(); ++id) {
      if (BlockOf(id) != kNone) plan_->cells[id].offset = blocks[BlockOf(id)].offset;
    }
    for (uint32_t index = 0; index < plan_->steps.size(); ++index) {
      if (scratch_blocks[index] != kNone)
        plan_->steps[index].scratch_offset = blocks[scratch_blocks[index]].offset;
    }
  }

  // By sender, and for each sender in the order of the receivers.
  void ListArrows() {
    std::vector<uint32_t> next(plan_->steps.size() + 1);
    for (const DataArrow& arrow : arrows_) ++next[facts_[arrow.cell].writer + 1];
    plan_->arrows.resize(arrows_.size());
    for (size_t index = 0; index < plan_->steps.size(); ++index) {
      plan_->steps[index].arrows =
          absl::MakeConstSpan(plan_->arrows).subspan(next[index], next[index + 1]);
      next[index + 1] += next[index];
    }
    for (const DataArrow& arrow : arrows_) plan_->arrows[next[facts_[arrow.cell].writer]++] = arrow;
  }

  void ListReleases() {
    std::vector<uint32_t>& releases = plan_->releases;
    // So that the spans stay valid.
    releases.reserve(plan_->slots.size() + plan_->cells.size() + state_cells_.size());
    const auto is_outside = [&](uint32_t id) {
      return id != kNone && plan_->cells[id].storage != Cell::Storage::kArena;
    };
    for (size_t index = 0; index < plan_->steps.size(); ++index) {
      Step& step = plan_->steps[index];
      const size_t first = releases.size();
      std::ranges::copy_if(reads_[index], std::back_inserter(releases), is_outside);
      for (uint32_t id = step.first_cell; id < step.first_cell + step.num_outputs; ++id) {
        if (is_outside(id) && plan_->cells[id].readers == 0 && id != start_signal_)
          releases.push_back(id);
      }
      step.releases = absl::MakeConstSpan(releases).subspan(first);
    }
  }

  // No allocation of this size succeeds, and no sum of them overflows.
  static constexpr size_t kAbsurdBytes = size_t{1} << 42;

  const ActorGraph& actors_;
  const GraphIr& graph_;
  const RunIo& io_;
  const Specialization known_;
  std::unique_ptr<Plan> plan_ = std::make_unique<Plan>();

  std::vector<Place> places_;     // By value.
  std::vector<CellFacts> facts_;  // By cell.
  std::vector<DataArrow> arrows_;
  uint32_t start_signal_ = 0;
  std::vector<uint32_t> state_cells_;    // In ascending order.
  std::set<uint32_t> scattered_states_;  // Those whose first scatter waits for earlier readers.
  bool may_wait_ = false;
  // By step.
  std::vector<Predecessors> predecessors_;
  std::vector<absl::InlinedVector<uint32_t, 4>> reads_;  // The cell of each input.
  std::vector<bool> has_successor_;
  // The last stage or node with subgraphs that the step is or waits for, or 0.
  std::vector<uint32_t> last_stage_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<const Plan>> MakePlan(const ActorGraph& graph, const RunIo& io) {
  TROUPE_ASSIGN_OR_RETURN(Specialization known, Specialize(graph.ir(), io));
  return Planner(graph, io, std::move(known)).Make();
}

}  // namespace troupe
