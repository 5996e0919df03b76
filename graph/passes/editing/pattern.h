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

// Names for values. All uses of one within a pattern must find the same value.
enum Slot : uint8_t { kX, kScalar, kScale, kBias, kSlotCount };

struct Match {
  const Node& root() const { return editor->node(nodes.front()); }
  const TensorType& type(Slot slot) const { return editor->value(values[slot]).type; }

  Editor* editor = nullptr;
  std::array<ValueId, kSlotCount> values = {kNoValue, kNoValue, kNoValue, kNoValue};
  std::vector<NodeId> nodes;  // Those that the pattern covers, its root first.
  double scalar = 0;          // What Scalar() found.
  double factor = 1;          // What Multiple() found.
  int scalar_rank = 0;        // The highest among the constants that were read as numbers.
};
using Matches = std::vector<Match>;

class Pattern {
 public:
  // Gives all ways of extending a match so that the pattern describes a value.
  using Function = std::function<Matches(ValueId, const Match&)>;

  explicit Pattern(Function function);
  // Any value.
  Pattern(Slot slot);
  // A constant whose one element is `number`, up to rounding.
  Pattern(double number);

  Matches Extend(ValueId value, const Match& match) const { return (*function_)(value, match); }

 private:
  std::shared_ptr<const Function> function_;
};

// Any constant of one element that is not NaN.
Pattern Scalar();
Pattern AnyOf(std::vector<Pattern> choices);

// A node whose first operands are these, in either order if it commutes. Quantised ones never
// match.
Pattern Op(OpId op, std::vector<Pattern> operands);
// The same, with these float attributes.
using Settings = std::vector<std::pair<FloatKey, double>>;
Pattern Op(OpId op, std::vector<Pattern> operands, Settings settings);

// `coefficient` times the factors, however that is ordered and grouped.
Pattern Product(double coefficient, std::vector<Pattern> factors);
// The same with any coefficient.
Pattern Multiple(std::vector<Pattern> factors);

struct Rule {
  // Adds nodes and returns the value that replaces the root's, or kNoValue to pass.
  using Rewrite = std::function<absl::StatusOr<ValueId>(const Match&)>;

  Pattern pattern;
  Rewrite rewrite;
};

// A node that takes the name of the match's root.
absl::StatusOr<ValueId> Emit(const Match& match, OpId op, std::vector<ValueId> inputs,
                             Attributes attributes = {});
// Rewrites to `op` of kX.
Rule::Rewrite Becomes(OpId op, Attributes attributes = {});

// Rewrites each node, new ones too, by the first rule that takes it. A match is passed over if
// something else reads its inner values, or if a constant in it would raise the rank of kX.
absl::Status Apply(Editor& editor, absl::Span<const Rule> rules);

}  // namespace troupe::pattern

#endif  // TROUPE_GRAPH_PASSES_EDITING_PATTERN_H_
