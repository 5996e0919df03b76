// Gives temporary names to unknown sizes. Without a name, a size cannot be proved equal to any
// other, not even to a copy of itself.
#include <utility>

#include "graph/base/status.h"
#include "graph/passes/passes.h"

namespace troupe {
namespace {

// Marks the names that were made up.
constexpr char kInventedName[] = "?#";

template <class Rename>
void RenameOutputSizes(Editor& editor, NodeId id, const Rename& rename) {
  for (const ValueId output : editor.node(id).outputs) {
    if (!editor.value(output).type.dims) continue;
    Dims dims = *editor.value(output).type.dims;
    for (Dim& dim : dims) rename(dim);
    editor.SetDims(output, std::move(dims));
  }
}

}  // namespace

absl::Status NameUnknownSizes(Editor& editor) {
  for (NodeId id = 0; id < editor.num_nodes(); ++id) {
    if (!editor.is_live(id)) continue;
    TROUPE_RETURN_IF_ERROR(editor.Reinfer(id));
    RenameOutputSizes(editor, id, [](Dim& dim) {
      if (dim == Dim()) dim = Cat(kInventedName, NewConstantId());
    });
  }
  return absl::OkStatus();
}

absl::Status ForgetInventedNames(Editor& editor) {
  for (NodeId id = 0; id < editor.num_nodes(); ++id) {
    RenameOutputSizes(editor, id, [](Dim& dim) {
      if (dim.name().starts_with(kInventedName)) dim = Dim();
    });
  }
  return absl::OkStatus();
}

}  // namespace troupe
