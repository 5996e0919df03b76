#include "executor/prepare/program.h"

#include <algorithm>
#include <map>
#include <utility>

#include "executor/actors/actors.h"
#include "executor/engine/engine_core.h"
#include "executor/interpreter/evaluate.h"
#include "executor/memory/constant_tensor.h"
#include "executor/prepare/background_work.h"
#include "graph/base/constant_memory.h"
#include "graph/base/guarded.h"
#include "graph/ir/file_constants.h"
#include "graph/ir/use_counts.h"
#include "graph/ir/user_code.h"
#include "graph/passes/passes.h"
#include "kernels/selection.h"

namespace troupe {
namespace {

// A step packs about this much, which takes a few milliseconds, or this many nodes.
constexpr size_t kBytesPerStep = 8 << 20;
constexpr size_t kNodesPerStep = 1024;
constexpr double kPackingNsPerByte = 0.7;

class CachedPacking final : public PackContext {
 public:
  CachedPacking(NodeView node, Isa isa, WeightCache& cache, int64_t& bytes_used)
      : PackContext(std::move(node), isa), cache_(cache), bytes_used_(bytes_used) {}

  absl::StatusOr<Weights> Pack(uint32_t operands, std::string_view layout, size_t bytes,
                               absl::FunctionRef<void(std::byte*)> fill) override {
    std::string key = Cat(isa().name(), " ", layout, " ", bytes);
    for (int i = 0; i < num_inputs(); ++i) {
      if (HasOperand(operands, i)) key += has_input(i) ? Cat(" ", input_info(i).constant_id) : " -";
    }
    bytes_used_ += static_cast<int64_t>(bytes);
    return cache_.FindOrPack(key, bytes, fill);
  }

 private:
  WeightCache& cache_;
  int64_t& bytes_used_;
};

}  // namespace

class Program::Preparation {
 public:
  Preparation(EngineCore& engine, Isa isa, Program& program, GraphIr graph, bool is_subgraph)
      : engine_(engine),
        isa_(isa),
        program_(program),
        graph_(std::move(graph)),
        is_subgraph_(is_subgraph) {}

  absl::Status Run() {
    TROUPE_RETURN_IF_ERROR(TakeFileConstants(graph_));
    size_t pass = 0;
    TROUPE_RETURN_IF_ERROR(DoChore(
        engine_, [&](actor::Worker&) { return RunPass(pass++, graph_, EvaluateConstants); }));
    program_.constants_.resize(graph_.values.size() + 1);
    unpacked_uses_ = CountUses(graph_);
    program_.actors_.resize(graph_.nodes.size());
    size_t next = 0;
    TROUPE_RETURN_IF_ERROR(DoChore(engine_, [&](actor::Worker& worker) -> absl::StatusOr<bool> {
      TROUPE_RETURN_IF_ERROR(PackSome(next, worker));
      if (next < graph_.nodes.size()) return true;
      TROUPE_RETURN_IF_ERROR(CopyWhatRunsRead());
      return false;
    }));
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      if (program_.actors_[i]) continue;
      Node& node = graph_.nodes[i];
      absl::StatusOr<std::unique_ptr<OpActor>> actor = MakeActorWithoutKernel(node);
      if (!actor.ok()) return Annotate(actor.status(), node.Describe());
      program_.actors_[i] = *std::move(actor);
    }
    program_.graph_ = GraphAccess::Wrap(std::move(graph_));  // The nodes stay where actors point.
    return absl::OkStatus();
  }

