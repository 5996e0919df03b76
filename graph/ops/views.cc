// Operators that give their operand's elements another shape, and so cost nothing.
#include "graph/ops/families.h"

namespace troupe::ops {
namespace {

absl::Status InferIdentity(Inference& node) {
  node.AddOutput(node.input(0), node.elements(0));
  return absl::OkStatus();
}

constexpr OpDef kViewOps[] = {
    {.name = "Identity", .summary = "x: The operand itself.", .infer = InferIdentity, .view = true},
};

}  // namespace

absl::Span<const OpDef> ViewOps() { return kViewOps; }

}  // namespace troupe::ops
