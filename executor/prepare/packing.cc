#include "executor/prepare/packing.h"

#include <algorithm>
#include <bit>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "executor/actors/actors.h"
#include "executor/memory/constant_tensor.h"
#include "graph/base/constant_memory.h"
#include "graph/base/guarded.h"
#include "graph/base/status.h"
#include "graph/ir/use_counts.h"
#include "kernels/selection.h"

namespace troupe {
namespace {

// A step packs about this much, which takes a few milliseconds, or this many nodes.
constexpr size_t kBytesPerStep = 8 << 20;
constexpr size_t kNodesPerStep = 1024;
constexpr double kPackingNsPerByte = 0.7;

class CachedPacking final : public PackContext {
 public:
  CachedPacking(NodeView node, Isa isa, Precision precision, WeightCache& cache,
                int64_t& bytes_used)
      : PackContext(std::move(node), isa, precision), cache_(cache), bytes_used_(bytes_used) {}

  absl::StatusOr<Weights> Pack(uint32_t operands, std::string_view layout, size_t bytes,
                               absl::FunctionRef<void(std::byte*)> fill) override {
    std::string key = Cat(isa().name(), " ", layout, " ", bytes);
    for (int i = 0; i < static_cast<int>(std::bit_width(operands)); ++i) {
      if (HasOperand(operands, i)) key += has_input(i) ? Cat(" ", input_info(i).constant_id) : " -";
    }
    bytes_used_ += static_cast<int64_t>(bytes);
    return cache_.FindOrPack(key, bytes, fill);
  }

 private:
  WeightCache& cache_;
  int64_t& bytes_used_;
};

class Packer {
 public:
  Packer(const Workshop& workshop, Isa isa, GraphIr& graph, Program& program)
      : workshop_(workshop),
        isa_(isa),
        graph_(graph),
        program_(program),
        unpacked_uses_(CountUses(graph)) {}

  absl::Status Run() {
    size_t next = 0;
    return workshop_.background.Do([&](actor::Worker& worker) -> absl::StatusOr<bool> {
      TROUPE_RETURN_IF_ERROR(PackSome(next, worker));
      if (next < graph_.nodes.size()) return true;
      TROUPE_RETURN_IF_ERROR(CopyWhatRunsRead());
      return false;
    });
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
                                workshop_.precision, workshop_.weights, packed.bytes);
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
      program_.weight_bytes += packed.bytes;
      program_.actor_graph.actors[packed.node] =
          MakeKernelActor(node, *std::move(packed.kernel), graph_.values);
    }
    return absl::OkStatus();
  }

  void NotePacked(ValueId id) {
    Tensor& constant = graph_.values[id].constant;
    if (--unpacked_uses_[id] > 0) return;
    program_.actor_graph.constants[id] = Tensor::Wrap(constant.dtype(), constant.shape(), nullptr);
    constant = Tensor();
  }

  absl::Status CopyWhatRunsRead() {
    for (size_t id = 0; id < graph_.values.size(); ++id) {
      ValueInfo& value = graph_.values[id];
      if (!value.is_constant()) continue;
      TROUPE_ASSIGN_OR_RETURN(value.constant, CopyOf(value.constant, value.constant_id));
      program_.actor_graph.constants[id] = MarkConstant(value.constant);
    }
    for (GraphInput& input : graph_.inputs) {
      if (!input.has_fallback()) continue;
      TROUPE_ASSIGN_OR_RETURN(const Tensor copy, CopyOf(input.fallback, NewConstantId()));
      input.fallback = MarkConstant(copy);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Tensor> CopyOf(const Tensor& source, ConstantId constant_id) {
    program_.weight_bytes += static_cast<int64_t>(source.size_bytes());
    if (source.dtype() == DType::kString) return workshop_.resources.allocator->Copy(source);
    if (FillsConstantBlock(source)) return source;
    const auto fill = [&](std::byte* memory) {
      std::copy_n(source.data<std::byte>(), source.size_bytes(), memory);
    };
    TROUPE_ASSIGN_OR_RETURN(
        const WeightCache::Weights bytes,
        workshop_.weights.FindOrPack(Cat("plain ", constant_id), source.size_bytes(), fill));
    return Tensor::Wrap(source.dtype(), source.shape(), bytes.get(), bytes);
  }

  const Workshop& workshop_;
  const Isa isa_;
  GraphIr& graph_;
  Program& program_;
  std::vector<int> unpacked_uses_;  // By value.
};

}  // namespace

absl::Status PackWeights(const Workshop& workshop, GraphIr& graph, Program& program) {
  TROUPE_ASSIGN_OR_RETURN(const Isa isa, ChooseIsa());
  return Packer(workshop, isa, graph, program).Run();
}

}  // namespace troupe
