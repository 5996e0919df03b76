#include "graph/formats/lowering/einsum.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "graph/base/size_limits.h"
#include "graph/base/status.h"

namespace troupe {
namespace {

// A character for each axis. The axes under "..." get the numbers from 1, counted from the right.
using Labels = std::string;

struct Term {
  Value value;
  Labels labels;
};

bool HasLabel(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

// Those of `labels` that are, or are not, among `others`.
Labels Filter(Labels labels, const Labels& others, bool among) {
  std::erase_if(labels, [&](char label) { return HasLabel(others, label) != among; });
  return labels;
}

IntList AxesOf(const Labels& labels, const Term& term) {
  IntList axes;
  for (const char label : labels) axes.push_back(static_cast<int64_t>(term.labels.find(label)));
  return axes;
}

absl::StatusOr<Labels> ParseLabels(const std::string& text, int ellipsis_rank) {
  Labels labels = text;
  const size_t dots = labels.find("...");
  if (dots != Labels::npos) labels.erase(dots, 3);
  if (!std::ranges::all_of(labels, absl::ascii_isalpha) || labels.size() > kMaxRank) {
    return Invalid("the equation has the malformed term '", text, "'");
  }
  for (int i = 1; dots != Labels::npos && i <= ellipsis_rank; ++i) {
    labels.insert(dots, 1, static_cast<char>(i));
  }
  return labels;
}

// The output term of an equation without "->": the axes under "...", and then the letters that
// occur only once, in alphabetical order.
std::string ImplicitOutput(const std::string& inputs) {
  std::string output = "...";
  for (char letter = 'A'; letter <= 'z'; ++letter) {
    if (std::ranges::count(inputs, letter) == 1) output += letter;
  }
  return output;
}

// Where two axes have the same label, as in "ii", replaces them with their diagonal.
Term TakeDiagonals(Emitter& e, Term term) {
  for (int axis = static_cast<int>(term.labels.size()) - 1; axis > 0; --axis) {
    const int first = static_cast<int>(term.labels.find(term.labels[axis]));
    if (first == axis) continue;
    const auto positions = [&](int along) {
      return e.AlongAxis(e.Iota(e.SizeOf(term.value, along)), std::ssize(term.labels), along);
    };
    const Value on_diagonal = e.Op("Equal", {positions(first), positions(axis)});
    const Value masked = e.Select(on_diagonal, term.value, e.Like(term.value, 0));
    term.value = e.Reduce("ReduceSum", masked, e.Ints({axis}), /*keep_dims=*/false);
    term.labels.erase(axis, 1);
  }
  return term;
}

Term SumAllBut(Emitter& e, const Term& term, const Labels& kept) {
  const IntList axes = AxesOf(Filter(term.labels, kept, false), term);
  if (axes.empty()) return term;
  return {e.Reduce("ReduceSum", term.value, e.Ints(axes), /*keep_dims=*/false),
          Filter(term.labels, kept, true)};
}

void AppendSizes(Emitter& e, const Term& term, const Labels& labels, std::vector<Value>& sizes) {
  for (const int64_t axis : AxesOf(labels, term)) sizes.push_back(e.SizeOf(term.value, axis));
}

Value ProductOfSizes(Emitter& e, const Term& term, const Labels& labels) {
  Value product = e.Ints({1});
  for (const int64_t axis : AxesOf(labels, term)) {
    product = e.Mul(product, e.SizeOf(term.value, axis));
  }
  return product;
}

// The term as [batch..., rows, columns].
Value AsMatrices(Emitter& e, const Term& term, const Labels& batch, const Labels& rows,
                 const Labels& columns) {
  const Value ordered = e.Transpose(term.value, AxesOf(batch + rows + columns, term));
  if (rows.size() == 1 && columns.size() == 1) return ordered;
  std::vector<Value> sizes;
  AppendSizes(e, term, batch, sizes);
  sizes.push_back(ProductOfSizes(e, term, rows));
  sizes.push_back(ProductOfSizes(e, term, columns));
  return e.Reshape(ordered, e.Concat(sizes));
}

// An axis of size 1 broadcasts even where it is summed over. Such a label is shared in name only,
// so each term can be summed over it separately.
Labels BroadcastSums(Emitter& e, const Term& a, const Term& b, const Labels& kept) {
  Labels labels = Filter(Filter(a.labels, b.labels, true), kept, false);
  std::erase_if(labels, [&](char label) {
    const auto is_single = [&](const Term& term) {
      return e.KnownDim(term.value, AxesOf({label}, term)[0]) == 1;
    };
    return is_single(a) == is_single(b);
  });
  return labels;
}

// The product of two terms, summed over the labels that they share and that are not `kept`.
Term Contract(Emitter& e, Term a, Term b, const Labels& kept) {
  const Labels separate = BroadcastSums(e, a, b, kept);
  for (Term* term : {&a, &b}) *term = SumAllBut(e, *term, Filter(term->labels, separate, false));
  const Labels shared = Filter(a.labels, b.labels, true);
  const Labels batch = Filter(shared, kept, true);
  const Labels depth = Filter(shared, kept, false);
  const Labels rows = Filter(a.labels, shared, false);
  const Labels columns = Filter(b.labels, shared, false);
  const Value left = AsMatrices(e, a, batch, rows, depth);
  const Value right = AsMatrices(e, b, batch, depth, columns);
  Term product{e.Op("MatMul", {left, right}), batch + rows + columns};
  if (rows.size() == 1 && columns.size() == 1) return product;
  std::vector<Value> sizes = {e.ShapeOf(product.value, 0, std::ssize(batch))};
  AppendSizes(e, a, rows, sizes);
  AppendSizes(e, b, columns, sizes);
  product.value = e.Reshape(product.value, e.Concat(sizes));
  return product;
}

absl::StatusOr<std::vector<Term>> ParseOperands(Emitter& e, const std::string& text,
                                                absl::Span<const Value> inputs) {
  const std::vector<std::string> parts = absl::StrSplit(text, ',');
  if (parts.size() != inputs.size()) {
    return Invalid("the equation has ", parts.size(), " terms for ", inputs.size(), " inputs");
  }
  std::vector<Term> terms;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].is_left_out()) return Invalid("input ", i, " is missing");
    const auto letters = static_cast<int>(std::ranges::count_if(parts[i], absl::ascii_isalpha));
    Value x = inputs[i];
    if (!e.RankOf(x) && parts[i].find('.') == std::string::npos) x = e.OfRank(x, letters);
    const int rank = e.RankOf(x).value_or(-1);
    if (rank < 0) return Unsupported("the rank of input ", i, " must be known before the run");
    TROUPE_ASSIGN_OR_RETURN(Labels labels, ParseLabels(parts[i], rank - letters));
    if (std::ssize(labels) != rank) {
      return Invalid("the term '", parts[i], "' does not fit an input of rank ", rank);
    }
    terms.push_back(TakeDiagonals(e, {x, std::move(labels)}));
  }
  return terms;
}

