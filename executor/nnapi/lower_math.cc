// Elementwise operations, products, reductions and normalisations.
#include <numeric>
#include <set>
#include <utility>
#include <vector>

#include "executor/nnapi/lowering.h"
#include "graph/base/dims.h"
#include "graph/formats/lowering/einsum.h"
#include "graph/formats/lowering/quantized_values.h"
#include "graph/formats/lowering/tensorflow_ops.h"

namespace troupe::nnapi {
namespace {

// Integer division rounds down.
Values LowerArithmetic(Operator& op) {
  const bool floors = op.target() == "Div" && op.type(0).dtype == DType::kInt32;
  const Value y = op.Emit(floors ? "FloorDiv" : op.target(), op.inputs().first(2));
  return op.Activate(y, op.IntOr(2, ANEURALNETWORKS_FUSED_NONE));
}

template <FuseCode activation>
Values LowerActivation(Operator& op) {
  return op.Activate(op.input(0), activation);
}

Values LowerElu(Operator& op) { return op.Emit("Elu", {op.input(0)}, {{"alpha", op.Float(1)}}); }

Values LowerQuantize(Operator& op) {
  if (op.type(0).dtype != DType::kFloat32 || !op.output_type().quantization) {
    return op.Fail(Invalid("it takes floats, and gives a quantised tensor"));
  }
  return Only(op.AsOutput(op.input(0), "away"));
}

// CAST converts the stored integers, and ignores their scale. Troupe's Cast saturates only from
// floats, so a cast to a quantised type goes through float32.
Values LowerCast(Operator& op) {
  Value x = Stored(op.builder(), op.input(0));
  if (op.output_type().quantization) x = op.builder().Cast(x, DType::kFloat32);
  return Only(op.builder().Cast(x, op.output_type().dtype));
}

// In a layer with float inputs, onert's clients label signed weights as QUANT8_ASYMM with a zero
// point of 0. Those are read as int8.
Value DenseWeights(Operator& op) {
  const TensorType type = op.type(1);
  if (op.type(0).dtype != DType::kFloat32 || type.dtype != DType::kUInt8 ||
      type.quantization->zero_points[0] != 0) {
    return op.input(1);
  }
  const Value bytes = op.builder().Cast(Stored(op.builder(), op.input(1)), DType::kInt8);
  return op.Emit("Relabel", {bytes}, {{"scales", type.quantization->scales}});
}

// The weights are [O,I]. The input is cut into rows of I, whatever its own shape is.
Values LowerFullyConnected(Operator& op) {
  GraphBuilder& builder = op.builder();
  const Value rows = op.Emit(
      "Reshape", {op.input(0), builder.Concat({op.List({-1}), op.Sizes(op.input(1), 1)}, 0)});
  const Value y = op.Emit("MatMul", {rows, DenseWeights(op)}, {{"transpose_b", true}});
  return op.Activate(op.has_input(2) ? builder.Add(y, op.Bias(2)) : y, op.Int(3));
}

Values LowerBatchMatMul(Operator& op) {
  return op.Emit("MatMul", op.inputs().first(2),
                 {{"transpose_a", op.Flag(2)}, {"transpose_b", op.Flag(3)}});
}

// The last input spells the equation.
Values LowerEinsum(Operator& op) {
  const size_t count = op.inputs().size() - 1;
  Emitter emitter(op.builder());
  const absl::StatusOr<Value> y = EmitEinsum(emitter, op.String(count), op.inputs().first(count));
  return y.ok() ? op.Emit("Identity", {*y}) : op.Fail(y.status());
}

// A constant list may name an axis twice.
Value AxesToReduce(Operator& op) {
  if (!op.is_constant(1)) return op.input(1);
  const int64_t rank = std::ssize(op.type(0).dims.value_or(Dims()));
  std::set<int64_t> axes;
  for (const int64_t axis : op.Ints(1)) axes.insert(axis < 0 && axis >= -rank ? axis + rank : axis);
  return op.List({axes.begin(), axes.end()});
}

Values LowerReduction(Operator& op) {
  return op.Emit(op.target(), {op.input(0), AxesToReduce(op)}, {{"keep_dims", op.Flag(2)}});
}

Values LowerArgExtreme(Operator& op) {
  return op.AsInt32(op.Emit(op.target(), {op.input(0)}, {{"axis", op.Int(1)}}));
}

Values LowerTopK(Operator& op) {
  const Values best = op.Emit("TopK", {op.input(0), op.AsList(op.input(1))});
  return Values({best[0], op.AsInt32(best[1])});
}

Values LowerSoftmax(Operator& op) {
  const bool is_scaled = !op.is_constant(1) || op.Float(1) != 1;
  const Value x = is_scaled ? op.builder().Mul(op.input(0), op.input(1)) : op.input(0);
  return op.Emit(op.target(), {x}, {{"axis", op.IntOr(2, -1)}});
}

Values LowerL2Normalization(Operator& op) {
  return Only(tensorflow::L2Normalize(op.builder(), op.input(0), op.IntOr(1, -1)));
}

// Lrn works on the last axis.
Values LowerLocalResponseNormalization(Operator& op) {
  const Attributes attributes =
      tensorflow::LrnAttributes(op.Int(1), op.Float(2), op.Float(3), op.Float(4));
  if (op.IntOr(5, -1) == -1) return op.Emit("Lrn", {op.input(0)}, attributes);

  const std::optional<Dims> dims = op.type(0).dims;
  if (!dims) return op.Fail(Unsupported("the rank of input 0 must be known"));
  const absl::StatusOr<int> axis = NormalizeAxis(op.Int(5), dims->size());
  if (!axis.ok()) return op.Fail(axis.status());
  std::vector<int64_t> swap(dims->size());
  std::iota(swap.begin(), swap.end(), 0);
  std::swap(swap[*axis], swap.back());
  const Value y = op.Emit("Lrn", {op.builder().Transpose(op.input(0), swap)}, attributes);
  return Only(op.builder().Transpose(y, swap));
}

constexpr Lowering kMathLowerings[] = {
    {TROUPE_NN(ABS), 1, 1, LowerDirectly, "Abs"},
    {TROUPE_NN(ADD), 3, 3, LowerArithmetic, "Add"},
    {TROUPE_NN(ADDV2_EX), 2, 3, LowerArithmetic, "Add"},
    {TROUPE_NN(ARGMAX), 2, 2, LowerArgExtreme, "ArgMax"},
    {TROUPE_NN(ARGMIN), 2, 2, LowerArgExtreme, "ArgMin"},
    {TROUPE_NN(BATCH_MATMUL), 4, 4, LowerBatchMatMul},
    {TROUPE_NN(BATCH_MATMUL_EX), 4, 4, LowerBatchMatMul},
    {TROUPE_NN(CAST), 1, 1, LowerCast},
    {TROUPE_NN(COS_EX), 1, 1, LowerDirectly, "Cos"},
    {TROUPE_NN(DEQUANTIZE), 1, 1, LowerDirectly, "Dequantize"},
    {TROUPE_NN(DIV), 3, 3, LowerArithmetic, "Div"},
    {TROUPE_NN(EINSUM_EX), 2, kAnyNumber, LowerEinsum},
    {TROUPE_NN(ELU), 2, 2, LowerElu},
    {TROUPE_NN(EQUAL), 2, 2, LowerDirectly, "Equal"},
    {TROUPE_NN(EXP), 1, 1, LowerDirectly, "Exp"},
    {TROUPE_NN(FLOOR), 1, 1, LowerDirectly, "Floor"},
    {TROUPE_NN(FULLY_CONNECTED), 4, 4, LowerFullyConnected},
    {TROUPE_NN(GREATER), 2, 2, LowerDirectly, "Greater"},
    {TROUPE_NN(GREATER_EQUAL), 2, 2, LowerDirectly, "GreaterEqual"},
    {TROUPE_NN(HARD_SWISH), 1, 1, LowerDirectly, "HardSwish"},
    {TROUPE_NN(L2_NORMALIZATION), 1, 2, LowerL2Normalization},
    {TROUPE_NN(LESS), 2, 2, LowerDirectly, "Less"},
    {TROUPE_NN(LESS_EQUAL), 2, 2, LowerDirectly, "LessEqual"},
    {TROUPE_NN(LOCAL_RESPONSE_NORMALIZATION), 5, 6, LowerLocalResponseNormalization},
    {TROUPE_NN(LOG), 1, 1, LowerDirectly, "Log"},
    {TROUPE_NN(LOG_SOFTMAX), 3, 3, LowerSoftmax, "LogSoftmax"},
    {TROUPE_NN(LOGICAL_AND), 2, 2, LowerDirectly, "And"},
    {TROUPE_NN(LOGICAL_NOT), 1, 1, LowerDirectly, "Not"},
    {TROUPE_NN(LOGICAL_OR), 2, 2, LowerDirectly, "Or"},
    {TROUPE_NN(LOGISTIC), 1, 1, LowerDirectly, "Sigmoid"},
    {TROUPE_NN(MAXIMUM), 2, 2, LowerDirectly, "Max"},
    {TROUPE_NN(MEAN), 3, 3, LowerReduction, "ReduceMean"},
    {TROUPE_NN(MINIMUM), 2, 2, LowerDirectly, "Min"},
    {TROUPE_NN(MUL), 3, 3, LowerArithmetic, "Mul"},
    {TROUPE_NN(NEG), 1, 1, LowerDirectly, "Neg"},
    {TROUPE_NN(NOT_EQUAL), 2, 2, LowerDirectly, "NotEqual"},
    {TROUPE_NN(POW), 2, 2, LowerDirectly, "Pow"},
    {TROUPE_NN(PRELU), 2, 2, LowerDirectly, "PRelu"},
    {TROUPE_NN(QUANTIZE), 1, 1, LowerQuantize},
    {TROUPE_NN(REDUCE_ALL), 3, 3, LowerReduction, "ReduceMin"},
    {TROUPE_NN(REDUCE_ANY), 3, 3, LowerReduction, "ReduceMax"},
    {TROUPE_NN(REDUCE_MAX), 3, 3, LowerReduction, "ReduceMax"},
    {TROUPE_NN(REDUCE_MIN), 3, 3, LowerReduction, "ReduceMin"},
    {TROUPE_NN(REDUCE_PROD), 3, 3, LowerReduction, "ReduceProd"},
    {TROUPE_NN(REDUCE_SUM), 3, 3, LowerReduction, "ReduceSum"},
    {TROUPE_NN(RELU), 1, 1, LowerActivation<ANEURALNETWORKS_FUSED_RELU>},
    {TROUPE_NN(RELU1), 1, 1, LowerActivation<ANEURALNETWORKS_FUSED_RELU1>},
    {TROUPE_NN(RELU6), 1, 1, LowerActivation<ANEURALNETWORKS_FUSED_RELU6>},
    {TROUPE_NN(ROUND_EX), 1, 1, LowerDirectly, "Round"},
    {TROUPE_NN(RSQRT), 1, 1, LowerDirectly, "Rsqrt"},
    {TROUPE_NN(SELECT), 3, 3, LowerDirectly, "Select"},
    {TROUPE_NN(SELECT_V2_EX), 3, 3, LowerDirectly, "Select"},
    {TROUPE_NN(SIN), 1, 1, LowerDirectly, "Sin"},
    {TROUPE_NN(SOFTMAX), 2, 3, LowerSoftmax, "Softmax"},
    {TROUPE_NN(SQRT), 1, 1, LowerDirectly, "Sqrt"},
    {TROUPE_NN(SQUARED_DIFFERENCE_EX), 2, 2, LowerDirectly, "SquaredDifference"},
    {TROUPE_NN(SUB), 3, 3, LowerArithmetic, "Sub"},
    {TROUPE_NN(TANH), 1, 1, LowerDirectly, "Tanh"},
    {TROUPE_NN(TOPK_V2), 2, 2, LowerTopK},
};

}  // namespace

absl::Span<const Lowering> MathLowerings() { return kMathLowerings; }

}  // namespace troupe::nnapi
