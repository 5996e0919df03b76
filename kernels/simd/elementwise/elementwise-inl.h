// Makes a MapFunction from a function of vectors.
#if defined(TROUPE_KERNELS_SIMD_ELEMENTWISE_ELEMENTWISE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TROUPE_KERNELS_SIMD_ELEMENTWISE_ELEMENTWISE_INL_H_
#undef TROUPE_KERNELS_SIMD_ELEMENTWISE_ELEMENTWISE_INL_H_
#else
#define TROUPE_KERNELS_SIMD_ELEMENTWISE_ELEMENTWISE_INL_H_
#endif

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "hwy/highway.h"
#include "kernels/simd/elementwise/elementwise.h"
#include "kernels/simd/vector/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::simd::HWY_NAMESPACE {

// Vector functions see integers, bools and the bits of float16 values all as Ints.

// Converts a mask to bools: 1 or 0 in each lane.
HWY_INLINE Ints Truth(hn::Mask<IntTag> mask) {
  return hn::IfThenElseZero(mask, hn::Set(IntTag(), 1));
}
HWY_INLINE Ints Truth(hn::Mask<FloatTag> mask) { return Truth(hn::RebindMask(IntTag(), mask)); }
// Converts bools to a mask. Any byte but zero is true, since a model file may hold any.
HWY_INLINE hn::Mask<IntTag> IsTrue(Ints bools) { return hn::Gt(bools, hn::Zero(IntTag())); }

namespace detail {

template <class T>
using LaneOf = std::conditional_t<std::is_same_v<T, bool>, uint8_t,
                                  std::conditional_t<std::is_same_v<T, Float16>, uint16_t, T>>;

template <class Lanes>
HWY_INLINE Floats LoadAs(Lanes lanes, const float* from) {
  return lanes.Load(from);
}
template <std::integral T>
HWY_INLINE Ints LoadAs(WholeVector, const T* from) {
  const auto narrow = hn::LoadU(hn::Rebind<T, IntTag>(), from);
  if constexpr (sizeof(T) == sizeof(int32_t)) {
    return narrow;
  } else {
    return hn::PromoteTo(IntTag(), narrow);
  }
}
template <std::integral T>
HWY_INLINE Ints LoadAs(PartVector lanes, const T* from) {
  T padded[kFloatLanes] = {};
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  const hn::Rebind<T, IntTag> d;
  hn::StoreU(hn::MaskedLoad(hn::FirstN(d, lanes.count), d, from), d, padded);
#else
  std::copy_n(from, std::min<size_t>(lanes.count, kFloatLanes), padded);
#endif
  return LoadAs(WholeVector(), padded);
}

template <class Lanes>
HWY_INLINE void StoreAs(Lanes lanes, Floats v, float* to) {
  lanes.Store(v, to);
}
HWY_INLINE void StoreAs(WholeVector, Ints v, int32_t* to) { hn::StoreU(v, IntTag(), to); }
template <std::unsigned_integral T>
HWY_INLINE void StoreAs(WholeVector, Ints v, T* to) {
  const hn::Rebind<T, IntTag> narrow;
  hn::StoreU(hn::DemoteTo(narrow, v), narrow, to);
}
template <class T>
HWY_INLINE void StoreAs(PartVector lanes, Ints v, T* to) {
  T padded[kFloatLanes];
  StoreAs(WholeVector(), v, padded);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  const hn::Rebind<T, IntTag> d;
  hn::BlendedStore(hn::LoadU(d, padded), hn::FirstN(d, lanes.count), d, to);
#else
  std::copy_n(padded, std::min<size_t>(lanes.count, kFloatLanes), to);
#endif
}

// Reads one row of an operand. If the row repeats a single element, it is read from a vector of
// copies, and `index_mask` forces the index to zero. That lets one loop serve every kind of
// broadcasting.
template <class T>
struct RowSource {
  HWY_INLINE RowSource(const MapBlock::Operand& operand, int64_t row, T* copies)
      : data(static_cast<const T*>(operand.data) + row * operand.row_stride),
        index_mask(-operand.step) {
    if (operand.step != 0) return;
    const hn::Rebind<T, FloatTag> d;
    hn::StoreU(hn::Set(d, *data), d, copies);
    data = copies;
  }

  const T* data;
  int64_t index_mask;
};

template <class T>
struct Copies {
  HWY_ALIGN T lanes[kFloatLanes];
};

// Passes `function` as many of the parameters as it takes.
template <auto function, class... Vectors>
HWY_INLINE auto Apply(Floats first, Floats second, Vectors... operands) {
  if constexpr (requires { function(operands...); }) {
    return function(operands...);
  } else if constexpr (requires { function(operands..., first); }) {
    return function(operands..., first);
  } else {
    return function(operands..., first, second);
  }
}

template <auto function, class Out, class... In>
HWY_INLINE void MapRow(Floats first, Floats second, Out* out, int64_t count, RowSource<In>... in) {
  ForEachVector(count, [&](int64_t i, auto lanes) TROUPE_VECTOR_LAMBDA {
    StoreAs(lanes, Apply<function>(first, second, LoadAs(lanes, in.data + (i & in.index_mask))...),
            out + i);
  });
}

template <auto function, class Out, class... In, size_t... index>
HWY_INLINE void MapRows(const MapBlock& block, std::index_sequence<index...>) {
  const Floats first = Splat(block.parameters[0]);
  const Floats second = Splat(block.parameters[1]);
  std::tuple<Copies<In>...> copies;
  for (int64_t row = 0; row < block.rows; ++row) {
    MapRow<function>(first, second, static_cast<Out*>(block.output) + row * block.columns,
                     block.columns,
                     RowSource<In>(block.operands[index], row, std::get<index>(copies).lanes)...);
  }
}

template <auto function, class Out, class... In>
void RunMap(const MapBlock& block) {
  MapRows<function, Out, In...>(block, std::index_sequence_for<In...>());
}

}  // namespace detail

// Rough times for one vector: light work is limited by the cache, and heavy work has an exponential
// or a division.
inline constexpr double kLightNs = 1;
inline constexpr double kHeavyNs = 4;

// `function` takes a vector of each of `In`, and then one for each attribute that is named.
template <auto function, class Out, class... In>
constexpr MapFunction Map(OpId op, double vector_ns = kLightNs, std::optional<FloatKey> first = {},
                          std::optional<FloatKey> second = {}) {
  return {.op = op,
          .output = kDTypeOf<Out>,
          .inputs = {kDTypeOf<In>...},
          .run = detail::RunMap<function, detail::LaneOf<Out>, detail::LaneOf<In>...>,
          .element_ns = vector_ns / kFloatLanes,
          .parameters = {first, second}};
}

}  // namespace troupe::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TROUPE_KERNELS_SIMD_ELEMENTWISE_ELEMENTWISE_INL_H_
