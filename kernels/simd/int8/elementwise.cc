// Elementwise operators with 8-bit inputs and output: table look-ups, sums, differences and
// products.
#include <algorithm>
#include <cstdint>
#include <memory>
#include <string_view>

#include "graph/base/dims.h"
#include "kernels/common/broadcast.h"
#include "kernels/simd/int8/scales.h"
#include "kernels/simd/lambda_kernel.h"
#include "kernels/simd/registry.h"
#include "kernels/simd/vector/dispatch.h"
#include "kernels/simd/vector/sizes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/int8/elementwise.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h, which includes this file once for each target.
#include "hwy/highway.h"
#include "kernels/simd/int8/int8-inl.h"

#ifndef TROUPE_KERNELS_SIMD_INT8_ELEMENTWISE_ONCE_
#define TROUPE_KERNELS_SIMD_INT8_ELEMENTWISE_ONCE_
namespace troupe::simd {
namespace {

// The operands of a binary operator. With a and b taken minus their zero points, the output is the
// nearest integer to
//   a * (b * product_factor + a_factor) + (b * b_factor + output.zero).
struct Int8Binary {
  const uint8_t* data[2];
  Int8Input inputs[2];
  float a_factor = 0;
  float b_factor = 0;
  float product_factor = 0;
  Int8Output output;
  uint8_t* results;
};

}  // namespace
}  // namespace troupe::simd
#endif

HWY_BEFORE_NAMESPACE();
namespace troupe::simd::HWY_NAMESPACE {
namespace {

void LookUpRow(const uint8_t* table, const uint8_t* from, int64_t count, uint8_t* to) {
  int64_t i = 0;
  // A shuffle covers only 16 entries, so the table takes 16 of them. That beats scalar loads only
  // with wide vectors.
  if constexpr (kByteLanes >= 32) {
    const ByteTag d;
    for (; i + kByteLanes <= count; i += kByteLanes) {
      Bytes index = hn::LoadU(d, from + i);
      Bytes found = hn::Zero(d);
      HWY_UNROLL(16)
      for (int part = 0; part < 256; part += 16) {
        // Indices from 16 on get their top bit set, which makes the shuffle give zero for them.
        const Bytes within = hn::SaturatedAdd(index, hn::Set(d, 0x70));
        found = hn::Or(found, hn::TableLookupBytesOr0(hn::LoadDup128(d, table + part), within));
        index = hn::Sub(index, hn::Set(d, 16));
      }
      hn::StoreU(found, d, to + i);
    }
  }
  for (; i < count; ++i) to[i] = table[from[i]];
}

// The flags say whether an operand repeats one element along each row.
template <bool kRepeatsA, bool kRepeatsB>
void CombineInt8Rows(const Int8Binary& given, const BroadcastBlock& where) {
  // Local copies, since the compiler must assume that byte stores can change the originals.
  const Int8Binary pair = given;
  const BroadcastBlock block = where;
  const Floats low = Splat(pair.output.low);
  const Floats high = Splat(pair.output.high);
  for (int64_t row = 0; row < block.rows; ++row) {
    const uint8_t* from[] = {pair.data[0] + block.operands[0].RowStart(row),
                             pair.data[1] + block.operands[1].RowStart(row)};
    const auto load = [&](int which, bool repeats, int64_t i, int64_t count) TROUPE_VECTOR_LAMBDA {
      const Int8Input& input = pair.inputs[which];
      return repeats ? Splat(static_cast<float>((*from[which] ^ input.flip) - input.zero))
                     : LoadCentered(from[which] + i, count, input);
    };
    uint8_t* to = pair.results + block.offset + row * block.columns;
    ForEachVector(block.columns, [&](int64_t i, auto lanes) TROUPE_VECTOR_LAMBDA {
      const Floats a = load(0, kRepeatsA, i, LaneCount(lanes));
      const Floats b = load(1, kRepeatsB, i, LaneCount(lanes));
      const Floats steps =
          hn::MulAdd(a, hn::MulAdd(b, Splat(pair.product_factor), Splat(pair.a_factor)),
                     hn::MulAdd(b, Splat(pair.b_factor), Splat(pair.output.zero)));
      StoreRounded(steps, low, high, to + i, LaneCount(lanes));
    });
  }
}

// Handles short rows when operand `which` is the same in all of them, as when an image is combined
// with one value for each channel. It repeats that operand, so that many rows can be computed as
// one. Returns false if the block is not of this kind.
bool CombineWithPattern(const Int8Binary& given, const BroadcastBlock& block, int which) {
  constexpr int64_t kPatternBytes = 1024;
  const BroadcastBlock::Operand& pattern = block.operands[which];
  const BroadcastBlock::Operand& dense = block.operands[1 - which];
  if (block.columns >= 64 || block.rows < 8 || pattern.row_stride != 0 || pattern.step != 1 ||
      dense.row_stride != block.columns || dense.step != 1) {
    return false;
  }
  uint8_t repeated[kPatternBytes];
  const int64_t joined = std::min(kPatternBytes / 16 / block.columns * 16, block.rows);
  for (int64_t row = 0; row < joined; ++row) {
    std::copy_n(given.data[which] + pattern.offset, block.columns, repeated + row * block.columns);
  }
  Int8Binary pair = given;
  pair.data[which] = repeated;
  for (int64_t row = 0; row < block.rows; row += joined) {
    BroadcastBlock line = {.offset = block.offset + row * block.columns,
                           .rows = 1,
                           .columns = std::min(joined, block.rows - row) * block.columns};
    line.operands[1 - which].offset = dense.RowStart(row);
    CombineInt8Rows<false, false>(pair, line);
  }
  return true;
}

void CombineInt8(const Int8Binary& pair, const BroadcastBlock& block) {
  if (CombineWithPattern(pair, block, 0) || CombineWithPattern(pair, block, 1)) return;
  const bool repeats_a = block.operands[0].step == 0;
  if (block.operands[1].step == 0) {
    return (repeats_a ? CombineInt8Rows<true, true> : CombineInt8Rows<false, true>)(pair, block);
  }
  (repeats_a ? CombineInt8Rows<true, false> : CombineInt8Rows<false, false>)(pair, block);
}

}  // namespace
}  // namespace troupe::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::simd {
namespace {

HWY_EXPORT(LookUpRow);
HWY_EXPORT(CombineInt8);

class BoundLookup final : public BoundKernel {
 public:
  explicit BoundLookup(Isa isa) : look_up_(TROUPE_FOR_ISA(isa, LookUpRow)) {
    in_place_operands = Operands(0);
  }

