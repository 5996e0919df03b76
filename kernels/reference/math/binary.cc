#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <functional>
#include <string>

#include "absl/functional/function_ref.h"
#include "graph/ir/attribute_keys.h"
#include "kernels/common/broadcast.h"
#include "kernels/common/string_allowance.h"
#include "kernels/reference/registry.h"
#include "kernels/reference/wide.h"

namespace troupe::reference {
namespace {

// A piece of one output row, of at most kWideChunk elements. Each operand's offset is that of its
// element for the start of the piece.
using Piece = BroadcastBlock;

absl::Status ForEachPiece(KernelContext& context, absl::FunctionRef<void(const Piece&)> visit) {
  const Shape* shapes[kMaxElementwiseOperands];
  for (int i = 0; i < context.num_inputs(); ++i) shapes[i] = &context.input(i).shape();
  const Broadcasting broadcasting(context.output(0).shape(),
                                  absl::MakeSpan(shapes, context.num_inputs()));
  broadcasting.ForEachBlock(context, 2, [&](const BroadcastBlock& block) {
    Piece piece = block;
    for (int64_t row = 0; row < block.rows; ++row) {
      for (int64_t column = 0; column < block.columns; column += kWideChunk) {
        piece.offset = block.offset + row * block.columns + column;
        piece.columns = std::min(kWideChunk, block.columns - column);
        for (int i = 0; i < kMaxElementwiseOperands; ++i) {
          const BroadcastBlock::Operand& operand = block.operands[i];
          piece.operands[i].offset = operand.RowStart(row) + column * operand.step;
        }
        visit(piece);
      }
    }
  });
  return absl::OkStatus();
}

// `combine` leaves its results in place of the first operand's elements.
template <class Wide>
absl::Status CombineChunks(KernelContext& context,
                           absl::FunctionRef<void(Wide*, const Wide*, int64_t)> combine) {
  return ForEachPiece(context, [&](const Piece& piece) {
    Wide chunks[2][kWideChunk];
    for (int i = 0; i < 2; ++i) {
      const Piece::Operand& operand = piece.operands[i];
      Widen(context.input(i), operand.offset, operand.step, piece.columns, chunks[i]);
    }
    combine(chunks[0], chunks[1], piece.columns);
    Narrow(chunks[0], piece.columns, context.output(0), piece.offset);
  });
}

template <class Wide, auto function>
absl::Status CombineAs(KernelContext& context) {
  return CombineChunks<Wide>(context, [](Wide* a, const Wide* b, int64_t count) {
    for (int64_t i = 0; i < count; ++i) a[i] = function(a[i], b[i]);
  });
}

template <auto function>
absl::Status CombineNumbers(KernelContext& context) {
  return VisitWide(context.input(0).dtype(),
                   [&]<class Wide>(Wide) { return CombineAs<Wide, function>(context); });
}

template <auto function>
absl::Status Divide(KernelContext& context) {
  TROUPE_RETURN_IF_ERROR(CheckDivisor(context.input(1)));
  return CombineNumbers<function>(context);
}

absl::Status ScaledAdd(KernelContext& context) {
  const float a_factor = attr::kAFactor.Of(context);
  const float b_factor = attr::kBFactor.Of(context);
  const float shift = attr::kShift.Of(context);
  return CombineChunks<double>(context, [&](double* a, const double* b, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      const float rest = std::fma(static_cast<float>(b[i]), b_factor, shift);
      a[i] = std::nearbyint(std::fma(static_cast<float>(a[i]), a_factor, rest));
    }
  });
}

constexpr auto kFlooredQuotient = []<class Wide>(Wide a, Wide b) -> Wide {
  if constexpr (std::integral<Wide>) {
    return kQuotient(a, b) - (kFlooredMod(a, b) != kTruncatedMod(a, b));
  } else {
    return std::floor(a / b);
  }
};

absl::Status RunMod(KernelContext& context) {
  const bool truncated = attr::kTruncated.Of(context);
  return truncated ? Divide<kTruncatedMod>(context) : Divide<kFlooredMod>(context);
}

// The quotient of floats is rounded to their own precision before it is floored, as in TensorFlow.
absl::Status RunFloorDiv(KernelContext& context) {
  if (context.input(0).dtype() != DType::kFloat32) return Divide<kFlooredQuotient>(context);
  return CombineAs<double, [](double a, double b) {
    return std::floor(static_cast<float>(a / b));
  }>(context);
}

absl::Status RunPow(KernelContext& context) {
  if (IsInteger(context.input(0).dtype()) && IsInteger(context.input(1).dtype())) {
    return CombineAs<int64_t, IntegerPower>(context);
  }
  return CombineAs<double, [](double a, double b) { return std::pow(a, b); }>(context);
}

uint64_t ShiftedLeft(uint64_t a, uint64_t b) { return b < 64 ? a << b : 0; }

absl::Status RunShiftRight(KernelContext& context) {
  constexpr auto kShift = [](auto a, auto b) {
    return static_cast<uint64_t>(b) < 64 ? a >> b : a >> 63 >> 1;
  };
  return context.input(0).dtype() == DType::kUInt64 ? CombineAs<uint64_t, kShift>(context)
                                                    : CombineAs<int64_t, kShift>(context);
}

template <class T>
const T& OperandAt(KernelContext& context, const Piece& piece, int operand, int64_t column) {
  const Piece::Operand& place = piece.operands[operand];
  return context.input(operand).data<T>()[place.offset + column * place.step];
}

template <auto compare>
absl::Status CompareAnything(KernelContext& context) {
  if (context.input(0).dtype() != DType::kString) return CombineNumbers<compare>(context);
  return ForEachPiece(context, [&](const Piece& piece) {
    for (int64_t i = 0; i < piece.columns; ++i) {
      context.output(0).mutable_data<bool>()[piece.offset + i] =
          compare(OperandAt<std::string>(context, piece, 0, i),
                  OperandAt<std::string>(context, piece, 1, i));
    }
  });
}

absl::Status RunJoinStrings(KernelContext& context) {
  return ForEachPiece(context, [&](const Piece& piece) {
    for (int64_t i = 0; i < piece.columns; ++i) {
      std::string& joined = context.output(0).mutable_data<std::string>()[piece.offset + i];
      StringAllowance::Copy(OperandAt<std::string>(context, piece, 0, i), joined);
      StringAllowance::Append(OperandAt<std::string>(context, piece, 1, i), joined);
    }
  });
}

template <class T>
absl::Status SelectAs(KernelContext& context) {
  return ForEachPiece(context, [&](const Piece& piece) {
    for (int64_t i = 0; i < piece.columns; ++i) {
      const int chosen = OperandAt<uint8_t>(context, piece, 0, i) != 0 ? 1 : 2;
      T& result = context.output(0).mutable_data<T>()[piece.offset + i];
      if constexpr (std::is_same_v<T, std::string>) {
        StringAllowance::Copy(OperandAt<T>(context, piece, chosen, i), result);
      } else {
        result = OperandAt<T>(context, piece, chosen, i);
      }
    }
  });
}

absl::Status RunSelect(KernelContext& context) {
  const DType dtype = context.output(0).dtype();
  if (dtype == DType::kString) return SelectAs<std::string>(context);
  switch (SizeOf(dtype)) {
    case 1:
      return SelectAs<std::array<std::byte, 1>>(context);
    case 2:
      return SelectAs<std::array<std::byte, 2>>(context);
    case 4:
      return SelectAs<std::array<std::byte, 4>>(context);
    default:
      return SelectAs<std::array<std::byte, 8>>(context);
  }
}

#define TROUPE_OF_A_AND_B(expression) CombineNumbers<[](auto a, auto b) { return expression; }>

constexpr Entry kBinaryKernels[] = {
    {OpId::kAdd, TROUPE_OF_A_AND_B(Plus(a, b)), kTakesHalves},
    {OpId::kSub, TROUPE_OF_A_AND_B(Minus(a, b)), kTakesHalves},
    {OpId::kMul, TROUPE_OF_A_AND_B(Times(a, b)), kTakesHalves},
    {OpId::kMin, TROUPE_OF_A_AND_B(Smaller(a, b)), kTakesHalves},
    {OpId::kMax, TROUPE_OF_A_AND_B(Larger(a, b)), kTakesHalves},
    {OpId::kSquaredDifference, TROUPE_OF_A_AND_B(Times(Minus(a, b), Minus(a, b))), kTakesHalves},
    {OpId::kPRelu, TROUPE_OF_A_AND_B(IsNegative(a) ? Times(a, b) : a), kTakesHalves},
    {OpId::kDiv, Divide<kQuotient>, kTakesHalves},
    {OpId::kFloorDiv, RunFloorDiv, kTakesHalves},
    {OpId::kMod, RunMod, kTakesHalves},
    {OpId::kPow, RunPow, kTakesHalves},
    {OpId::kAtan2, CombineAs<double, [](double y, double x) { return std::atan2(y, x); }>,
     kTakesHalves},
    {OpId::kEqual, CompareAnything<std::equal_to{}>, kTakesHalves},
    {OpId::kNotEqual, CompareAnything<std::not_equal_to{}>, kTakesHalves},
    {OpId::kLess, CombineNumbers<std::less{}>, kTakesHalves},
    {OpId::kLessEqual, CombineNumbers<std::less_equal{}>, kTakesHalves},
    {OpId::kGreater, CombineNumbers<std::greater{}>, kTakesHalves},
    {OpId::kGreaterEqual, CombineNumbers<std::greater_equal{}>, kTakesHalves},
    {OpId::kAnd, CombineAs<int64_t, std::bit_and{}>},
    {OpId::kOr, CombineAs<int64_t, std::bit_or{}>},
    {OpId::kXor, CombineAs<int64_t, std::bit_xor{}>},
    {OpId::kBitwiseAnd, CombineAs<int64_t, std::bit_and{}>},
    {OpId::kBitwiseOr, CombineAs<int64_t, std::bit_or{}>},
    {OpId::kBitwiseXor, CombineAs<int64_t, std::bit_xor{}>},
    {OpId::kShiftLeft, CombineAs<uint64_t, ShiftedLeft>},
    {OpId::kShiftRight, RunShiftRight},
    {OpId::kScaledAdd, ScaledAdd},
    {OpId::kJoinStrings, RunJoinStrings},
    {OpId::kSelect, RunSelect, kTakesHalves},
};

#undef TROUPE_OF_A_AND_B

}  // namespace

absl::Span<const Entry> BinaryKernels() { return kBinaryKernels; }

}  // namespace troupe::reference
