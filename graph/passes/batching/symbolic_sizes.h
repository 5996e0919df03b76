#ifndef TROUPE_GRAPH_PASSES_BATCHING_SYMBOLIC_SIZES_H_
#define TROUPE_GRAPH_PASSES_BATCHING_SYMBOLIC_SIZES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"
#include "graph/ir/ir.h"

namespace troupe {

// Names for the sizes in a batched graph, which record how each depends on the number of rows.
//
// A name stands for a product of a number and some symbols, such as 12 * rows * length. Equal
// products get equal names, so ordinary inference carries them along and SurelyEqual compares them.
// A size without a name may depend on the rows in any way.
class SymbolicSizes {
 public:
  // The number of rows: those of the whole batch, or those of one call where it runs alone.
  Dim Rows() { return NameOf({1, {kRowsSymbol}}); }
  // A new symbol, for a size that is the same for the batch as for each of its calls.
  Dim NewFixed() { return NameOf({1, {++last_symbol_}}); }
  // The rows times a new symbol.
  Dim NewProportional() { return Multiply({Rows(), NewFixed()}); }

  bool IsFixed(const Dim& size) const { return PowerOfRows(size) == 0; }
  bool IsFixed(const Element& element) const { return element.number || IsFixed(element.AsDim()); }
  bool IsProportional(const Dim& size) const { return PowerOfRows(size) == 1; }

  // The one axis whose size is proportional to the rows, if all the others are fixed.
  std::optional<int> OnlyProportionalAxis(const Dims& dims) const;

  Dim Multiply(absl::Span<const Dim> factors);
  // Unknown unless `divisor` is among the factors of `dividend`.
  Dim DivideExactly(const Dim& dividend, const Dim& divisor);
  // For a division that is known to leave no remainder, as that for the -1 of a Reshape.
  Dim DivideEvenly(const Dim& dividend, const Dim& divisor);

 private:
  static constexpr int kRowsSymbol = 0;

  struct Term {
    int64_t coefficient;
    std::vector<int> symbols;  // Sorted, with repeats for powers.
  };

  Dim NameOf(const Term& term);
  std::optional<Term> TermOf(const Dim& size) const;
  // Negative if it is not known.
  int64_t PowerOfRows(const Dim& size) const;

  absl::flat_hash_map<std::string, Term> terms_;
  int last_symbol_ = kRowsSymbol;
};

}  // namespace troupe

#endif  // TROUPE_GRAPH_PASSES_BATCHING_SYMBOLIC_SIZES_H_
