#include <algorithm>
#include <memory>
#include <string_view>

#include "kernels/simd/lambda_kernel.h"
#include "kernels/simd/registry.h"
#include "kernels/simd/vector/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/reduce/lrn.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h, which includes this file once for each target.
#include "hwy/highway.h"
#include "kernels/simd/vector/math-inl.h"
#include "kernels/simd/vector/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::simd::HWY_NAMESPACE {
namespace {

// `squares` has room for a row and for `size` - 1 zeros around it.
void NormalizeLocally(const float* x, int64_t rows, int64_t channels, int64_t size, float scale,
                      float beta, float bias, float* squares, float* y) {
  std::fill_n(squares, channels + size - 1, 0.f);
  for (int64_t row = 0; row < rows; ++row, x += channels, y += channels) {
    ForEachVector(channels, [&](int64_t i, auto lanes) TROUPE_VECTOR_LAMBDA {
      lanes.Store(hn::Mul(lanes.Load(x + i), lanes.Load(x + i)), squares + (size - 1) / 2 + i);
    });
    ForEachVector(channels, [&](int64_t i, auto lanes) TROUPE_VECTOR_LAMBDA {
      Floats sum = lanes.Load(squares + i);
      for (int64_t k = 1; k < size; ++k) sum = hn::Add(sum, lanes.Load(squares + i + k));
      const Floats base = hn::MulAdd(sum, Splat(scale), Splat(bias));
      lanes.Store(hn::Mul(lanes.Load(x + i), Exp(hn::Mul(Splat(-beta), Log(base)))), y + i);
    });
  }
}

}  // namespace
}  // namespace troupe::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::simd {
namespace {

HWY_EXPORT(NormalizeLocally);

class BoundLrn final : public BoundKernel {
 public:
  BoundLrn(Isa isa, const Attributes& attributes)
      : isa_(isa),
        size_(attr::kSize.Of(attributes)),
        scale_(attr::kAlpha.Of(attributes) / size_),
        beta_(attr::kBeta.Of(attributes)),
        bias_(attr::kBias.Of(attributes)) {
    in_place_operands = Operands(0);
  }

  std::string_view name() const override { return "lrn"; }

  absl::Status Run(KernelContext& context) const override {
    const Tensor& x = context.input(0);
    const int64_t channels = x.shape().back();
    const auto normalize = TROUPE_FOR_ISA(isa_, NormalizeLocally);
    context.ParallelForWithScratch(
        x.size() / channels, 20 + 0.6 * channels, (channels + size_) * sizeof(float),
        [&](int64_t begin, int64_t end, std::byte* scratch) {
          normalize(x.data<float>() + begin * channels, end - begin, channels, size_, scale_, beta_,
                    bias_, reinterpret_cast<float*>(scratch),
                    context.output(0).mutable_data<float>() + begin * channels);
        });
    return absl::OkStatus();
  }

 private:
  Isa isa_;
  int64_t size_;
  float scale_;
  float beta_;
  float bias_;
};

absl::StatusOr<std::unique_ptr<Kernel>> PackLrn(PackContext& context) {
  constexpr int64_t kMaxSize = 64;  // Longer windows would mostly add up padding.
  const Attributes& attributes = context.attributes();
  // The power goes through a logarithm, which needs a positive base.
  const bool positive = attr::kBias.Of(attributes) > 0 && attr::kAlpha.Of(attributes) >= 0;
  if (context.input(0).dtype != DType::kFloat32 || !positive ||
      attr::kSize.Of(attributes) > kMaxSize) {
    return nullptr;
  }
  return KernelBoundBy([isa = context.isa()](const NodeView& node) {
    return std::make_unique<BoundLrn>(isa, node.attributes());
  });
}

constexpr Entry kLrnKernels[] = {{OpId::kLrn, PackLrn}};

}  // namespace

absl::Span<const Entry> LrnKernels() { return kLrnKernels; }

}  // namespace troupe::simd
#endif  // HWY_ONCE