 private:
  // Makes the actors of the kernels among a step's worth of nodes from `next` on, and advances it.
  absl::Status PackSome(size_t& next, actor::Worker& worker) {
    struct Packed {
      size_t node;
      absl::StatusOr<std::unique_ptr<Kernel>> kernel;
      int64_t bytes = 0;
    };
    std::vector<Packed> some;
    size_t bytes = 0;
    for (; next < graph_.nodes.size() && bytes < kBytesPerStep && some.size() < kNodesPerStep;
         ++next) {
      const Node& node = graph_.nodes[next];
      if (node.stage || node.HasSubgraphs() || node.op->view) continue;
      some.push_back({next, nullptr});
      for (const ValueId id : node.inputs)
        bytes += id != kNoValue ? graph_.values[id].constant.size_bytes() : 0;
    }
    const double each_ns = kPackingNsPerByte * bytes / std::max<size_t>(some.size(), 1);
    worker.ParallelFor(std::ssize(some), each_ns, [&](int64_t begin, int64_t end) {
      for (Packed& packed : absl::MakeSpan(some).subspan(begin, end - begin)) {
        packed.kernel = Guarded([&] {
          CachedPacking packing(NodeView::In(graph_.values, graph_.nodes[packed.node]), isa_,
                                engine_.weights, packed.bytes);
          return PackKernel(packing);
        });
      }
    });
    for (Packed& packed : some) {
      const Node& node = graph_.nodes[packed.node];
      if (!packed.kernel.ok()) return Annotate(packed.kernel.status(), node.Describe());
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (HasOperand((*packed.kernel)->packed_operands, i) && node.inputs[i] != kNoValue)
          NotePacked(node.inputs[i]);
      }
      program_.weight_bytes_ += packed.bytes;
      program_.actors_[packed.node] =
          MakeKernelActor(node, *std::move(packed.kernel), graph_.values);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<OpActor>> MakeActorWithoutKernel(Node& node) {
    if (node.stage) return PrepareStage(node);
    if (node.HasSubgraphs()) return PrepareSubgraphs(node);
    return MakeKernelActor(node, nullptr, graph_.values);
  }

  std::unique_ptr<OpActor> PrepareStage(const Node& node) {
    switch (node.stage->role) {
      case StageDef::Role::kReadsState:
        return MakeStateActor(node, state_stations_[node.outputs[0]] = program_.num_stations_++);
      case StageDef::Role::kUpdatesState:
        return MakeStateActor(node, state_stations_[node.after[0]]);
      case StageDef::Role::kPlain:
        break;
    }
    std::shared_ptr<actor::QueueMailbox> mailbox = MailboxOf(*node.stage);
    if (mailbox) program_.mailboxes_.push_back(mailbox.get());
    return MakeStageActor(node, std::move(mailbox), StationIf(node.stage->max_concurrency == 1));
  }

  // In a subgraph a stage fires any number of times, so the outermost node around it keeps the
  // turn.
  Station StationIf(bool is_serial) {
    program_.has_serial_stage_ |= is_serial;
    return is_serial && !is_subgraph_ ? Station(program_.num_stations_++) : std::nullopt;
  }

  static std::shared_ptr<actor::QueueMailbox> MailboxOf(StageDef& stage) {
    if (stage.max_concurrency == 0) return nullptr;
    std::call_once(stage.mailbox_made, [&] {
      stage.mailbox = std::make_shared<actor::QueueMailbox>(stage.max_concurrency);
    });
    return std::static_pointer_cast<actor::QueueMailbox>(stage.mailbox);
  }

  absl::StatusOr<std::unique_ptr<OpActor>> PrepareSubgraphs(Node& node) {
    Subprograms subprograms;
    bool is_serial = false;
    for (const std::string& name : SubgraphNames(node)) {
      const Graph& subgraph = *node.attributes.Find<Graph>(name);
      GraphIr inner = GraphAccess::Ir(subgraph);
      // The node lets go of the subgraph first, so that each weight is freed when it is packed.
      node.attributes.Set({name, InterfaceOf(subgraph)});
      inner.limits = graph_.limits;
      absl::StatusOr<std::unique_ptr<Program>> prepared =
          Program::Prepare(engine_, std::move(inner), /*is_subgraph=*/true);
      if (!prepared.ok() && !absl::IsInvalidArgument(prepared.status())) return prepared.status();
      // Inference looks into the subgraph again for each plan.
      if (prepared.ok()) node.attributes.Set({name, (*prepared)->graph()});
      if (!prepared.ok()) {
        subprograms.emplace(name, prepared.status());
        continue;
      }
      const Program& subprogram = *program_.subprograms_.emplace_back(*std::move(prepared));
      program_.mailboxes_.insert(program_.mailboxes_.end(), subprogram.mailboxes_.begin(),
                                 subprogram.mailboxes_.end());
      subprograms.emplace(name, &subprogram);
      is_serial |= subprogram.has_serial_stage_;
    }
    const Station station = StationIf(is_serial);
    if (node.Is(OpId::kMap)) return MakeMapActor(node, station, subprograms.at(attr::kBody));
    if (node.Is(OpId::kBatch)) {
      TROUPE_ASSIGN_OR_RETURN(const Program* const body, subprograms.at(attr::kBody));
      return MakeBatchActor(node, station, *body);
    }
    return MakeControlFlowActor(node, station, std::move(subprograms));
  }

  static std::vector<std::string> SubgraphNames(const Node& node) {
    std::vector<std::string> names;
    for (const Attribute& attribute : node.attributes) {
      if (std::holds_alternative<Graph>(attribute.value)) names.push_back(attribute.name);
    }
    return names;
  }

  // The ports' types, and nothing behind them.
  static Graph InterfaceOf(const Graph& graph) {
    GraphIr shell;
    const auto add = [&](const Port& port) {
      return shell.AddValue({.cpp_type = port.cpp_type, .type = port.type});
    };
    for (const Port& port : graph.inputs()) shell.inputs.push_back({port.name, add(port)});
    for (const Port& port : graph.outputs()) shell.outputs.push_back({port.name, add(port)});
    return GraphAccess::Wrap(std::move(shell));
  }

  // Dropping each constant as soon as it is packed keeps the peak of memory low.
  void NotePacked(ValueId id) {
    Tensor& constant = graph_.values[id].constant;
    if (--unpacked_uses_[id] > 0) return;
    program_.constants_[id] = Tensor::Wrap(constant.dtype(), constant.shape(), nullptr);
    constant = Tensor();
  }

  absl::Status CopyWhatRunsRead() {
    for (size_t id = 0; id < graph_.values.size(); ++id) {
      ValueInfo& value = graph_.values[id];
      if (!value.is_constant()) continue;
      TROUPE_ASSIGN_OR_RETURN(value.constant, CopyOf(value.constant, value.constant_id));
      program_.constants_[id] = MarkLasting(value.constant);
    }
    for (GraphInput& input : graph_.inputs) {
      if (!input.has_fallback()) continue;
      TROUPE_ASSIGN_OR_RETURN(const Tensor copy, CopyOf(input.fallback, NewConstantId()));
      input.fallback = MarkLasting(copy);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Tensor> CopyOf(const Tensor& source, ConstantId constant_id) {
    program_.weight_bytes_ += static_cast<int64_t>(source.size_bytes());
    if (source.dtype() == DType::kString) return engine_.allocator->Copy(source);
    if (FillsConstantBlock(source)) return source;
    const auto fill = [&](std::byte* memory) {
      std::copy_n(source.data<std::byte>(), source.size_bytes(), memory);
    };
    TROUPE_ASSIGN_OR_RETURN(
        const WeightCache::Weights bytes,
        engine_.weights.FindOrPack(Cat("plain ", constant_id), source.size_bytes(), fill));
    return Tensor::Wrap(source.dtype(), source.shape(), bytes.get(), bytes);
  }

  EngineCore& engine_;
  const Isa isa_;
  Program& program_;
  GraphIr graph_;
  const bool is_subgraph_;
  std::vector<int> unpacked_uses_;
  std::map<ValueId, size_t> state_stations_;
};

Program::Program(EngineCore& engine) : contexts_(*this, *engine.allocator, engine.pool.permits()) {}

absl::StatusOr<std::unique_ptr<Program>> Program::Prepare(EngineCore& engine, GraphIr source,
                                                          bool is_subgraph) {
  TROUPE_ASSIGN_OR_RETURN(const Isa isa, ChooseIsa());
  std::unique_ptr<Program> program(new Program(engine));
  TROUPE_RETURN_IF_ERROR(Preparation(engine, isa, *program, std::move(source), is_subgraph).Run());
  return program;
}

int64_t Program::bytes_held() const {
  int64_t bytes = weight_bytes_ + contexts_.arena_bytes();
  for (const auto& subprogram : subprograms_) bytes += subprogram->bytes_held();
  return bytes;
}

void Program::Trim() const {
  contexts_.Trim();
  for (const auto& subprogram : subprograms_) subprogram->Trim();
}

}  // namespace troupe
