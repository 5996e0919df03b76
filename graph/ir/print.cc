#include "graph/ir/print.h"

#include <type_traits>
#include <utility>
#include <variant>

#include "graph/base/dtype.h"
#include "graph/base/text.h"
#include "graph/ir/infer.h"

namespace troupe {
namespace {

constexpr size_t kMostPrintedElements = 8;

template <class List, class Print>
std::string CommaSeparated(const List& list, Print print) {
  std::string text;
  for (size_t i = 0; i < list.size(); ++i) text += Cat(i > 0 ? ", " : "", print(list[i]));
  return text;
}

std::string AttributeText(const Attribute::Value& value) {
  const auto print = []<class T>(const T& held) -> std::string {
    if constexpr (std::is_same_v<T, Graph>) {
      return "graph";
    } else if constexpr (std::is_same_v<T, Tensor>) {
      return Cat(held.type());
    } else if constexpr (std::is_class_v<T> && !std::is_same_v<T, std::string>) {
      if (held.size() > kMostPrintedElements) return Cat("[", held.size(), " values]");
      return Cat("[", CommaSeparated(held, [](const auto& element) { return Cat(element); }), "]");
    } else {
      return Cat(held);
    }
  };
  return std::visit(print, value);
}

std::string TypeText(const ValueInfo& value) {
  return value.is_tensor() ? Cat(value.type) : Cat(*value.cpp_type);
}

std::string OperandText(const GraphIr& graph, ValueId id) {
  if (id == kNoValue) return "_";
  const ValueInfo& value = graph.values[id];
  if (!value.is_constant()) return Cat("%", id);
  const bool shows_elements = IsInteger(value.type.dtype) &&
                              std::cmp_less_equal(value.constant.size(), kMostPrintedElements);
  return shows_elements ? Cat(value.type, "=", ToInt64s(value.constant)) : TypeText(value);
}

std::string NodeText(const GraphIr& graph, const Node& node) {
  const auto operand = [&](ValueId id) { return OperandText(graph, id); };
  const auto result = [&](ValueId id) { return Cat("%", id, " ", TypeText(graph.values[id])); };
  std::string text = Cat(CommaSeparated(node.outputs, result), " = ", node.op_name(), "(",
                         CommaSeparated(node.inputs, operand), ")");
  if (!node.after.empty()) text += Cat(" after ", CommaSeparated(node.after, operand));
  const Attributes defaults = node.stage || node.custom ? Attributes() : WithDefaults(node.op_id());
  for (const Attribute& attribute : node.attributes) {
    if (std::holds_alternative<Graph>(attribute.value)) continue;
    const std::string value = AttributeText(attribute.value);
    const Attribute::Value* fallback = defaults.Find(attribute.name);
    if (fallback == nullptr || AttributeText(*fallback) != value)
      text += Cat(" ", attribute.name, "=", value);
  }
  return Cat(text, "  '", node.name, "'");
}

}  // namespace

std::vector<std::string> PrintGraph(const GraphIr& graph) {
  std::vector<std::string> lines;
  for (const GraphInput& input : graph.inputs) {
    lines.push_back(Cat("input %", input.value, " ", TypeText(graph.values[input.value]), "  '",
                        input.name, "'"));
  }
  for (const Node& node : graph.nodes) {
    lines.push_back(NodeText(graph, node));
    for (const Attribute& attribute : node.attributes) {
      const auto* subgraph = std::get_if<Graph>(&attribute.value);
      if (subgraph == nullptr) continue;
      lines.push_back(Cat("  ", attribute.name, ":"));
      for (const std::string& line : PrintGraph(GraphAccess::Ir(*subgraph)))
        lines.push_back(Cat("    ", line));
    }
  }
  for (const GraphOutput& output : graph.outputs)
    lines.push_back(Cat("output ", OperandText(graph, output.value), "  '", output.name, "'"));
  return lines;
}

}  // namespace troupe
