#include "tools/profile.h"

#include <algorithm>
#include <map>
#include <vector>

#include "absl/strings/str_format.h"
#include "graph/base/status.h"
#include "kernels/simd/peak_flops.h"
#include "tools/output.h"

namespace troupe::tools {
namespace {

struct Work {
  void Add(const Trace::NodeTotal& node) {
    ++nodes;
    microseconds += absl::ToDoubleMicroseconds(node.running);
    operations += node.operations;
  }

  std::string label;
  int nodes = 0;
  double microseconds = 0;
  double operations = 0;
};

double RatioOrZero(double part, double whole) { return whole > 0 ? part / whole : 0; }

std::string ProfileTable(const std::string& heading, const std::vector<Work>& rows, const Work& all,
                         int64_t runs, double limit) {
  std::string table =
      absl::StrFormat("%10s %6s %8s %6s  %s\n", "us/run", "share", "GOP/s", "limit", heading);
  for (const Work& row : rows) {
    const double rate = RatioOrZero(row.operations, row.microseconds) / 1000;
    table +=
        absl::StrFormat("%10.2f %5.1f%% %8.1f %5.0f%%  %s\n", RatioOrZero(row.microseconds, runs),
                        100 * RatioOrZero(row.microseconds, all.microseconds), rate,
                        100 * RatioOrZero(rate, limit), Printable(row.label));
  }
  return table;
}

}  // namespace

std::string FormatProfile(const Trace& trace, int64_t runs) {
  Work all;
  std::vector<Work> nodes;
  std::map<std::string, Work> by_operator;
  for (const Trace::NodeTotal& node : trace.Totals()) {
    nodes.push_back(
        {absl::StrFormat("%-14s %-22s %s  %s", node.op, node.kernel, node.shapes, node.name)});
    for (Work* work : {&nodes.back(), &by_operator[node.op], &all}) work->Add(node);
  }

  std::vector<Work> operators;
  for (auto& [name, work] : by_operator) {
    work.label = Cat(name, " (", work.nodes, ")");
    operators.push_back(work);
  }
  std::ranges::stable_sort(operators, std::ranges::greater(), &Work::microseconds);
  all.label = Cat("all (", all.nodes, ")");
  operators.push_back(all);
  const absl::StatusOr<Isa> isa = ChooseIsa();
  const double limit = isa.ok() ? simd::MeasureArithmeticLimit(*isa) : 0;
  return Cat(ProfileTable("node", nodes, all, runs, limit), "\n",
             ProfileTable("operator (nodes)", operators, all, runs, limit),
             absl::StrFormat("\nthe limit is one core's in float32, %.0f GOP/s\n", limit));
}

}  // namespace troupe::tools
