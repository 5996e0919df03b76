// Replaces any chain of elementwise nodes that leads from one 8-bit tensor to another by a lookup
// in a table of 256 entries. The table is filled by running the nodes on every possible input, so
// the results are exact.
#include <algorithm>
#include <cstdint>
#include <memory>
#include <numeric>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "graph/ir/op_def.h"
#include "graph/ops/layers/quantization.h"
#include "graph/passes/passes.h"

namespace troupe {
namespace {

// A value that is a function of the 8-bit tensor `root` alone, with the result for each of the 256
// inputs.
struct Tabulated {
  ValueId root;
  Tensor table;
};

Tensor All8BitValues(DType dtype) {
  const auto bytes = std::make_shared<std::vector<uint8_t>>(256);
  std::iota(bytes->begin(), bytes->end(), 0);
  return Tensor::Wrap(dtype, {256}, bytes->data(), bytes);
}

std::string_view ContentsOf(const Tensor& table) {
  return {table.data<char>(), table.size_bytes()};
}

class Tabulator {
 public:
  Tabulator(Editor& editor, Evaluator evaluate) : editor_(editor), evaluate_(evaluate) {}

  absl::Status Visit(NodeId id) {
    std::optional<Tabulated> result = MapsElements(id) ? Tabulate(id) : std::nullopt;
    if (!result) return absl::OkStatus();
    const Node node = editor_.node(id);
    ValueId output = node.outputs[0];
    if (Is8Bit(result->table.dtype()) && !node.Is(OpId::kRelabel)) {
      TROUPE_ASSIGN_OR_RETURN(output, Emit(node, *result));
      editor_.Replace(node.outputs[0], output);
    }
    known_.emplace(output, *std::move(result));
    return absl::OkStatus();
  }

 private:
  bool MapsElements(NodeId id) const {
    const Node& node = editor_.node(id);
    if (node.op == nullptr) return false;
    if (node.op->elementwise) return true;
    if (node.Is(OpId::kRelabel)) return attr::kScales.Of(node).size() <= 1;
    return (node.Is(OpId::kQuantize) || node.Is(OpId::kDequantize)) &&
           attr::kScales.Of(node).size() == 1;
  }

  std::optional<Tabulated> Find(ValueId value) const {
    if (const auto found = known_.find(value); found != known_.end()) return found->second;
    const DType dtype = editor_.value(value).type.dtype;
    if (!Is8Bit(dtype) || editor_.constant(value) != nullptr) return std::nullopt;
    return Tabulated{value, All8BitValues(dtype)};
  }

  std::optional<Tabulated> Tabulate(NodeId id) const {
    const Node& node = editor_.node(id);
    std::vector<Tensor> tables;
    ValueId root = kNoValue;
    int scalar_rank = 0;
    for (const ValueId input : node.inputs) {
      if (input == kNoValue) return std::nullopt;
      if (const Tensor* scalar = editor_.constant(input); scalar && scalar->size() == 1) {
        scalar_rank = std::max(scalar_rank, scalar->rank());
        tables.push_back(*scalar->Reshaped({}));
        continue;
      }
      const std::optional<Tabulated> operand = Find(input);
      if (!operand || (root != kNoValue && root != operand->root)) return std::nullopt;
      root = operand->root;
      tables.push_back(operand->table);
    }
    if (root == kNoValue) return std::nullopt;
    const std::optional<Dims>& dims = editor_.value(root).type.dims;
    if (scalar_rank > (dims ? std::ssize(*dims) : 0)) return std::nullopt;
    std::optional<Tensor> table = Evaluate(node, tables);
    if (!table) return std::nullopt;
    return Tabulated{root, *std::move(table)};
  }

  // Nothing if any entry fails, as a division by zero would.
  std::optional<Tensor> Evaluate(const Node& node, const std::vector<Tensor>& tables) const {
    std::vector<ValueInfo> operands(tables.size());
    std::vector<const ValueInfo*> inputs(tables.size());
    for (size_t i = 0; i < tables.size(); ++i) {
      inputs[i] = &(operands[i] = ValueInfo::OfConstant(tables[i]));
    }
    const auto outputs =
        evaluate_({node, inputs, {&editor_.value(node.outputs[0])}}, editor_.limits());
    if (!outputs.ok()) return std::nullopt;
    // A view's result points into its operand without owning it, so return the operand itself.
    return node.op->view ? tables[0] : outputs->front();
  }

  absl::StatusOr<ValueId> Emit(const Node& node, const Tabulated& result) {
    const TensorType wanted = editor_.value(node.outputs[0]).type;
    const TensorType& root = editor_.value(result.root).type;
    Attributes attributes;
    if (wanted.quantization) StoreQuantization(*wanted.quantization, attributes);
    if (root.dtype == wanted.dtype &&
        ContentsOf(result.table) == ContentsOf(All8BitValues(root.dtype))) {
      if (root.quantization == wanted.quantization) return result.root;
      return editor_.AddNode(node.name, OpId::kRelabel, {result.root}, std::move(attributes));
    }
    attributes.Set({attr::kTo, wanted.dtype});
    const ValueId table = editor_.AddConstant(result.table, ContentsOf(result.table), {});
    return editor_.AddNode(node.name, OpId::kLookup, {result.root, table}, std::move(attributes));
  }

  Editor& editor_;
  Evaluator evaluate_;
  absl::flat_hash_map<ValueId, Tabulated> known_;
};

}  // namespace

absl::Status TabulateInt8Maps(Editor& editor, Evaluator evaluate) {
  Tabulator tabulator(editor, evaluate);
  for (NodeId id = 0, count = editor.num_nodes(); id < count; ++id) {
    if (editor.is_live(id)) TROUPE_RETURN_IF_ERROR(tabulator.Visit(id));
  }
  return absl::OkStatus();
}

}  // namespace troupe