absl::StatusOr<Labels> ParseOutput(const std::string& text, const std::vector<Term>& terms) {
  Labels all;
  for (const Term& term : terms) all += term.labels;
  int ellipsis_rank = 0;
  while (HasLabel(all, static_cast<char>(ellipsis_rank + 1))) ++ellipsis_rank;
  TROUPE_ASSIGN_OR_RETURN(const Labels output, ParseLabels(text, ellipsis_rank));
  for (const char label : output) {
    if (HasLabel(all, label) && std::ranges::count(output, label) == 1) continue;
    return Invalid("the output term '", text, "' repeats a letter, or has one that no input has");
  }
  return output;
}

}  // namespace

absl::StatusOr<Value> EmitEinsum(Emitter& e, std::string equation, absl::Span<const Value> inputs) {
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  TROUPE_ASSIGN_OR_RETURN(const std::vector<Term> terms,
                          ParseOperands(e, equation.substr(0, arrow), inputs));
  const std::string output_text =
      arrow == std::string::npos ? ImplicitOutput(equation) : equation.substr(arrow + 2);
  TROUPE_ASSIGN_OR_RETURN(const Labels output, ParseOutput(output_text, terms));

  // needed[i] has the labels that the output or a term after term i still uses. All others can be
  // summed away as soon as term i has been multiplied in.
  std::vector<Labels> needed(terms.size(), output);
  for (size_t i = terms.size() - 1; i > 0; --i) {
    needed[i - 1] = needed[i] + Filter(terms[i].labels, needed[i], false);
  }
  Term result = SumAllBut(e, terms[0], needed[0]);
  for (size_t i = 1; i < terms.size(); ++i) {
    result = Contract(e, result, SumAllBut(e, terms[i], needed[i] + result.labels), needed[i]);
  }
  return e.Transpose(result.value, AxesOf(output, result));
}

}  // namespace troupe
