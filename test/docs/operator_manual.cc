// Writes docs/operators.md from the operators' definitions, to standard output.
#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "graph/ir/op_def.h"

namespace troupe {
namespace {

constexpr char kPreface[] = R"(# Operators

What `GraphBuilder::Op(name, operands, attributes)` takes. This page is generated from the definitions:
`build/bin/operator_manual > docs/operators.md`.

Operands in brackets are optional; `Value()` leaves one out. Images are channels-last. Axes may be
negative, elementwise operators broadcast as in NumPy, and indices are int32 or int64. Attributes are
shown with their defaults; of several choices the first is the default. [TFLite](formats.md) and
[ONNX](onnx.md) operators are lowered to these.

| Operator | Operands and result | Attributes |
|---|---|---|
)";

std::string Describe(const AttributeDef& attribute) {
  if (attribute.required) return Cat("`", attribute.name, "` (required)");
  if (!attribute.choices.empty()) return Cat("`", attribute.name, "`: ", attribute.choices);
  if (attribute.kind > AttributeKind::kFloat) return Cat("`", attribute.name, "`");
  if (attribute.kind == AttributeKind::kFloat)
    return Cat("`", attribute.name, "`: ", attribute.number);
  return Cat("`", attribute.name, "`: ", static_cast<int64_t>(attribute.number));
}

std::string Row(const OpDef& op) {
  std::string attributes;
  for (const AttributeDef& attribute : op.attributes) {
    if (!attribute.name.empty())
      attributes += Cat(attributes.empty() ? "" : ", ", Describe(attribute));
  }
  const auto cell = [](const std::string& text) {
    return absl::StrReplaceAll(text, {{"|", "\\|"}, {"<", "&lt;"}});
  };
  return Cat("| ", op.name, " | ", cell(Cat(op.summary)), " | ", cell(attributes), " |\n");
}

}  // namespace
}  // namespace troupe

int main() {
  std::vector<std::string> rows;
  for (const troupe::OpDef* op : troupe::AllOps()) {
    if (!op->fused) rows.push_back(troupe::Row(*op));
  }
  std::sort(rows.begin(), rows.end());
  std::fputs(troupe::kPreface, stdout);
  for (const std::string& row : rows) std::fputs(row.c_str(), stdout);
}
