// The fast Fourier transform, of any length, in float64.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>
#include <utility>

#include "graph/base/status.h"
#include "graph/ir/attribute_keys.h"
#include "kernels/reference/registry.h"
#include "kernels/reference/wide.h"

namespace troupe::reference {
namespace {

// std::complex would check every product for infinities, in a library call.
struct ComplexNumber {
  static ComplexNumber AtAngle(double angle) { return {std::cos(angle), std::sin(angle)}; }
  ComplexNumber conjugate() const { return {real, -imaginary}; }
  ComplexNumber operator+(ComplexNumber b) const {
    return {real + b.real, imaginary + b.imaginary};
  }
  ComplexNumber operator-(ComplexNumber b) const {
    return {real - b.real, imaginary - b.imaginary};
  }
  ComplexNumber operator*(ComplexNumber b) const {
    return {real * b.real - imaginary * b.imaginary, real * b.imaginary + imaginary * b.real};
  }

  double real = 0;
  double imaginary = 0;
};

// The forward transform of one length. A length that is not a power of two goes by Bluestein's
// method, which writes the transform as a convolution with a chirp, and pads that to a power of
// two.
class FourierPlan {
 public:
  static absl::StatusOr<FourierPlan> For(KernelContext& context, int64_t length) {
    FourierPlan plan;
    plan.length_ = length;
    const auto count = static_cast<uint64_t>(length);
    plan.size_ =
        static_cast<int64_t>(std::has_single_bit(count) ? count : std::bit_ceil(2 * count));
    const int64_t entries = plan.size_ / 2 + (plan.size_ == length ? 0 : length + plan.size_);
    TROUPE_ASSIGN_OR_RETURN(plan.tables_, context.Allocate(DType::kFloat64, {entries, 2}));
    plan.FillTables();
    return plan;
  }

  // How many numbers Transform needs room for.
  int64_t size() const { return size_; }

  void Transform(ComplexNumber* x) const {
    if (size_ == length_) return TransformPadded(x);
    for (int64_t i = 0; i < length_; ++i) x[i] = x[i] * chirp_[i];
    std::fill(x + length_, x + size_, ComplexNumber{});
    TransformPadded(x);
    // Conjugating before and after a forward transform gives the inverse one.
    for (int64_t i = 0; i < size_; ++i) x[i] = (x[i] * filter_[i]).conjugate();
    TransformPadded(x);
    for (int64_t i = 0; i < length_; ++i) x[i] = x[i].conjugate() * chirp_[i];
  }

 private:
  void FillTables() {
    roots_ = tables_.mutable_data<ComplexNumber>();
    for (int64_t i = 0; i < size_ / 2; ++i) roots_[i] = Clockwise(i, size_);
    if (size_ == length_) return;
    chirp_ = roots_ + size_ / 2;
    filter_ = chirp_ + length_;
    std::fill_n(filter_, size_, ComplexNumber{});
    const ComplexNumber share = {1 / static_cast<double>(size_)};
    // The square of i is kept modulo the chirp's period, so that the angle stays exact.
    for (int64_t i = 0, square = 0; i < length_; ++i) {
      chirp_[i] = Clockwise(square, 2 * length_);
      filter_[i] = filter_[(size_ - i) % size_] = chirp_[i].conjugate() * share;
      square = (square + 2 * i + 1) % (2 * length_);
    }
    TransformPadded(filter_);
  }

  static ComplexNumber Clockwise(int64_t steps, int64_t period) {
    return ComplexNumber::AtAngle(-2 * std::numbers::pi * static_cast<double>(steps) /
                                  static_cast<double>(period));
  }

  // Radix 2, in place, on size_ numbers.
  void TransformPadded(ComplexNumber* x) const {
    for (int64_t i = 1, reversed = 0; i < size_; ++i) {
      int64_t bit = size_ / 2;
      for (; (reversed & bit) != 0; bit /= 2) reversed ^= bit;
      reversed ^= bit;
      if (i < reversed) std::swap(x[i], x[reversed]);
    }
    for (int64_t half = 1, step = size_ / 2; half < size_; half *= 2, step /= 2) {
      for (ComplexNumber* block = x; block < x + size_; block += 2 * half) {
        for (int64_t i = 0; i < half; ++i) {
          const ComplexNumber odd = block[half + i] * roots_[i * step];
          block[half + i] = block[i] - odd;
          block[i] = block[i] + odd;
        }
      }
    }
  }

  int64_t length_ = 0;
  int64_t size_ = 0;
  Tensor tables_;  // Owns the three below.
  ComplexNumber* roots_ = nullptr;
  ComplexNumber* chirp_ = nullptr;
  ComplexNumber* filter_ = nullptr;  // The spectrum of the conjugate chirp, divided by size_.
};

absl::Status RunFft(KernelContext& context) {
  const Tensor& x = context.input(0);
  const int64_t parts = x.shape().back();
  const int64_t length = x.dim(x.rank() - 2);
  const bool inverse = attr::kInverse.Of(context);
  const double scale = inverse ? 1 / static_cast<double>(length) : 1;
  const double sign = inverse ? -1 : 1;
  TROUPE_ASSIGN_OR_RETURN(const FourierPlan plan, FourierPlan::For(context, length));
  const auto transform_rows = [&](int64_t begin, int64_t end, std::byte* scratch) {
    auto* const numbers = reinterpret_cast<ComplexNumber*>(scratch);
    for (int64_t row = begin; row < end && !context.stopped(); ++row) {
      const int64_t first = row * length * parts;
      ForEachWide(x, first, parts, length, [&](int64_t i, double real) { numbers[i] = {real}; });
      if (parts == 2) {
        ForEachWide(x, first + 1, 2, length,
                    [&](int64_t i, double imaginary) { numbers[i].imaginary = sign * imaginary; });
      }
      plan.Transform(numbers);
      for (int64_t i = 0; i < length; ++i) {
        numbers[i] = {scale * numbers[i].real, sign * scale * numbers[i].imaginary};
      }
      Narrow(reinterpret_cast<const double*>(scratch), 2 * length, context.output(0),
             2 * row * length);
    }
  };
  context.ParallelForWithScratch(x.size() / (length * parts), 10 * static_cast<double>(plan.size()),
                                 plan.size() * sizeof(ComplexNumber), transform_rows);
  return absl::OkStatus();
}

constexpr Entry kFourierKernels[] = {{OpId::kFft, RunFft, kTakesHalves}};

}  // namespace

absl::Span<const Entry> FourierKernels() { return kFourierKernels; }

}  // namespace troupe::reference
