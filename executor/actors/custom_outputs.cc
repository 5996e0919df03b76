#include "executor/actors/custom_outputs.h"

#include <algorithm>

#include "graph/base/status.h"

namespace troupe {
namespace {

bool FitsPlan(const Tensor& tensor, const Cell& cell) {
  if (cell.blank.dtype() == DType::kUnknown) return tensor.dtype() == cell.type.dtype;
  return tensor.dtype() == cell.blank.dtype() && tensor.shape() == cell.blank.shape();
}

}  // namespace

bool OutputsAreInPlace(const Firing& firing) {
  const OpContext& context = firing.context;
  const Cell* cell = &context.plan().cells[firing.step.first_cell];
  for (const OpData& output : context.outputs(firing.step)) {
    const Tensor& tensor = output.tensor();
    const auto is_same = [&](const OpData* input) {
      return !input->empty() && tensor.size() > 0 && input->tensor().data() == tensor.data();
    };
    const bool moved =
        cell->storage == Cell::Storage::kArena
            ? tensor.data() != context.in_arena(cell->offset) || tensor.size() != cell->blank.size()
            : std::ranges::any_of(context.inputs(firing.step), is_same) || !FitsPlan(tensor, *cell);
    if (moved) return false;
    ++cell;
  }
  return true;
}

absl::Status RestoreOutputs(const Firing& firing) {
  const Cell* cell = &firing.context.plan().cells[firing.step.first_cell];
  for (OpData& output : firing.context.outputs(firing.step)) {
    output = cell->blank;
    if (cell->storage == Cell::Storage::kArena)
      TensorAccess::Point(output.tensor(), firing.context.in_arena(cell->offset));
    ++cell;
  }
  return Invalid("it replaced an output; write into the one that it is given");
}

}  // namespace troupe
