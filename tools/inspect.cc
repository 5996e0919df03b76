#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "executor/interpreter/evaluate.h"
#include "graph/base/status.h"
#include "graph/formats/common/importer.h"
#include "graph/ir/ir.h"
#include "graph/ir/print.h"
#include "graph/passes/passes.h"
#include "tools/commands.h"
#include "tools/output.h"

namespace troupe::tools {
namespace {

void PrintLine(std::string_view line) { std::puts(Printable(line).c_str()); }

void PrintPorts(std::string_view heading, absl::Span<const Port> ports) {
  PrintLine(heading);
  for (size_t i = 0; i < ports.size(); ++i) {
    PrintLine(Cat(absl::StrFormat("%6d  ", i), ports[i].name, "  ", ports[i].type,
                  ports[i].optional ? "  (optional)" : ""));
  }
}

// If the model loaded, its ports are taken from the graph, whose output types are inferred.
// Otherwise they are those that the file states.
void PrintContents(const ModelSummary& summary, const absl::StatusOr<Graph>& graph) {
  PrintLine(Cat("format: ", summary.format));
  if (!summary.signatures.empty())
    PrintLine(Cat("signatures: ", absl::StrJoin(summary.signatures, ", ")));
  PrintPorts("inputs:", graph.ok() ? graph->inputs() : summary.inputs);
  PrintPorts("outputs:", graph.ok() ? graph->outputs() : summary.outputs);
  PrintLine("operators:");
  for (const auto& [name, count] : summary.operators) {
    PrintLine(absl::StrFormat("%6d  %s", count, name));
  }
  if (!summary.unsupported.empty()) PrintLine("unsupported:");
  for (const std::string& name : summary.unsupported) PrintLine(Cat("        ", name));
}

// Escapes text for a quoted Graphviz label, in which HTML entities are expanded too.
std::string DotEscaped(std::string_view text) {
  return absl::StrReplaceAll(Printable(text), {{"\\", "\\\\"}, {"\"", "\\\""}, {"&", "&amp;"}});
}

// A constant is shown as a line in the label of the node that reads it. A node's subgraphs are not
// shown.
std::string ToDot(const GraphIr& graph) {
  std::string dot = "digraph model {\n  node [shape=box];\n";
  std::vector<std::string> sources(graph.values.size());
  const auto add_vertex = [&](const std::string& id, std::string label,
                              absl::Span<const ValueId> operands, std::string_view style) {
    for (const ValueId operand : operands) {
      if (operand == kNoValue) continue;
      const std::string type = DotEscaped(ToString(graph.values[operand].type));
      if (sources[operand].empty()) {
        label += Cat("\\n", type);
      } else {
        dot += Cat("  ", sources[operand], " -> ", id, " [label=\"", type, "\"];\n");
      }
    }
    dot += Cat("  ", id, " [label=\"", label, "\"", style, "];\n");
  };

  constexpr std::string_view kPortStyle = ", shape=ellipse";
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    sources[graph.inputs[i].value] = Cat("input", i);
    add_vertex(Cat("input", i), DotEscaped(graph.inputs[i].name), {}, kPortStyle);
  }
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    for (const ValueId output : node.outputs) sources[output] = Cat("node", i);
    add_vertex(Cat("node", i), Cat(DotEscaped(node.op_name()), "\\n", DotEscaped(node.name)),
               node.inputs, "");
  }
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    add_vertex(Cat("output", i), DotEscaped(graph.outputs[i].name), {graph.outputs[i].value},
               kPortStyle);
  }
  return dot + "}\n";
}

absl::Status ListPasses(GraphIr graph) {
  const auto print = [&](std::string_view name) {
    PrintLine(Cat(absl::StrFormat("%6d  ", graph.nodes.size()), name));
  };
  PrintLine(" nodes  after");
  print(kBeforeAllPasses);
  const std::vector<std::string_view> names = PassNames();
  for (size_t index = 0; index < names.size(); ++index) {
    TROUPE_RETURN_IF_ERROR(
        Annotate(RunPass(index, graph, EvaluateConstants).status(), names[index]));
    print(names[index]);
  }
  return absl::OkStatus();
}

absl::Status ShowGraph(GraphIr graph, const Arguments& arguments) {
  if (!arguments.after_pass.empty() && arguments.after_pass != kBeforeAllPasses)
    TROUPE_RETURN_IF_ERROR(RunPassesThrough(arguments.after_pass, graph, EvaluateConstants));
  if (arguments.dot) {
    std::fputs(ToDot(graph).c_str(), stdout);
  } else {
    for (const std::string& line : PrintGraph(graph)) PrintLine(line);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status InspectCommand(const Arguments& arguments) {
  ModelSummary summary;
  const absl::StatusOr<Graph> graph = Import(arguments.model, arguments.load, summary);
  if (arguments.list_passes || arguments.dot || !arguments.after_pass.empty()) {
    TROUPE_RETURN_IF_ERROR(graph.status());
    const GraphIr& ir = GraphAccess::Ir(*graph);
    return arguments.list_passes ? ListPasses(ir) : ShowGraph(ir, arguments);
  }
  if (!summary.format.empty()) PrintContents(summary, graph);
  return graph.status();
}

}  // namespace troupe::tools
