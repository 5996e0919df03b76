// Elementwise operators from bytes to bytes: tables, sums, differences and products.
#include <algorithm>
#include <cstdint>
#include <memory>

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

#ifndef TROUPE_KERNELS_SIMD_BYTE_MAPS_ONCE_
#define TROUPE_KERNELS_SIMD_BYTE_MAPS_ONCE_
namespace troupe::simd {
namespace {

// With a and b less their zero points, the output is the nearest integer to
//   a * (b * product_factor + a_factor) + (b * b_factor + output.zero).
struct BytePair {
  const uint8_t* data[2];
  ByteInput inputs[2];
  float a_factor = 0;
  float b_factor = 0;
  float product_factor = 0;
  ByteOutput output;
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
  // A shuffle looks up 16 entries, so with narrow vectors it is no quicker than a load.
  if constexpr (kByteLanes >= 32) {
    const ByteTag d;
    for (; i + kByteLanes <= count; i += kByteLanes) {
      Bytes index = hn::LoadU(d, from + i);
      Bytes found = hn::Zero(d);
      HWY_UNROLL(16)
      for (int part = 0; part < 256; part += 16) {
        // Sets the top bit, for which the shuffle gives zero, of every index from 16 on.
        const Bytes within = hn::SaturatedAdd(index, hn::Set(d, 0x70));
        found = hn::Or(found, hn::TableLookupBytesOr0(hn::LoadDup128(d, table + part), within));
        index = hn::Sub(index, hn::Set(d, 16));
      }
      hn::StoreU(found, d, to + i);
    }
  }
  for (; i < count; ++i) to[i] = table[from[i]];
}

// Each operand is a row, or one element repeated.
template <bool kRepeatsA, bool kRepeatsB>
void CombineByteRows(const BytePair& given, const BroadcastBlock& place) {
  const BytePair pair = given;  // Stores of bytes could change the originals.
  const BroadcastBlock block = place;
  const Floats low = Splat(pair.output.low);
  const Floats high = Splat(pair.output.high);
  for (int64_t row = 0; row < block.rows; ++row) {
    const uint8_t* from[] = {pair.data[0] + block.operands[0].RowStart(row),
                             pair.data[1] + block.operands[1].RowStart(row)};
    const auto load = [&](int which, bool repeats, int64_t i, int64_t count) TROUPE_VECTOR_LAMBDA {
      const ByteInput& input = pair.inputs[which];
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

// Joins short rows into long ones, if operand `which` has one row for all, which it then repeats.
// That is how an image meets a value for each channel.
bool CombineWithPattern(const BytePair& given, const BroadcastBlock& block, int which) {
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
  BytePair pair = given;
  pair.data[which] = repeated;
  for (int64_t row = 0; row < block.rows; row += joined) {
    BroadcastBlock line = {.offset = block.offset + row * block.columns,
                           .rows = 1,
                           .columns = std::min(joined, block.rows - row) * block.columns};
    line.operands[1 - which].offset = dense.RowStart(row);
    CombineByteRows<false, false>(pair, line);
  }
  return true;
}

void CombineBytes(const BytePair& pair, const BroadcastBlock& block) {
  if (CombineWithPattern(pair, block, 0) || CombineWithPattern(pair, block, 1)) return;
  const bool repeats_a = block.operands[0].step == 0;
  if (block.operands[1].step == 0) {
    return (repeats_a ? CombineByteRows<true, true> : CombineByteRows<false, true>)(pair, block);
  }
  (repeats_a ? CombineByteRows<true, false> : CombineByteRows<false, false>)(pair, block);
}

}  // namespace
}  // namespace troupe::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::simd {
namespace {

HWY_EXPORT(LookUpRow);
HWY_EXPORT(CombineBytes);

class BoundLookup final : public BoundKernel {
 public:
  explicit BoundLookup(Isa isa) : look_up_(TROUPE_FOR_ISA(isa, LookUpRow)) {
    in_place_operands = Operands(0);
  }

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

// All but the addresses. The scales of the operands are constants.
BytePair BytePairOf(const NodeView& node) {
  const Attributes& attributes = node.attributes();
  if (node.node().Is(OpId::kScaledAdd)) {
    const DType dtype = node.input(0).dtype;
    BytePair pair = {.inputs = {ByteInput(dtype), ByteInput(dtype)},
                     .a_factor = attr::kAFactor.Of(attributes),
                     .b_factor = attr::kBFactor.Of(attributes),
                     .output = ByteOutput::Of(dtype)};
    pair.output.zero = attr::kShift.Of(attributes);
    return pair;
  }
  BytePair pair = {.inputs = {ByteInput(node, 0), ByteInput(node, 1)},
                   .output = ByteOutput::Of(attributes)};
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

class BoundBytePair final : public BoundKernel {
 public:
  BoundBytePair(Isa isa, const BytePair& pair, const Shape& output, const Shape& a, const Shape& b)
      : combine_(TROUPE_FOR_ISA(isa, CombineBytes)), pair_(pair), broadcasting_(output, {&a, &b}) {
    if (a == output) in_place_operands |= Operands(0);
    if (b == output) in_place_operands |= Operands(1);
  }

  absl::Status Run(KernelContext& context) const override {
    BytePair pair = pair_;
    for (const int i : {0, 1}) pair.data[i] = context.input(i).data<uint8_t>();
    pair.results = context.output(0).mutable_data<uint8_t>();
    broadcasting_.ForEachBlock(context, kElementNs,
                               [&](const BroadcastBlock& block) { combine_(pair, block); });
    return absl::OkStatus();
  }

 private:
  static constexpr double kElementNs = 0.12;

  void (*combine_)(const BytePair&, const BroadcastBlock&);
  BytePair pair_;
  Broadcasting broadcasting_;
};

absl::StatusOr<std::unique_ptr<Kernel>> PackLookup(PackContext& context) {
  return KernelBoundBy(
      [isa = context.isa()](const NodeView&) { return std::make_unique<BoundLookup>(isa); });
}

absl::StatusOr<std::unique_ptr<Kernel>> PackBytePair(PackContext& context) {
  return KernelBoundBy([isa = context.isa(), pair = BytePairOf(context)](const NodeView& node) {
    return std::make_unique<BoundBytePair>(isa, pair, node.output_shape(0), node.input_shape(0),
                                           node.input_shape(1));
  });
}

constexpr Entry kByteMapKernels[] = {{OpId::kLookup, PackLookup},
                                     {OpId::kScaledAdd, PackBytePair},
                                     {OpId::kQuantizedAdd, PackBytePair},
                                     {OpId::kQuantizedSub, PackBytePair},
                                     {OpId::kQuantizedMul, PackBytePair}};

}  // namespace

absl::Span<const Entry> ByteMapKernels() { return kByteMapKernels; }

}  // namespace troupe::simd
#endif  // HWY_ONCE
