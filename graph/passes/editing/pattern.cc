#include "graph/passes/editing/pattern.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <optional>
#include <utility>

#include "graph/base/dtype.h"
#include "graph/base/status.h"
#include "graph/ir/op_def.h"

namespace troupe::pattern {
namespace {

// Exporters write constants such as 1/6 and sqrt(2) with fewer digits than float32 has, so those
// match within a tolerance. Multiples of 0.5 are written exactly, and must match exactly.
bool IsUpToRounding(double actual, double wanted) {
  if (actual == wanted) return true;
  return 2 * wanted != std::round(2 * wanted) && std::abs(actual / wanted - 1) < 2e-6;
}

// Reads a constant of one element, and notes its rank in `match`.
std::optional<double> ReadScalar(ValueId value, Match& match) {
  const Tensor* tensor = match.editor->constant(value);
  if (tensor == nullptr || tensor->size() != 1 || match.editor->value(value).type.quantization) {
    return std::nullopt;
  }
  match.scalar_rank = std::max(match.scalar_rank, tensor->rank());
  if (IsInteger(tensor->dtype())) return ToInt64s(*tensor).front();
  if (tensor->dtype() != DType::kFloat32 || std::isnan(*tensor->data<float>())) return std::nullopt;
  return *tensor->data<float>();
}

// The node of operator `op` that produces `value`. It is null if the node has quantised operands or
// results, since a rewrite would lose their rounding.
const Node* PlainProducer(const Editor& editor, ValueId value, OpId op) {
  const Node* node = editor.ProducedBy(value, op);
  if (node == nullptr) return nullptr;
  const auto is_quantized = [&](ValueId id) {
    return id != kNoValue && editor.value(id).type.quantization.has_value();
  };
  return is_quantized(value) || std::ranges::any_of(node->inputs, is_quantized) ? nullptr : node;
}

Match Covering(Match match, ValueId value) {
  match.nodes.push_back(match.editor->producer(value));
  return match;
}

void AppendMatches(Matches from, Matches& to) { std::ranges::move(from, std::back_inserter(to)); }

// Adds to `found` the ways in which each pattern describes the value at its position.
void MatchInOrder(absl::Span<const Pattern> patterns, absl::Span<const ValueId> values,
                  const Match& match, Matches& found) {
  if (patterns.empty()) {
    found.push_back(match);
  } else if (!values.empty()) {
    for (const Match& next : patterns.front().Extend(values.front(), match)) {
      MatchInOrder(patterns.subspan(1), values.subspan(1), next, found);
    }
  }
}

void MatchInAnyOrder(absl::Span<const Pattern> patterns, std::vector<ValueId> values,
                     const Match& match, Matches& found) {
  std::ranges::sort(values);
  do {
    MatchInOrder(patterns, values, match, found);
  } while (std::next_permutation(values.begin(), values.end()));
}

// A partial factorisation. The value equals `coefficient` times all of `factors` and `pending`, and
// the values in `pending` may still be split further.
struct Factoring {
  Match match;
  std::vector<ValueId> pending;
  std::vector<ValueId> factors;
  double coefficient = 1;
};

// Adds to `found` every way to finish `state` that ends with exactly `count` factors and splits at
// most `budget` more nodes.
void Factorize(Factoring state, size_t count, int budget, std::vector<Factoring>& found) {
  if (state.factors.size() > count || budget < 0) return;
  if (state.pending.empty()) {
    if (state.factors.size() == count) found.push_back(std::move(state));
    return;
  }
  const ValueId value = state.pending.back();
  state.pending.pop_back();
  if (const std::optional<double> number = ReadScalar(value, state.match)) {
    state.coefficient *= *number;
    return Factorize(std::move(state), count, budget, found);
  }
  for (const OpId op : {OpId::kMul, OpId::kSquare, OpId::kDiv}) {
    const Node* node = PlainProducer(*state.match.editor, value, op);
    if (node == nullptr) continue;
    Factoring apart = state;
    apart.match = Covering(state.match, value);
    apart.pending.push_back(node->inputs.front());
    if (op != OpId::kDiv) {
      apart.pending.push_back(node->inputs.back());
    } else if (const auto divisor = ReadScalar(node->inputs[1], apart.match); divisor.value_or(0)) {
      apart.coefficient /= *divisor;
    } else {
      continue;
    }
    Factorize(std::move(apart), count, budget - 1, found);
  }
  state.factors.push_back(value);
  Factorize(std::move(state), count, budget, found);
}

Pattern ProductWith(std::optional<double> coefficient, std::vector<Pattern> factors) {
  return Pattern([coefficient, factors = std::move(factors)](ValueId value, const Match& match) {
    Matches found;
    if (match.editor->value(value).type.dtype != DType::kFloat32) return found;
    std::vector<Factoring> factorings;
    Factorize({match, {value}}, factors.size(), static_cast<int>(factors.size()), factorings);
    for (Factoring& factoring : factorings) {
      if (coefficient && !IsUpToRounding(factoring.coefficient, *coefficient)) continue;
      if (!coefficient) factoring.match.factor = factoring.coefficient;
      MatchInAnyOrder(factors, factoring.factors, factoring.match, found);
    }
    return found;
  });
}

bool IsSelfContained(const Match& match) {
  const Editor& editor = *match.editor;
  const auto is_covered = [&](NodeId id) { return std::ranges::count(match.nodes, id) > 0; };
  return std::all_of(match.nodes.begin() + 1, match.nodes.end(), [&](NodeId id) {
    const ValueId value = editor.node(id).outputs.front();
    return !editor.is_output(value) && std::ranges::all_of(editor.readers(value), is_covered);
  });
}

bool KeepsRank(const Match& match) {
  const std::optional<Dims>& dims = match.type(kX).dims;
  return match.scalar_rank <= (dims ? std::ssize(*dims) : 0);
}

absl::Status ApplyToNode(Editor& editor, NodeId id, absl::Span<const Rule> rules) {
  const ValueId value = editor.node(id).outputs.front();
  const NodeId first_new = editor.num_nodes();
  for (const Rule& rule : rules) {
    for (const Match& match : rule.pattern.Extend(value, {.editor = &editor})) {
      if (match.nodes.empty() || !IsSelfContained(match) || !KeepsRank(match)) continue;
      TROUPE_ASSIGN_OR_RETURN(const ValueId replacement, rule.rewrite(match));
      if (replacement == kNoValue) continue;
      editor.Replace(value, replacement);
      // Apply the rules to a new node at once, so that its readers are matched against its final
      // form.
      const NodeId added = editor.producer(replacement);
      return added >= first_new ? ApplyToNode(editor, added, rules) : absl::OkStatus();
    }
  }
  return absl::OkStatus();
}

}  // namespace

Pattern::Pattern(Function function) : function_(std::make_shared<Function>(std::move(function))) {}

Pattern::Pattern(Variable variable)
    : Pattern(Function([variable](ValueId value, Match match) {
        const ValueId before = std::exchange(match.values[variable], value);
        return value != kNoValue && (before == kNoValue || before == value) ? Matches{match}
                                                                            : Matches{};
      })) {}

Pattern::Pattern(double number)
    : Pattern(Function([number](ValueId value, Match match) {
        const std::optional<double> actual = ReadScalar(value, match);
        return actual && IsUpToRounding(*actual, number) ? Matches{match} : Matches{};
      })) {}

Pattern Scalar() {
  return Pattern([variable = Pattern(kScalar)](ValueId value, Match match) {
    const std::optional<double> number = ReadScalar(value, match);
    match.scalar = number.value_or(0);
    return number ? variable.Extend(value, match) : Matches{};
  });
}

Pattern AnyOf(std::vector<Pattern> choices) {
  return Pattern([choices = std::move(choices)](ValueId value, const Match& match) {
    Matches found;
    for (const Pattern& choice : choices) AppendMatches(choice.Extend(value, match), found);
    return found;
  });
}

Pattern Op(OpId op, std::vector<Pattern> operands) { return Op(op, std::move(operands), {}); }

Pattern Op(OpId op, std::vector<Pattern> operands, Settings settings) {
  const bool commutes = DefOf(op).commutative;
  return Pattern([op, commutes, operands = std::move(operands), settings = std::move(settings)](
                     ValueId value, const Match& match) {
    Matches found;
    const Node* node = PlainProducer(*match.editor, value, op);
    const auto is_set = [&](const std::pair<FloatKey, double>& wanted) {
      return IsUpToRounding(wanted.first.Of(*node), static_cast<float>(wanted.second));
    };
    if (node == nullptr || !std::all_of(settings.begin(), settings.end(), is_set)) return found;
    if (commutes) {
      MatchInAnyOrder(operands, node->inputs, Covering(match, value), found);
    } else {
      MatchInOrder(operands, node->inputs, Covering(match, value), found);
    }
    return found;
  });
}

Pattern Product(double coefficient, std::vector<Pattern> factors) {
  return ProductWith(coefficient, std::move(factors));
}

Pattern Multiple(std::vector<Pattern> factors) {
  return ProductWith(std::nullopt, std::move(factors));
}

absl::StatusOr<ValueId> Emit(const Match& match, OpId op, std::vector<ValueId> inputs,
                             Attributes attributes) {
  return match.editor->AddNode(match.root().name, op, std::move(inputs), std::move(attributes));
}

Rule::Rewrite Becomes(OpId op, Attributes attributes) {
  return [op, attributes = std::move(attributes)](const Match& match) {
    return Emit(match, op, {match.values[kX]}, attributes);
  };
}

absl::Status Apply(Editor& editor, absl::Span<const Rule> rules) {
  for (NodeId id = 0, count = editor.num_nodes(); id < count; ++id) {
    if (!editor.is_live(id) || editor.node(id).outputs.size() != 1) continue;
    TROUPE_RETURN_IF_ERROR(ApplyToNode(editor, id, rules));
  }
  return absl::OkStatus();
}

}  // namespace troupe::pattern