  std::string_view name() const override { return "int8 lookup"; }

  absl::Status Run(KernelContext& context) const override {
    const Tensor& x = context.input(0);
    context.ParallelFor(DivideUp(x.size(), kChunk), kChunkNs, [&](int64_t begin, int64_t end) {
      const int64_t first = begin * kChunk;
      look_up_(context.input(1).data<uint8_t>(), x.data<uint8_t>() + first,
               std::min(end * kChunk, x.size()) - first,
               context.output(0).mutable_data<uint8_t>() + first);
    });
    return absl::OkStatus();
  }

 private:
  static constexpr int64_t kChunk = 1024;
  static constexpr double kChunkNs = 100;

  void (*look_up_)(const uint8_t*, const uint8_t*, int64_t, uint8_t*);
};

// Fills in everything but the addresses. The operands' scales must be constants.
Int8Binary Int8BinaryOf(const NodeView& node) {
  const Attributes& attributes = node.attributes();
  if (node.node().Is(OpId::kScaledAdd)) {
    const DType dtype = node.input(0).dtype;
    Int8Binary pair = {.inputs = {Int8Input(dtype), Int8Input(dtype)},
                       .a_factor = attr::kAFactor.Of(attributes),
                       .b_factor = attr::kBFactor.Of(attributes),
                       .output = Int8Output::Of(dtype)};
    pair.output.zero = attr::kShift.Of(attributes);
    return pair;
  }
  Int8Binary pair = {.inputs = {Int8Input(node, 0), Int8Input(node, 1)},
                     .output = Int8Output::Of(attributes)};
  const float a_factor = pair.inputs[0].scale / pair.output.scale;
  if (node.node().Is(OpId::kQuantizedMul)) {
    pair.product_factor = a_factor * pair.inputs[1].scale;
  } else {
    pair.a_factor = a_factor;
    pair.b_factor = pair.inputs[1].scale / pair.output.scale;
    if (node.node().Is(OpId::kQuantizedSub)) pair.b_factor = -pair.b_factor;
  }
  return pair;
}

class BoundInt8Binary final : public BoundKernel {
 public:
  BoundInt8Binary(Isa isa, const Int8Binary& pair, const Shape& output, const Shape& a,
                  const Shape& b)
      : combine_(TROUPE_FOR_ISA(isa, CombineInt8)), pair_(pair), broadcasting_(output, {&a, &b}) {
    if (a == output) in_place_operands |= Operands(0);
    if (b == output) in_place_operands |= Operands(1);
  }

  std::string_view name() const override { return "int8 elementwise"; }

  absl::Status Run(KernelContext& context) const override {
    Int8Binary pair = pair_;
    for (const int i : {0, 1}) pair.data[i] = context.input(i).data<uint8_t>();
    pair.results = context.output(0).mutable_data<uint8_t>();
    broadcasting_.ForEachBlock(context, kElementNs,
                               [&](const BroadcastBlock& block) { combine_(pair, block); });
    return absl::OkStatus();
  }

 private:
  static constexpr double kElementNs = 0.12;

  void (*combine_)(const Int8Binary&, const BroadcastBlock&);
  Int8Binary pair_;
  Broadcasting broadcasting_;
};

absl::StatusOr<std::unique_ptr<Kernel>> PackLookup(PackContext& context) {
  return KernelBoundBy(
      [isa = context.isa()](const NodeView&) { return std::make_unique<BoundLookup>(isa); });
}

absl::StatusOr<std::unique_ptr<Kernel>> PackInt8Binary(PackContext& context) {
  return KernelBoundBy([isa = context.isa(), pair = Int8BinaryOf(context)](const NodeView& node) {
    return std::make_unique<BoundInt8Binary>(isa, pair, node.output_shape(0), node.input_shape(0),
                                             node.input_shape(1));
  });
}

constexpr Entry kInt8ElementwiseKernels[] = {{OpId::kLookup, PackLookup},
                                             {OpId::kScaledAdd, PackInt8Binary},
                                             {OpId::kQuantizedAdd, PackInt8Binary},
                                             {OpId::kQuantizedSub, PackInt8Binary},
                                             {OpId::kQuantizedMul, PackInt8Binary}};

}  // namespace

absl::Span<const Entry> Int8ElementwiseKernels() { return kInt8ElementwiseKernels; }

}  // namespace troupe::simd
#endif  // HWY_ONCE
