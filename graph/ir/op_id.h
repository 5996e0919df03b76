// The identities of operators. Code inside the library tells operators apart by these, or by the
// traits in OpDef, so that a misspelt operator does not compile.
#ifndef TROUPE_GRAPH_IR_OP_ID_H_
#define TROUPE_GRAPH_IR_OP_ID_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

// Each entry, such as X(Conv), gives the identity OpId::kConv and the name "Conv". Users' programs
// and .troupe files hold the names, so those never change. The order means nothing.
// clang-format off
#define TROUPE_BUILT_IN_OPERATORS(X)                                                               \
  /* Elementwise, of one operand */                                                                \
  X(Abs) X(Neg) X(Sign) X(Square) X(Floor) X(Ceil) X(Round) X(Sqrt) X(Rsqrt) X(Reciprocal) X(Exp)  \
  X(Log) X(Sin) X(Cos) X(Tan) X(Asin) X(Acos) X(Atan) X(Sinh) X(Cosh) X(Tanh) X(Asinh) X(Acosh)    \
  X(Atanh) X(Erf) X(Sigmoid) X(Relu) X(LeakyRelu) X(Elu) X(Softplus) X(HardSigmoid) X(HardSwish)   \
  X(Gelu) X(Swish) X(Mish) X(Clamp) X(Not) X(BitwiseNot) X(IsNaN) X(IsInf) X(Cast)                 \
  /* Elementwise, of several operands */                                                           \
  X(Add) X(Sub) X(Mul) X(Div) X(FloorDiv) X(Mod) X(Pow) X(Min) X(Max) X(Atan2)                     \
  X(SquaredDifference) X(PRelu) X(Equal) X(NotEqual) X(Less) X(LessEqual) X(Greater)               \
  X(GreaterEqual) X(And) X(Or) X(Xor) X(BitwiseAnd) X(BitwiseOr) X(BitwiseXor) X(ShiftLeft)        \
  X(ShiftRight) X(ScaledAdd) X(Select)                                                             \
  /* Reductions and normalisation */                                                               \
  X(ReduceSum) X(ReduceMean) X(ReduceProd) X(ReduceMax) X(ReduceMin) X(ArgMax) X(ArgMin)           \
  X(CumSum) X(Det) X(Fft) X(Softmax) X(LogSoftmax) X(LayerNorm) X(RmsNorm) X(Lrn)                  \
  /* Layers */                                                                                     \
  X(Conv) X(ConvTranspose) X(MatMul) X(MaxPool) X(AveragePool) X(MaxPoolIndices) X(Rnn) X(Gru)     \
  X(Lstm) X(GridSample) X(RoiAlign) X(TreeEnsemble)                                                \
  /* Running results, bits and checks */                                                           \
  X(CumProd) X(CumLogSumExp) X(BitCast) X(Check)                                                   \
  /* Text, categories and classes */                                                               \
  X(ChangeCase) X(JoinStrings) X(SplitStrings) X(Tokenize) X(MatchRegex) X(FormatNumber)           \
  X(ParseNumber) X(MurmurHash3) X(FindKeys) X(PairwiseCoupling)                                    \
  /* Quantisation */                                                                               \
  X(Quantize) X(Dequantize) X(Relabel) X(DynamicQuantize) X(IntegerMatMul) X(IntegerConv)          \
  X(DequantizeBlocks) X(RoundBlocks)                                                               \
  /* Views and shapes */                                                                           \
  X(Identity) X(Reshape) X(Flatten) X(Squeeze) X(Unsqueeze) X(Shape) X(Size)                       \
  /* Moving and choosing elements */                                                               \
  X(Transpose) X(Concat) X(Split) X(DepthToSpace) X(SpaceToDepth) X(ReverseSequence) X(Slice)      \
  X(Pad) X(Expand) X(Tile) X(Range) X(Gather) X(GatherElements) X(GatherND) X(ScatterElements)     \
  X(ScatterND) X(OneHot) X(Trilu) X(TopK) X(NonZero) X(Unique) X(NonMaxSuppression) X(Resize)      \
  X(Random) X(Noise)                                                                               \
  /* With subgraphs */                                                                             \
  X(Call) X(If) X(Loop) X(Map) X(Batch) X(Try)                                                     \
  /* Made only by passes */                                                                        \
  X(FusedConv) X(FusedMatMul) X(SeparableConv) X(Attention) X(Lookup) X(QuantizedReduceMean)         \
  X(BlockMatMul)                                                                                   \
  X(QuantizedFusedConv) X(QuantizedFusedMatMul) X(QuantizedAdd) X(QuantizedSub) X(QuantizedMul)    \
  X(QuantizedAveragePool) X(QuantizedSoftmax) X(QuantizedLstm) X(QuantizedRnn) X(ForEachCall)      \
  X(ListTokens) X(Glu) X(GroupNorm)                                                                \
  /* Positions */                                                                                  \
  X(Rotary)
// clang-format on

namespace troupe {

enum class OpId : uint16_t {
#define TROUPE_OP_ID(name) k##name,
  TROUPE_BUILT_IN_OPERATORS(TROUPE_OP_ID)
#undef TROUPE_OP_ID
  // Users' code: any custom operator, even one that replaces a built-in one, and any stage.
  kCustom,
  kStage,
};

inline constexpr size_t kNumBuiltInOps = static_cast<size_t>(OpId::kCustom);

inline constexpr std::string_view kOpNames[] = {
#define TROUPE_OP_NAME(name) #name,
    TROUPE_BUILT_IN_OPERATORS(TROUPE_OP_NAME)
#undef TROUPE_OP_NAME
        "Custom",
    "Stage"};

constexpr std::string_view NameOf(OpId id) { return kOpNames[static_cast<size_t>(id)]; }

}  // namespace troupe

#endif  // TROUPE_GRAPH_IR_OP_ID_H_
