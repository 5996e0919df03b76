#include "graph/ops/layers/recurrent.h"

#include <algorithm>
#include <cmath>

#include "kernels/common/sequence_lengths.h"
#include "kernels/reference/activations.h"
#include "kernels/reference/registry.h"
#include "kernels/reference/wide.h"

namespace troupe::reference {
namespace {

double ApplyGateFunction(const GateFunction& function, double x) {
  const auto [kind, alpha, beta] = function;
  switch (kind) {
    case GateFunction::kSigmoid:
      return SigmoidOf(x);
    case GateFunction::kTanh:
      return std::tanh(x);
    case GateFunction::kRelu:
      return Larger(x, 0.0);
    case GateFunction::kAffine:
      return alpha * x + beta;
    case GateFunction::kLeakyRelu:
      return LeakyReluOf(x, alpha);
    case GateFunction::kThresholdedRelu:
      return x > alpha ? x : 0;
    case GateFunction::kScaledTanh:
      return alpha * std::tanh(beta * x);
    case GateFunction::kHardSigmoid:
      return HardSigmoidOf(x, alpha, beta);
    case GateFunction::kElu:
      return EluOf(x, alpha);
    case GateFunction::kSoftsign:
      return x / (1 + std::abs(x));
    case GateFunction::kSoftplus:
      break;
  }
  return SoftplusOf(x);
}

// Takes one sequence through the layer in one direction.
class SequenceWalk {
 public:
  using enum RecurrentOperand::Index;

  // The rows of `work`, each of which holds `hidden` doubles.
  static constexpr int kWorkRows = 4;

  SequenceWalk(KernelContext& context, const Recurrence& recurrence, int direction, double* work)
      : context_(context),
        recurrence_(recurrence),
        direction_(direction),
        hidden_(context.input(kR).dim(2)),
        h_(work),
        c_(h_ + hidden_),
        next_h_(c_ + hidden_),
        reset_h_(next_h_ + hidden_) {}

  void Run(int64_t sequence, int64_t length) {
    const int64_t steps = context_.input(kX).dim(0);
    const int64_t batch = context_.input(kX).dim(1);
    const int64_t state = (direction_ * batch + sequence) * hidden_;
    for (int64_t unit = 0; unit < hidden_; ++unit) {
      h_[unit] = OrZero(kInitialH, state + unit);
      c_[unit] = OrZero(kInitialC, state + unit);
    }
    for (int64_t i = 0; i < steps && !context_.stopped(); ++i) {
      const int64_t step = recurrence_.runs_backwards(direction_) ? steps - 1 - i : i;
      if (step < length) {
        x_row_ = step * batch + sequence;
        Advance();
      } else {
        std::fill_n(next_h_, hidden_, 0.0);
      }
      Narrow(next_h_, hidden_, context_.output(0),
             step * recurrence_.directions * batch * hidden_ + state);
    }
    Narrow(h_, hidden_, context_.output(1), state);
    if (recurrence_.cell == Cell::kLstm) Narrow(c_, hidden_, context_.output(2), state);
  }

 private:
  void Advance() {
    for (int64_t unit = 0; recurrence_.cell == Cell::kGru && unit < hidden_; ++unit) {
      reset_h_[unit] = Gate(0, Sum(1, unit)) * h_[unit];
    }
    for (int64_t unit = 0; unit < hidden_; ++unit) {
      next_h_[unit] = recurrence_.cell == Cell::kLstm  ? LstmUnit(unit)
                      : recurrence_.cell == Cell::kGru ? GruUnit(unit)
                                                       : Gate(0, Sum(0, unit));
    }
    std::copy_n(next_h_, hidden_, h_);
  }

  double GruUnit(int64_t unit) const {
    const double update = Gate(0, Sum(0, unit));
    const double from_state = recurrence_.linear_before_reset
                                  ? Gate(0, Sum(1, unit)) * FromState(2, unit, h_)
                                  : FromState(2, unit, reset_h_);
    return (1 - update) * Gate(1, FromInput(2, unit) + from_state) + update * h_[unit];
  }

