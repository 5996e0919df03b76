// Random numbers without state.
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

constexpr OpDef kRandomOps[] = {
    {.id = OpId::kRandom,
     .summary =
         "shape: float32 numbers, uniform in [0, 1) or standard normal. Each depends only on "
         "`seed` and its position, so every run gets the same ones.",
     .attributes = {ChoiceAttribute(attr::kDistribution, "uniform|normal"),
                    IntAttribute(attr::kSeed)},
     .infer = InferRandom,
     .shape_operands = Operands(0)},
};

}  // namespace

absl::Span<const OpDef> RandomOps() { return kRandomOps; }

}  // namespace troupe::ops
