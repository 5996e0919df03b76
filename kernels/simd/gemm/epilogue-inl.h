// What all register tiles do before and after their inner loop: load the bias, then add the
// residual, apply the activation and store.
#if defined(TROUPE_KERNELS_SIMD_GEMM_EPILOGUE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TROUPE_KERNELS_SIMD_GEMM_EPILOGUE_INL_H_
#undef TROUPE_KERNELS_SIMD_GEMM_EPILOGUE_INL_H_
#else
#define TROUPE_KERNELS_SIMD_GEMM_EPILOGUE_INL_H_
#endif

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "hwy/highway.h"
#include "kernels/simd/gemm/epilogue.h"
#include "kernels/simd/vector/math-inl.h"
#include "kernels/simd/vector/rows-inl.h"

// Tiles stay in registers only if every loop over them is unrolled.
#undef TROUPE_UNROLLED
#define TROUPE_UNROLLED HWY_UNROLL(32)

HWY_BEFORE_NAMESPACE();
namespace troupe::simd::HWY_NAMESPACE {

inline constexpr bool kHas32Registers =
    (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3) || HWY_ARCH_ARM_A64;

// Forces a vector that is used several times into a register. Otherwise GCC loads it again for each
// use, as a memory operand.
HWY_INLINE Floats InRegister(Floats v) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  asm("" : "+v"(v.raw));
#endif
  return v;
}

// Prefetches the cache line that lies `offset` floats after `from`. That address need not be valid.
HWY_INLINE void Prefetch(const float* from, int64_t offset) {
  __builtin_prefetch(
      reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(from) + offset * sizeof(float)));
}

// Loads and stores the first `count` lanes of a vector. Unlike with PartVector, that may be all of
// them.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
class FirstLanes {
 public:
  HWY_INLINE explicit FirstLanes(int64_t count)
      : mask_(hn::FirstN(FloatTag(), std::min(count, kFloatLanes))) {}

  HWY_INLINE Floats Load(const float* from) const {
    return hn::MaskedLoad(mask_, FloatTag(), from);
  }
  HWY_INLINE void Store(Floats v, float* to) const { hn::BlendedStore(v, mask_, FloatTag(), to); }

 private:
  hn::Mask<FloatTag> mask_;
};
#else  // Without mask registers, it is cheaper to branch to a plain load or store.
class FirstLanes {
 public:
  HWY_INLINE explicit FirstLanes(int64_t count) : part_{static_cast<size_t>(count)} {}

  HWY_INLINE Floats Load(const float* from) const {
    return HWY_LIKELY(IsWhole()) ? WholeVector().Load(from) : part_.Load(from);
  }
  HWY_INLINE void Store(Floats v, float* to) const {
    HWY_LIKELY(IsWhole()) ? WholeVector().Store(v, to) : part_.Store(v, to);
  }

 private:
  HWY_INLINE bool IsWhole() const { return kFloatLanes == 1 || part_.count >= kFloatLanes; }

  PartVector part_;
};
#endif

template <class Lanes>
HWY_INLINE Floats LoadBias(const Epilogue& epilogue, int64_t column, Lanes lanes) {
  return epilogue.bias != nullptr ? lanes.Load(epilogue.bias + column) : Splat(0);
}

// Adds the residual, applies the activation and stores one vector of columns for the rows from
// `row` on. Only the first `rows` of the sums are stored.
template <int kRows, class Lanes>
HWY_INLINE void StoreSums(Floats (&sums)[kRows], const Epilogue& epilogue, int64_t row,
                          int64_t column, Lanes lanes, int64_t rows = kRows) {
  if (column < epilogue.residual_columns) {
    const FirstLanes present(epilogue.residual_columns - column);
    const int64_t stride = epilogue.residual_stride;
    const float* residual = epilogue.residual + row * stride + column;
    TROUPE_UNROLLED
    for (int r = 0; r < kRows; ++r) {
      if (r < rows) sums[r] = hn::Add(sums[r], present.Load(residual + r * stride));
    }
  }
  if (epilogue.activation.kind == Activation::Kind::kClamp) {
    const Floats low = Splat(epilogue.activation.alpha);
    const Floats high = Splat(epilogue.activation.beta);
    TROUPE_UNROLLED
    for (int r = 0; r < kRows; ++r) sums[r] = Clamped(sums[r], low, high);
  } else if (epilogue.activation.kind == Activation::Kind::kPRelu) {
    const Floats slopes = lanes.Load(epilogue.slopes + column);
    TROUPE_UNROLLED
    for (int r = 0; r < kRows; ++r) sums[r] = LeakyRelu(sums[r], slopes);
  }
  const int64_t stride = epilogue.stride;
  float* output = epilogue.output + row * stride + column;
  TROUPE_UNROLLED
  for (int r = 0; r < kRows; ++r) {
    if (r < rows) lanes.Store(sums[r], output + r * stride);
  }
}

}  // namespace troupe::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TROUPE_KERNELS_SIMD_GEMM_EPILOGUE_INL_H_
