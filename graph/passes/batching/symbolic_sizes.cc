#include "graph/passes/batching/symbolic_sizes.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "graph/base/text.h"

namespace troupe {

std::optional<int> SymbolicSizes::OnlyProportionalAxis(const Dims& dims) const {
  std::optional<int> found;
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    if (IsFixed(dims[axis])) continue;
    if (found || !IsProportional(dims[axis])) return std::nullopt;
    found = axis;
  }
  return found;
}

Dim SymbolicSizes::Multiply(absl::Span<const Dim> factors) {
  // No real shape has so many. Without a bound, repeated squaring would exhaust the memory.
  constexpr size_t kMostSymbols = 64;
  Term product = {1, {}};
  for (const Dim& factor : factors) {
    const std::optional<Term> term = TermOf(factor);
    if (!term || product.symbols.size() + term->symbols.size() > kMostSymbols ||
        __builtin_mul_overflow(product.coefficient, term->coefficient, &product.coefficient)) {
      return {};
    }
    product.symbols.insert(product.symbols.end(), term->symbols.begin(), term->symbols.end());
  }
  std::ranges::sort(product.symbols);
  return NameOf(product);
}

Dim SymbolicSizes::DivideExactly(const Dim& dividend, const Dim& divisor) {
  const std::optional<Term> whole = TermOf(dividend);
  const std::optional<Term> part = TermOf(divisor);
  if (!whole || !part || part->coefficient == 0 || whole->coefficient % part->coefficient != 0 ||
      !std::ranges::includes(whole->symbols, part->symbols)) {
    return {};
  }
  Term quotient = {whole->coefficient / part->coefficient, {}};
  std::ranges::set_difference(whole->symbols, part->symbols, std::back_inserter(quotient.symbols));
  return NameOf(quotient);
}

Dim SymbolicSizes::DivideEvenly(const Dim& dividend, const Dim& divisor) {
  if (Dim exact = DivideExactly(dividend, divisor); exact != Dim()) return exact;
  const int64_t power =
      PowerOfRows(divisor) < 0 ? -1 : PowerOfRows(dividend) - PowerOfRows(divisor);
  if (power == 0) return NewFixed();
  // Two symbols may stand for one size. Without them, a size such as rows / 2 joins rows in pairs.
  const bool has_other_symbols = power == 1 && TermOf(dividend)->symbols.back() != kRowsSymbol;
  return has_other_symbols ? NewProportional() : Dim();
}

Dim SymbolicSizes::NameOf(const Term& term) {
  if (term.symbols.empty() || term.coefficient == 0) return term.coefficient;
  std::string name = Cat(term.coefficient);
  for (const int symbol : term.symbols) name += Cat("*s", symbol);
  return terms_.try_emplace(std::move(name), term).first->first;
}

std::optional<SymbolicSizes::Term> SymbolicSizes::TermOf(const Dim& size) const {
  if (size.is_constant()) return Term{size.size(), {}};
  const auto found = terms_.find(size.name());
  return found != terms_.end() ? std::optional(found->second) : std::nullopt;
}

int64_t SymbolicSizes::PowerOfRows(const Dim& size) const {
  const std::optional<Term> term = TermOf(size);
  return term ? std::ranges::count(term->symbols, kRowsSymbol) : -1;
}

}  // namespace troupe
