// Looking at a graph between passes.
#include <set>
#include <string>

#include "absl/strings/str_join.h"
#include "executor/interpreter/evaluate.h"
#include "graph/ir/print.h"
#include "graph/passes/passes.h"
#include "test/support/ops.h"

namespace troupe::test {
namespace {

TEST_CASE("No two passes have one name") {
  const std::vector<std::string_view> names = PassNames();
  CHECK(std::set(names.begin(), names.end()).size() == names.size());
}

TEST_CASE("The passes stop after the one that is named") {
  GraphBuilder b;
  const Value x = b.Op("Identity", {b.Input("x", DType::kFloat32, {"n", 2})});
  b.Output("y", b.Relu(b.MatMul(x, b.Op("Neg", {b.Constant(Make({2, 1}, {1, 2}))}))));
  GraphIr graph = GraphAccess::Ir(Must(b.Finish()));
  const auto after = [&](std::string_view pass) {
    GraphIr copy = graph;
    CHECK_OK(RunPassesThrough(pass, copy, EvaluateConstants));
    return OpNames(copy);
  };
  CHECK(after("widen-halves") == "Identity Neg MatMul Relu");
  CHECK(after("fold-constants") == "Identity MatMul Relu");
  CHECK(after("fuse-attention") == "MatMul Relu");
  CHECK(after("fuse-layers") == "FusedMatMul");
  CHECK_ERROR(RunPassesThrough("polish", graph, EvaluateConstants), "'polish'");
}

TEST_CASE("A graph prints with its subgraphs, small constants and attributes that are set") {
  GraphBuilder b;
  b.NameNodes("sum");
  b.Output("y", b.Map(b.Input("x", DType::kFloat32, {"n", 2}), [&](Value row) {
    return b.Op("CumSum", {row, b.Ints({0})}, {{"reverse", true}});
  }));
  CHECK(absl::StrJoin(PrintGraph(GraphAccess::Ir(Must(b.Finish()))), "\n") ==
        "input %0 float32[n,2]  'x'\n"
        "%1 float32[n,2] = Map(%0)  'sum'\n"
        "  body:\n"
        "    input %0 float32[2]  'parameter 1'\n"
        "    %2 float32[2] = CumSum(%0, int64[1]=[0]) reverse=1  'sum'\n"
        "    %3 float32[2] = Identity(%2)  'sum'\n"
        "    output %3  'result 0'\n"
        "output %1  'y'");
}

}  // namespace
}  // namespace troupe::test
