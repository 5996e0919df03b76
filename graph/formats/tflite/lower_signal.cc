// The Fourier transform, and what reads its complex result.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>
#include <vector>

#include "graph/formats/tflite/lowering.h"
#include "graph/formats/tflite/translator.h"

namespace troupe::tflite {
namespace {

using schema::Code;

struct ComplexPair {
  Value real;
  Value imaginary;
};

// The DFT matrix, as [terms, results]. It has a row only for each index of `x` along `axis`, which
// amounts to padding `x` with zeros up to `length`.
absl::StatusOr<ComplexPair> FourierFactors(Operator& op, Value x, int axis, int64_t length,
                                           int64_t results) {
  TROUPE_RETURN_IF_ERROR(op.translator().Spend(2 * sizeof(float) * length * results));
  const Value terms = op.Op("Gather", {op.Op("Shape", {x}), op.Ints({axis})});
  const auto table = [&](double (*wave)(double)) -> Value {
    std::vector<float> period(length);
    for (int64_t i = 0; i < length; ++i)
      period[i] = static_cast<float>(wave(-2 * std::numbers::pi * i / length));
    std::vector<float> factors(length * results);
    for (int64_t i = 0; i < std::ssize(factors); ++i)
      factors[i] = period[(i / results) * (i % results) % length];
    const Value whole =
        op.builder().Constant(*Tensor::FromVector({length, results}, std::move(factors)));
    return op.Op("Slice", {whole, op.Ints({0}), terms});
  };
  return ComplexPair{table([](double angle) { return std::cos(angle); }),
                     table([](double angle) { return std::sin(angle); })};
}

Values EmitLongRfft2D(Operator& op, int64_t rows, int64_t columns) {
  const int rank = op.rank(0);
  const auto transform = [&](Value x, int64_t length) -> Value {
    return op.Op("Fft", {op.WithLength(x, -2, op.Ints({length}))});
  };
  const auto swap_axes = [&](Value x) { return op.MoveAxis(x, rank + 1, rank - 2, rank - 1); };
  Value y = transform(op.Unsqueeze(op.WithLength(op.input(0), -2, op.Ints({rows})), {-1}), columns);
  y = op.Slice(y, -2, op.Ints({0}), op.Ints({columns / 2 + 1}));
  if (rows > 1) y = swap_axes(transform(swap_axes(y), rows));
  return Values({op.Gather(y, op.Index(0), -1), op.Gather(y, op.Index(1), -1)});
}

// Transforms over the last two axes, which are cut or padded to the given lengths.
Lowered LowerRfft2D(Operator& op) {
  TROUPE_ASSIGN_OR_RETURN(const std::vector<int64_t> lengths, op.ConstantInts(1, "the lengths"));
  if (lengths.size() != 2 || std::ranges::min(lengths) < 1)
    return Invalid("the lengths cannot be ", lengths);
  if (std::ranges::max(lengths) > kMaxFourierMatrixLength) {
    if (op.rank(0) < 2) return Invalid("its input must have at least 2 axes, not ", op.dims(0));
    return EmitLongRfft2D(op, lengths[0], lengths[1]);
  }
  GraphBuilder& builder = op.builder();
  const Value x =
      op.Op("Slice", {op.input(0), op.Ints({0, 0}), op.Ints(lengths), op.Ints({-2, -1})});
  TROUPE_ASSIGN_OR_RETURN(const ComplexPair across,
                          FourierFactors(op, x, -1, lengths[1], lengths[1] / 2 + 1));
  const ComplexPair rows = {builder.MatMul(x, across.real), builder.MatMul(x, across.imaginary)};
  if (lengths[0] == 1) return Values({rows.real, rows.imaginary});

  TROUPE_ASSIGN_OR_RETURN(const ComplexPair down,
                          FourierFactors(op, x, -2, lengths[0], lengths[0]));
  const auto times = [&](Value factors, Value part) -> Value {
    return op.Op("MatMul", {factors, part}, {{"transpose_a", true}});
  };
  return Values({builder.Sub(times(down.real, rows.real), times(down.imaginary, rows.imaginary)),
                 builder.Add(times(down.real, rows.imaginary), times(down.imaginary, rows.real))});
}

Lowered LowerComplexAbs(Operator& op) {
  return op.Op("Sqrt", {op.Add(op.Op("Square", {op.input(0)}), op.Op("Square", {op.input(1)}))});
}

template <int part>
Lowered LowerComplexPart(Operator& op) {
  return Only(op.input(part));
}

constexpr Lowering kSignalLowerings[] = {
    {Code::COMPLEX_ABS, 2, 2, LowerComplexAbs},
    {Code::IMAG, 2, 2, LowerComplexPart<1>},
    {Code::REAL, 2, 2, LowerComplexPart<0>},
    {Code::RFFT2D, 2, 2, LowerRfft2D},
};

}  // namespace

ComplexUse ComplexUseOf(Code code) {
  constexpr Code kReaders[] = {Code::COMPLEX_ABS, Code::IMAG, Code::REAL};
  constexpr Code kMovers[] = {
      Code::CONCATENATION, Code::EXPAND_DIMS, Code::GATHER,        Code::PACK,      Code::RESHAPE,
      Code::SLICE,         Code::SQUEEZE,     Code::STRIDED_SLICE, Code::TRANSPOSE, Code::UNPACK};
  const bool moves = std::ranges::count(kMovers, code) != 0;
  return {.takes = moves || std::ranges::count(kReaders, code) != 0,
          .gives = moves || code == Code::RFFT2D};
}

absl::Span<const Lowering> SignalLowerings() { return kSignalLowerings; }

}  // namespace troupe::tflite
