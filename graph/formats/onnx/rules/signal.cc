// Windows, Fourier transforms and mel filters. Their tables are computed by operators in float64,
// so constant folding builds them once wherever the sizes are constant. A short transform is then
// one matrix product.
#include <numbers>
#include <optional>

#include "graph/base/dims.h"
#include "graph/base/dtype.h"
#include "graph/formats/onnx/rules/rules.h"

namespace troupe::onnx {
namespace {

constexpr double kTwoPi = 2 * std::numbers::pi;

Value Wide(Emitter& e, Value x) { return e.Cast(x, DType::kFloat64); }

// The window a0 - a1 cos(t) + a2 cos(2t), as t goes from 0 to 2 pi.
Lowered CosineWindow(Lowering& n, double a0, double a1, double a2) {
  const Value size = n.AsSize(n.Input(0));
  const Value period = n.Flag("periodic", true) ? size : n.Sub(size, n.Index(1));
  const Value angle = n.Div(n.Scale(Wide(n, n.Iota(size)), kTwoPi), Wide(n, period));
  Value window = n.Sub(n.Like(angle, a0), n.Scale(n.Op("Cos", {angle}), a1));
  if (a2 != 0) window = n.Add(window, n.Scale(n.Op("Cos", {n.Scale(angle, 2)}), a2));
  return n.Cast(window, n.Type("output_datatype", DType::kFloat32));
}

Lowered LowerHammingWindow(Lowering& n) {
  if (n.opset() < 29) return CosineWindow(n, 25.0 / 46, 21.0 / 46, 0);
  return CosineWindow(n, n.Float("alpha", 0.54f), n.Float("beta", 0.46f), 0);
}

Value OneSidedSize(Emitter& e, Value length) {
  return e.Add(e.Div(length, e.Index(2)), e.Index(1));
}

struct Transform {
  Value length;  // A size.
  bool inverse = false;
  bool onesided = false;

