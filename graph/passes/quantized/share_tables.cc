// A language model's table of embeddings is often its output matrix too. If it is in blocks, this
// makes the look-up read the product's operands, so that both kernels share one packed copy.
#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "graph/base/dtype.h"
#include "graph/ir/op_def.h"
#include "graph/ops/layers/blocks.h"
#include "graph/passes/passes.h"

namespace troupe {
namespace {

// A DequantizeBlocks whose operands are the same rows of constant matrices.
struct TableLookup {
  static std::optional<TableLookup> Of(const Editor& editor, const Node& dequantize) {
    if (dequantize.input(kBlockRows) != kNoValue) return std::nullopt;
    TableLookup lookup;
    for (int i = 0; i < kBlockOperands; ++i) {
      ValueId operand = dequantize.input(i);
      if (operand == kNoValue) continue;
      const Node* const cast = editor.ProducedBy(operand, OpId::kCast);
      if (cast != nullptr && editor.value(cast->inputs[0]).type.dtype == DType::kFloat16 &&
          editor.value(operand).type.dtype == DType::kFloat32) {
        operand = cast->inputs[0];
      }
      const Node* const gather = editor.ProducedBy(operand, OpId::kGather);
      if (gather == nullptr || attr::kAxis.Of(*gather) != 0) return std::nullopt;
      if (i == kBlockIntegers) lookup.rows = gather->inputs[1];
      lookup.tables[i] = editor.constant(gather->inputs[0]);
      if (lookup.tables[i] == nullptr || gather->inputs[1] != lookup.rows) return std::nullopt;
    }
    return lookup;
  }

  const Tensor* tables[kBlockOperands] = {};
  ValueId rows = kNoValue;
};

// Either may be null. A product's scales have been widened to float32.
bool HaveSameNumbers(const Tensor* table, const Tensor* weights) {
  if (table == nullptr || weights == nullptr) return table == weights;
  if (table->shape() != weights->shape()) return false;
  if (table->dtype() == DType::kFloat16 && weights->dtype() == DType::kFloat32) {
    return std::ranges::equal(table->values<Float16>(), weights->values<float>(),
                              [](Float16 half, float wide) { return ToFloat(half) == wide; });
  }
  return table->dtype() == weights->dtype() &&
         std::memcmp(table->data(), weights->data(), table->size_bytes()) == 0;
}

// The operands with which a DequantizeBlocks does the look-up in the product's weights, if any.
std::optional<std::vector<ValueId>> OperandsIn(const Editor& editor, const Node& product,
                                               const TableLookup& lookup) {
  std::vector<ValueId> operands;
  for (int i = 0; i < kBlockOperands; ++i) {
    operands.push_back(product.input(InBlockMatMul(i)));
    if (!HaveSameNumbers(lookup.tables[i], editor.constant(operands.back()))) return std::nullopt;
  }
  operands.push_back(lookup.rows);
  return operands;
}

}  // namespace

absl::Status ShareTables(Editor& editor) {
  // An output matrix is the largest of a model, so the others need not be compared.
  NodeId product = kNoNode;
  int64_t largest = 0;
  for (NodeId id = 0; id < editor.num_nodes(); ++id) {
    if (!editor.is_live(id) || !editor.node(id).Is(OpId::kBlockMatMul)) continue;
    const int64_t size = editor.constant(editor.node(id).inputs[kLayerWeights])->size();
    if (size < largest) continue;
    largest = size;
    product = id;
  }
  for (NodeId id = 0; product != kNoNode && id < editor.num_nodes(); ++id) {
    if (!editor.is_live(id) || !editor.node(id).Is(OpId::kDequantizeBlocks)) continue;
    const std::optional<TableLookup> lookup = TableLookup::Of(editor, editor.node(id));
    auto operands = lookup ? OperandsIn(editor, editor.node(product), *lookup) : std::nullopt;
    if (operands) editor.Rewire(id, *std::move(operands), editor.node(id).attributes);
  }
  return absl::OkStatus();
}

}  // namespace troupe
