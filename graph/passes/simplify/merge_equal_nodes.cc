// Common subexpression elimination.
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "graph/base/text.h"
#include "graph/ir/op_def.h"
#include "graph/passes/passes.h"
#include "graph/passes/simplify/fold_constants.h"

namespace troupe {
namespace {

// Gives equal constants one id. Exporters write a new one for each use of a small number, and
// importers for each use of a list, such as the indices of a rotary head.
class ConstantRepresentatives {
 public:
  explicit ConstantRepresentatives(const Editor& editor) : editor_(editor) {}

  ValueId Of(ValueId id) {
    constexpr size_t kMostComparedBytes = 2048;
    const Tensor* tensor = editor_.constant(id);
    if (tensor == nullptr || tensor->dtype() == DType::kString ||
        editor_.value(id).type.quantization) {
      return id;
    }
    const std::string contents =
        tensor->size_bytes() <= kMostComparedBytes
            ? std::string(tensor->data<char>(), tensor->data<char>() + tensor->size_bytes())
            : Cat(editor_.value(id).constant_id);
    return firsts_.try_emplace(Cat(tensor->type(), contents), id).first->second;
  }

 private:
  const Editor& editor_;
  absl::flat_hash_map<std::string, ValueId> firsts_;
};

}  // namespace

absl::Status MergeEqualNodes(Editor& editor) {
  ConstantRepresentatives representatives(editor);
  absl::flat_hash_map<std::pair<std::vector<ValueId>, std::string>, NodeId> firsts;
  for (NodeId id = 0; id < editor.num_nodes(); ++id) {
    const Node& node = editor.node(id);
    if (!editor.is_live(id) || node.stage || node.custom || node.HasSubgraphs() ||
        node.op->random || !node.after.empty()) {
      continue;
    }
    std::vector<ValueId> operands;
    operands.reserve(node.inputs.size());
    for (const ValueId operand : node.inputs) operands.push_back(representatives.Of(operand));
    const NodeId first =
        firsts.try_emplace({std::move(operands), RecipeOf(node)}, id).first->second;
    for (size_t i = 0; i < node.outputs.size(); ++i)
      editor.Replace(node.outputs[i], editor.node(first).outputs[i]);
  }
  return absl::OkStatus();
}

}  // namespace troupe