  bool gives_real() const { return inverse && onesided; }
};

// In a one-sided spectrum each term also stands for its conjugate, so it counts twice towards a
// real signal. The terms at zero and at half the length are their own conjugates.
Value WithConjugates(Emitter& e, Value x, Value term, Value length) {
  const Value mirror = e.Op("Mod", {e.Add(term, term), length});
  return e.Select(e.Op("Equal", {mirror, e.Index(0)}), x, e.Scale(x, 2));
}

// `x` has no more terms than the transform reads.
Value FastFourier(Emitter& e, Value x, const Transform& transform, Value results) {
  if (transform.gives_real()) {
    x = WithConjugates(e, x, e.Unsqueeze(e.Iota(e.SizeOf(x, -2)), {1}), transform.length);
  }
  const Value y =
      e.Op("Fft", {e.WithLength(x, -2, transform.length)}, {{"inverse", transform.inverse}});
  if (transform.gives_real()) return e.Slice(y, -1, e.Ints({0}), e.Ints({1}));
  return transform.onesided ? e.Slice(y, -2, e.Ints({0}), results) : y;
}

// [terms, parts, results, 1 or 2]: what each real or imaginary part adds to each result.
Value FourierBasis(Emitter& e, const Transform& transform, Value terms, int64_t parts,
                   Value results) {
  const Value term = e.Unsqueeze(e.Iota(terms), {1, 2, 3});
  const Value result = e.Unsqueeze(e.Iota(results), {1});
  const Value length = Wide(e, transform.length);
  const Value angle =
      e.Div(e.Scale(Wide(e, e.Mul(term, result)), transform.inverse ? kTwoPi : -kTwoPi), length);
  const Value cos = e.Op("Cos", {angle});
  const Value sin = e.Op("Sin", {angle});
  const auto row = [&](Value real, Value imaginary) {
    return transform.gives_real() ? real : e.Concat({real, imaginary}, 3);
  };
  Value basis = row(cos, sin);
  if (parts == 2) basis = e.Concat({basis, row(e.Op("Neg", {sin}), cos)}, 1);
  if (transform.gives_real()) basis = WithConjugates(e, basis, term, transform.length);
  return transform.inverse ? e.Div(basis, length) : basis;
}

// Transforms along the second-to-last axis. The last axis holds the real and imaginary parts.
absl::StatusOr<Value> Fourier(Emitter& e, Value x, const Transform& transform) {
  const std::optional<int64_t> parts = e.KnownDim(x, -1);
  if (parts && *parts != 1 && *parts != 2) {
    return Invalid("the last axis must have size 1 or 2, not ", *parts);
  }
  const Value half = OneSidedSize(e, transform.length);
  const Value terms =
      e.Op("Min", {e.SizeOf(x, -2), transform.gives_real() ? half : transform.length});
  const Value results = transform.onesided && !transform.inverse ? half : transform.length;
  x = e.Slice(x, -2, e.Ints({0}), terms);
  const std::optional<int64_t> length = e.KnownDim(e.Iota(transform.length), 0);
  if (!parts || !length || *length > kMaxFourierMatrixLength)
    return FastFourier(e, x, transform, results);
  const Value basis = e.Cast(FourierBasis(e, transform, terms, *parts, results), e.DTypeOf(x));

  const Value outer = e.ShapeOf(x, 0, -2);
  const Value depth = e.Mul(terms, e.Index(*parts));
  const Value rows = e.Reshape(x, e.Concat({outer, depth}));
  const Value product = e.Op("MatMul", {rows, e.Op("Flatten", {basis}, {{"axis", 2}})});
  return e.Reshape(product, e.Concat({outer, results, e.Ints({transform.gives_real() ? 1 : 2})}));
}

absl::StatusOr<int> FourierAxis(Lowering& n, int rank) {
  int64_t axis = n.opset() < 20 ? n.Int("axis", 1) : -2;
  if (n.has_input(2)) {
    const Tensor* given = n.builder().ConstantOf(n.Input(2));
    if (given == nullptr || given->values<int64_t>().size() != 1) {
      return Unsupported("the axis must be a constant");
    }
    axis = *given->data<int64_t>();
  }
  TROUPE_ASSIGN_OR_RETURN(const int normal, NormalizeAxis(axis, rank));
  if (normal == rank - 1) return Invalid("the last axis holds the real and imaginary parts");
  return normal;
}

Lowered LowerDft(Lowering& n) {
  TROUPE_ASSIGN_OR_RETURN(const int rank, n.RankOfInput(0, 2));
  TROUPE_ASSIGN_OR_RETURN(const int axis, FourierAxis(n, rank));
  const Value x = n.MoveAxis(n.Input(0), rank, axis, rank - 2);
  Transform transform{n.SizeOf(x, -2), n.Flag("inverse"), n.Flag("onesided")};
  if (n.has_input(1)) {
    transform.length = n.AsSize(n.Input(1));
  } else if (transform.gives_real()) {
    transform.length = n.Scale(n.Sub(transform.length, n.Index(1)), 2);
  }
  TROUPE_ASSIGN_OR_RETURN(const Value y, Fourier(n, x, transform));
  return n.MoveAxis(y, rank, rank - 2, axis);
}

Lowered LowerStft(Lowering& n) {
  Value signal = n.Input(0);
  if (n.RankOf(signal) == 2) signal = n.Unsqueeze(signal, {2});
  const Value step = n.AsSize(n.Input(1));
  const Value window = n.OptionalInput(2);
  const Value samples = n.SizeOf(signal, 1);
  Value length = n.has_input(2) ? n.SizeOf(window, 0) : samples;
  if (n.has_input(3)) length = n.AsSize(n.Input(3));

  const Value count = n.Add(n.Op("FloorDiv", {n.Sub(samples, length), step}), n.Index(1));
  const Value starts = n.Unsqueeze(n.Mul(n.Iota(count), step), {1});
  Value frames = n.Gather(signal, n.Add(starts, n.Iota(length)), 1);
  if (n.has_input(2)) frames = n.Mul(frames, n.Unsqueeze(window, {1}));
  TROUPE_ASSIGN_OR_RETURN(
      const Value y, Fourier(n, frames, {.length = length, .onesided = n.Flag("onesided", true)}));
  return y;
}

// The bins at which the triangular filters begin, peak and end: evenly spaced in mels, that is, in
// log(1 + hertz / 700).
Value MelCorners(Lowering& n, Value count, Value length) {
  const auto pitch = [&](Value hertz) {
    const Value x = Wide(n, hertz);
    return n.Op("Log", {n.Add(n.Div(x, n.Like(x, 700)), n.Like(x, 1))});
  };
  const Value low = pitch(n.Input(3));
  const Value step = n.Div(n.Sub(pitch(n.Input(4)), low), Wide(n, count));
  const Value pitches = n.Add(n.Mul(Wide(n, n.Iota(count)), step), low);
  const Value hertz = n.Scale(n.Sub(n.Op("Exp", {pitches}), n.Like(low, 1)), 700);
  const Value scaled = n.Mul(hertz, Wide(n, n.Add(length, n.Index(1))));
  return n.Op("Floor", {n.Div(scaled, Wide(n, n.Input(2)))});
}

Lowered LowerMelWeightMatrix(Lowering& n) {
  const Value length = n.AsSize(n.Input(1));
  const Value corners = MelCorners(n, n.Add(n.AsSize(n.Input(0)), n.Index(2)), length);
  const Value begin = n.Slice(corners, 0, n.Ints({0}), n.Ints({-2}));
  const Value peak = n.Slice(corners, 0, n.Ints({1}), n.Ints({-1}));
  const Value end = n.Slice(corners, 0, n.Ints({2}), n.Ints({INT64_MAX}));
  const Value bin = n.Unsqueeze(Wide(n, n.Iota(OneSidedSize(n, length))), {1});
  const Value one = n.Like(bin, 1);
  // One side of a triangle. Its width is taken to be at least one bin, so that a triangle of no
  // width still has its peak.
  const auto side = [&](Value foot) {
    const Value width = n.Op("Max", {n.Op("Abs", {n.Sub(peak, foot)}), one});
    return n.Op("Relu", {n.Sub(one, n.Div(n.Op("Abs", {n.Sub(bin, peak)}), width))});
  };
  const Value weights = n.Select(n.Op("Less", {bin, peak}), side(begin), side(end));
  return n.Cast(weights, n.Type("output_datatype", DType::kFloat32));
}

constexpr Rule kSignalRules[] = {
    {"BlackmanWindow", [](Lowering& n) { return CosineWindow(n, 0.42, 0.5, 0.08); }},
    {"DFT", LowerDft},
    {"HammingWindow", LowerHammingWindow},
    {"HannWindow", [](Lowering& n) { return CosineWindow(n, 0.5, 0.5, 0); }},
    {"MelWeightMatrix", LowerMelWeightMatrix},
    {"STFT", LowerStft},
};

}  // namespace

absl::Span<const Rule> SignalRules() { return kSignalRules; }

}  // namespace troupe::onnx
