// The public value types, used in ways that compile and might mislead.
#include <utility>

#include "test/support/ops.h"

namespace troupe::test {
namespace {

// NOLINTBEGIN(bugprone-use-after-move,clang-analyzer-cplusplus.Move)
TEST_CASE("A tensor or a graph that was moved from is empty") {
  Tensor first = Make({2}, {1, 2});
  Tensor second = std::move(first);
  Tensor third;
  third = std::move(second);
  for (const Tensor& left : {first, second}) {
    CHECK(left.type() == Tensor().type());
    CHECK(left.values<float>().empty());
  }
  GraphBuilder b;
  b.Output("y", b.Constant(third));
  Graph graph = Must(b.Finish());
  const Graph taken = std::move(graph);
  CHECK_CLOSE(Must(Interpret(taken, {}))[0], Make({2}, {1, 2}));
  CHECK(Must(Interpret(graph, {})).empty());
}
// NOLINTEND(bugprone-use-after-move,clang-analyzer-cplusplus.Move)

TEST_CASE("A value of a builder that has gone is refused by the next") {
  const Value stale = GraphBuilder().Constant(1.0f);
  GraphBuilder b;
  b.Constant(2.0f);
  b.Output("y", stale);
  CHECK_ERROR(b.Finish(), "another builder");
}

TEST_CASE("A braced list of floats stays one") {
  const float half = 0.5;
  const Attributes attributes = {{"floats", {half, half}}, {"doubles", {1.5}}, {"ints", {1, 2}}};
  CHECK(attributes.Floats("floats") == absl::Span<const float>({half, half}));
  CHECK(attributes.Floats("doubles").size() == 1);
  CHECK(attributes.Ints("ints").size() == 2);
}

}  // namespace
}  // namespace troupe::test