  double LstmUnit(int64_t unit) {
    double& c = c_[unit];
    const auto gate = [&](int block) {
      const double peephole = OrZero(kPeepholes, (direction_ * 3 + block) * hidden_ + unit);
      return Gate(0, Sum(block, unit) + peephole * c);
    };
    const double input = gate(0);
    const double forget = recurrence_.input_forget ? 1 - input : gate(2);
    const double limit = recurrence_.cell_clip;
    c = Smaller(Larger(forget * c + input * Gate(1, Sum(3, unit)), -limit), limit);
    return gate(1) * ApplyGateFunction(recurrence_.functions[direction_][2], c);
  }

  double Gate(int function, double sum) const {
    const double clip = recurrence_.clip;
    return ApplyGateFunction(recurrence_.functions[direction_][function],
                             Smaller(Larger(sum, -clip), clip));
  }

  double Sum(int block, int64_t unit) const {
    return FromInput(block, unit) + FromState(block, unit, h_);
  }

  double FromInput(int block, int64_t unit) const {
    const Tensor& x = context_.input(kX);
    const int64_t width = x.dim(2);
    double sum = Bias(0, block, unit);
    ForEachWide(context_.input(kW), WeightRow(block, unit) * width, 1, width,
                [&](int64_t i, double w) { sum += w * ReadWide(x, x_row_ * width + i); });
    return sum;
  }

  double FromState(int block, int64_t unit, const double* state) const {
    double sum = Bias(1, block, unit);
    ForEachWide(context_.input(kR), WeightRow(block, unit) * hidden_, 1, hidden_,
                [&](int64_t i, double r) { sum += r * state[i]; });
    return sum;
  }

  int64_t WeightRow(int block, int64_t unit) const {
    return (direction_ * GateCount(recurrence_.cell) + block) * hidden_ + unit;
  }

  // The first half of a direction's biases goes with w, and the second with r.
  double Bias(int half, int block, int64_t unit) const {
    const int gates = GateCount(recurrence_.cell);
    return OrZero(kBias, ((direction_ * 2 + half) * gates + block) * hidden_ + unit);
  }

  double OrZero(int operand, int64_t index) const {
    return context_.has_input(operand) ? ReadWide(context_.input(operand), index) : 0;
  }

  KernelContext& context_;
  const Recurrence& recurrence_;
  int direction_;
  int64_t hidden_;
  int64_t x_row_ = 0;
  double* h_;
  double* c_;
  double* next_h_;
  double* reset_h_;
};

template <Cell cell>
absl::Status RunRecurrent(KernelContext& context) {
  TROUPE_ASSIGN_OR_RETURN(const Recurrence recurrence, Recurrence::Of(cell, context.attributes()));
  const SequenceLengths lengths(context);
  TROUPE_RETURN_IF_ERROR(lengths.Validate());
  const Shape& state = context.output(1).shape();
  TROUPE_ASSIGN_OR_RETURN(Tensor work,
                          context.Allocate(DType::kFloat64, {SequenceWalk::kWorkRows, state[2]}));
  for (int direction = 0; direction < recurrence.directions; ++direction) {
    SequenceWalk walk(context, recurrence, direction, work.mutable_data<double>());
    for (int64_t sequence = 0; sequence < state[1]; ++sequence) {
      walk.Run(sequence, lengths.Of(sequence));
    }
  }
  return absl::OkStatus();
}

constexpr Entry kRecurrentKernels[] = {
    {OpId::kRnn, RunRecurrent<Cell::kRnn>, kTakesHalves},
    {OpId::kGru, RunRecurrent<Cell::kGru>, kTakesHalves},
    {OpId::kLstm, RunRecurrent<Cell::kLstm>, kTakesHalves},
};

}  // namespace

absl::Span<const Entry> RecurrentKernels() { return kRecurrentKernels; }

}  // namespace troupe::reference
