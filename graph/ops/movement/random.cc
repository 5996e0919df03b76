// Random numbers: repeatable ones from a node's own seed, and fresh ones.
#include <optional>
#include <utility>

#include "graph/ops/movement/movement.h"
#include "graph/ops/registry.h"

namespace troupe::ops {
namespace {

absl::Status InferRandom(Inference& node) {
  TROUPE_ASSIGN_OR_RETURN(const std::optional<Elements> shape, IndexList(node, 0, "the shape"));
  TensorType type(DType::kFloat32);
  if (shape) {
    type.dims.emplace();
    for (const Element& size : *shape) {
      if (size.number.value_or(0) < 0) return Invalid("the size ", *size.number, " is negative");
      type.dims->push_back(size.AsDim());
    }
  }
  node.AddOutput(std::move(type));
  return absl::OkStatus();
}

constexpr AttributeDef kDistribution = ChoiceAttribute(attr::kDistribution, "uniform|normal");

constexpr OpDef kRandomOps[] = {
    {.id = OpId::kRandom,
     .summary = "shape: float32 numbers, uniform in [0, 1) or standard normal. Each depends only "
                "on `seed` and its position, so every run gets the same ones. If no `seed` is "
                "given, the builder adds a Noise node instead.",
     .attributes = {kDistribution, IntAttribute(attr::kSeed)},
     .infer = InferRandom,
     .shape_operands = Operands(0)},
    {.id = OpId::kNoise,
     .summary = "shape: Numbers as Random gives them, but fresh for each node, run, loop iteration "
                "and Map item. A run with a seed of its own repeats them.",
     .attributes = {kDistribution},
     .infer = InferRandom,
     .shape_operands = Operands(0),
     .random = true},
};

}  // namespace

absl::Span<const OpDef> RandomOps() { return kRandomOps; }

}  // namespace troupe::ops
