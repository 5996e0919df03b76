// Rewrite rules, written as the expressions that they look for:
//
//   {Product(1, {x, Op("Sigmoid", {x})}), Becomes("Swish")}
#ifndef TROUPE_GRAPH_PASSES_EDITING_PATTERN_H_
#define TROUPE_GRAPH_PASSES_EDITING_PATTERN_H_

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graph/passes/editing/editor.h"

namespace troupe::pattern {

// The variables of a pattern. A variable matches any value, but must match the same one wherever it
// appears.
enum Variable : uint8_t { kX, kScalar, kScale, kBias, kNumVariables };

struct Match {
  const Node& root() const { return editor->node(nodes.front()); }
  const TensorType& type(Variable variable) const { return editor->value(values[variable]).type; }

  Editor* editor = nullptr;
  std::array<ValueId, kNumVariables> values = {kNoValue, kNoValue, kNoValue, kNoValue};
  std::vector<NodeId> nodes;  // Those that the pattern covers, its root first.
  double scalar = 0;          // What Scalar() found.
  double factor = 1;          // What Multiple() found.
  int scalar_rank = 0;        // The highest rank among the constants that were matched as numbers.
};
using Matches = std::vector<Match>;

class Pattern {
 public:
  // Gives all ways of extending a match so that the pattern describes a value.
  using Function = std::function<Matches(ValueId, const Match&)>;

  explicit Pattern(Function function);
  // Any value.
  Pattern(Variable variable);
  // A constant whose one element is `number`, up to rounding.
  Pattern(double number);

  Matches Extend(ValueId value, const Match& match) const { return (*function_)(value, match); }

 private:
  std::shared_ptr<const Function> function_;
};

// Any constant of one element that is not NaN.
Pattern Scalar();
Pattern AnyOf(std::vector<Pattern> choices);

// Matches a node of operator `op` whose first operands match these, in either order if the operator
// is commutative. A node on quantised tensors never matches.
Pattern Op(OpId op, std::vector<Pattern> operands);
// The same, with these float attributes.
using Settings = std::vector<std::pair<FloatKey, double>>;
Pattern Op(OpId op, std::vector<Pattern> operands, Settings settings);

// `coefficient` times the factors, however that is ordered and grouped.
Pattern Product(double coefficient, std::vector<Pattern> factors);
// The same with any coefficient.
Pattern Multiple(std::vector<Pattern> factors);

struct Rule {
  // Adds nodes, and returns the value that replaces the root's output. It returns kNoValue to
  // decline the match.
  using Rewrite = std::function<absl::StatusOr<ValueId>(const Match&)>;

  Pattern pattern;
  Rewrite rewrite;
};

// Adds a node, named after the root of the match.
absl::StatusOr<ValueId> Emit(const Match& match, OpId op, std::vector<ValueId> inputs,
                             Attributes attributes = {});
// A rewrite that replaces the match by `op` applied to kX.
Rule::Rewrite Becomes(OpId op, Attributes attributes = {});

// Rewrites each node, including new ones, by the first rule that matches it. A match is skipped if
// a node outside it reads one of its intermediate values. It is also skipped if one of its
// constants has a higher rank than kX, since dropping that constant would change the result's
// shape.
absl::Status Apply(Editor& editor, absl::Span<const Rule> rules);

}  // namespace troupe::pattern

#endif  // TROUPE_GRAPH_PASSES_EDITING_PATTERN_H_
