// The tables of operator definitions, and reading a node's attributes.
#include <set>

#include "graph/base/guarded.h"
#include "graph/ir/attribute_keys.h"
#include "graph/ir/op_def.h"
#include "test/support/ops.h"

namespace troupe::test {
namespace {

TEST_CASE("Each identity has exactly one definition, which its name finds too") {
  std::set<OpId> defined;
  for (const OpDef* op : AllOps()) {
    INFO(op->name);
    CHECK(defined.insert(op->id).second);
    CHECK(&DefOf(op->id) == op);
    CHECK(FindOp(NameOf(op->id)) == op);
  }
  CHECK(defined.size() == kNumBuiltInOps);
}

TEST_CASE("Reading an attribute that the operator does not define is an internal error") {
  GraphBuilder b;
  b.Output("y", b.Op("Transpose", {b.Input("x", DType::kFloat32, {2, 3})}));
  const Graph graph = Must(b.Finish());
  const Node& transpose = GraphAccess::Ir(graph).nodes.at(0);
  CHECK(attr::kPerm.Of(transpose).empty());
  CHECK(!attr::kAxis.Find(transpose));
  const absl::Status status = Guarded([&] { attr::kAxis.Of(transpose); });
  CHECK(absl::IsInternal(status));
  CHECK_ERROR(status, "'axis'");
}

}  // namespace
}  // namespace troupe::test
