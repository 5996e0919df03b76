#include "kernels/simd/sequence/recurrent_cells.h"

#include <limits>

#include "kernels/simd/vector/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/sequence/recurrent_cells.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h, which includes this file once for each target.
#include "hwy/highway.h"
#include "kernels/simd/vector/math-inl.h"
#include "kernels/simd/vector/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::simd::HWY_NAMESPACE {
namespace {

// Sets each vector of `to` to `function` of the vectors at the same index of the rows `from`.
template <class Function, class... Rows>
HWY_INLINE void Assign(float* to, int64_t count, const Function& function, const Rows*... from) {
  ForEachVector(count, [&](int64_t i, auto lanes) TROUPE_VECTOR_LAMBDA {
    lanes.Store(function(lanes.Load(from + i)...), to + i);
  });
}

HWY_INLINE Floats GateValue(GateFunction::Kind kind, Floats x, Floats alpha, Floats beta) {
  switch (kind) {
    case GateFunction::kSigmoid:
      return Sigmoid(x);
    case GateFunction::kTanh:
      return Tanh(x);
    case GateFunction::kRelu:
      return AtLeast(x, Splat(0));
    case GateFunction::kAffine:
      return hn::MulAdd(alpha, x, beta);
    case GateFunction::kLeakyRelu:
      return LeakyRelu(x, alpha);
    case GateFunction::kThresholdedRelu:
      return hn::IfThenElseZero(hn::Gt(x, alpha), x);
    case GateFunction::kScaledTanh:
      return hn::Mul(alpha, Tanh(hn::Mul(beta, x)));
    case GateFunction::kHardSigmoid:
      return HardSigmoid(x, alpha, beta);
    case GateFunction::kElu:
      return Elu(x, alpha);
    case GateFunction::kSoftsign:
      return hn::Div(x, hn::Add(Splat(1), hn::Abs(x)));
    case GateFunction::kSoftplus:
      break;
  }
  return Softplus(x);
}

HWY_NOINLINE void Activate(GateFunction function, float clip, const float* from, int64_t count,
                           float* to) {
  const auto activated = [&](Floats x) TROUPE_VECTOR_LAMBDA {
    return GateValue(function.kind, Clamped(x, Splat(-clip), Splat(clip)), Splat(function.alpha),
                     Splat(function.beta));
  };
  Assign(to, count, activated, from);
}

void ActivateGate(const CellStep& step, int function, float* gate) {
  Activate(step.recurrence->functions[step.direction][function], step.recurrence->clip, gate,
           step.hidden, gate);
}

void MultiplyBy(const float* factors, int64_t count, float* to) {
  Assign(
      to, count, [](Floats a, Floats b) TROUPE_VECTOR_LAMBDA { return hn::Mul(a, b); }, to,
      factors);
}

void AdvanceLstm(const CellStep& step) {
  const int64_t n = step.hidden;
  const auto open = [&](int block) HWY_ATTR {
    float* gate = step.gates + block * n;
    if (step.peepholes != nullptr) {
      const auto peep = [](Floats p, Floats c, Floats sum)
                            TROUPE_VECTOR_LAMBDA { return hn::MulAdd(p, c, sum); };
      Assign(gate, n, peep, step.peepholes + block * n, step.c, gate);
    }
    ActivateGate(step, 0, gate);
    return gate;
  };
  const bool coupled = step.recurrence->input_forget;
  const float limit = step.recurrence->cell_clip;
  const auto update = [&](Floats c, Floats input, Floats forget, Floats next) TROUPE_VECTOR_LAMBDA {
    const Floats kept = hn::Mul(c, coupled ? hn::Sub(Splat(1), input) : forget);
    return Clamped(hn::MulAdd(input, next, kept), Splat(-limit), Splat(limit));
  };
  float* candidate = step.gates + 3 * n;
  ActivateGate(step, 1, candidate);
  Assign(step.c, n, update, step.c, open(0), open(2), candidate);
  Activate(step.recurrence->functions[step.direction][2], std::numeric_limits<float>::infinity(),
           step.c, n, step.h);
  MultiplyBy(open(1), n, step.h);
}

void OpenGruGates(const CellStep& step) {
  float* reset = step.gates + step.hidden;
  ActivateGate(step, 0, step.gates);
  ActivateGate(step, 0, reset);
  if (!step.recurrence->linear_before_reset) MultiplyBy(step.h, step.hidden, reset);
}

void AdvanceGru(const CellStep& step) {
  const int64_t n = step.hidden;
  float* candidate = step.gates + 2 * n;
  if (step.recurrence->linear_before_reset) MultiplyBy(step.gates + n, n, candidate);
  const auto add = [](Floats a, Floats b) TROUPE_VECTOR_LAMBDA { return hn::Add(a, b); };
  Assign(candidate, n, add, candidate, step.from_input + 2 * n);
  ActivateGate(step, 1, candidate);
  const auto blend = [](Floats update, Floats h, Floats next) TROUPE_VECTOR_LAMBDA {
    return hn::MulAdd(update, h, hn::Mul(hn::Sub(Splat(1), update), next));
  };
  Assign(step.h, n, blend, step.gates, step.h, candidate);
}

void AdvanceCell(const CellStep& step) {
  const Recurrence& recurrence = *step.recurrence;
  if (recurrence.cell == Cell::kLstm) return AdvanceLstm(step);
  if (recurrence.cell == Cell::kGru) return AdvanceGru(step);
  Activate(recurrence.functions[step.direction][0], recurrence.clip, step.gates, step.hidden,
           step.h);
}

const CellFunctions& CellTable() {
  static constexpr CellFunctions kFunctions = {OpenGruGates, AdvanceCell};
  return kFunctions;
}

}  // namespace
}  // namespace troupe::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::simd {

HWY_EXPORT(CellTable);

const CellFunctions& CellFunctions::For(Isa isa) { return TROUPE_FOR_ISA(isa, CellTable)(); }

}  // namespace troupe::simd
#endif  // HWY_ONCE
