// Reductions and normalisations.
#include <algorithm>
#include <vector>

#include "graph/base/dims.h"
#include "graph/base/dtype.h"
#include "graph/formats/lowering/tensorflow_ops.h"
#include "graph/formats/tflite/lowering.h"

namespace troupe::tflite {
namespace {

using schema::Code;

// TFLite lets an axis be named twice, and lets a scalar be reduced along any axis.
Value AxesToReduce(Operator& op) {
  if (op.RankOf(op.input(0)) == 0) return op.Ints({});
  const Tensor* known = op.builder().ConstantOf(op.input(1));
  if (known == nullptr || !IsInteger(known->dtype())) return op.AsList(op.input(1));
  return op.DistinctAxes(op.input(0), op.Ints(ToInt64s(*known)));
}

Lowered LowerReduction(Operator& op) {
  return op.Op(op.target(), {op.input(0), AxesToReduce(op)},
               {{"keep_dims", op.options<schema::ReducerOptions>().keep_dims()}});
}

Lowered LowerArgExtreme(Operator& op) {
  TROUPE_ASSIGN_OR_RETURN(const int64_t axis, op.ConstantInt(1, "the axis"));
  return Only(op.Cast(op.Op(op.target(), {op.input(0)}, {{"axis", axis}}), op.output_dtype()));
}

Lowered LowerCumSum(Operator& op) {
  const auto& options = op.options<schema::CumsumOptions>();
  return op.Op("CumSum", op.inputs(),
               {{"exclusive", options.exclusive()}, {"reverse", options.reverse()}});
}

Lowered LowerSoftmax(Operator& op) {
  const float beta = op.options<schema::SoftmaxOptions>().beta();
  if (beta == 1) return op.Op("Softmax", op.inputs());
  return op.Op("Softmax", {op.Mul(op.input(0), op.Number(beta, op.dtype(0)))});
}

Lowered LowerL2Normalization(Operator& op) {
  return op.Activate(tensorflow::L2Normalize(op.builder(), op.input(0), -1),
                     op.options<schema::L2NormOptions>().activation());
}

Lowered LowerLocalResponseNormalization(Operator& op) {
  const auto& options = op.options<schema::LocalResponseNormalizationOptions>();
  return op.Op(
      "Lrn", op.inputs(),
      tensorflow::LrnAttributes(options.radius(), options.bias(), options.alpha(), options.beta()));
}

// Normalises each channel of each image over its pixels. An epsilon of 0 stands for the default.
Lowered LowerInstanceNorm(Operator& op) {
  const auto& options = op.options<schema::InstanceNormOptions>();
  if (op.rank(0) != 4)
    return Unsupported("the input must have rank 4, but its shape is ", op.dims(0));
  GraphBuilder& builder = op.builder();
  const auto mean = [&](Value x) -> Value {
    return op.Op("ReduceMean", {x, op.Ints({1, 2})}, {{"keep_dims", true}});
  };
  const Value epsilon = op.Number(options.epsilon() == 0 ? 1e-5f : options.epsilon(), op.dtype(0));
  const Value centred = builder.Sub(op.input(0), mean(op.input(0)));
  const Value variance = builder.Add(mean(op.Op("Square", {centred})), epsilon);
  const Value factor = builder.Mul(op.Op("Rsqrt", {variance}), op.input(1));
  return op.Activate(builder.Add(builder.Mul(centred, factor), op.input(2)), options.activation());
}

// The first version of circle's RMS_NORM had a bias as a third input.
Lowered LowerRmsNorm(Operator& op) {
  const float epsilon = op.options<schema::RmsNormOptions>().epsilon();
  const Value y =
      op.Op("RmsNorm", op.inputs().first(2), {{"epsilon", epsilon == 0 ? 1e-6f : epsilon}});
  return Only(op.has_input(2) ? op.Add(y, op.input(2)) : y);
}

constexpr Lowering kReductionLowerings[] = {
    {Code::ARG_MAX, 2, 2, LowerArgExtreme, "ArgMax"},
    {Code::ARG_MIN, 2, 2, LowerArgExtreme, "ArgMin"},
    {Code::CUMSUM, 2, 2, LowerCumSum},
    {Code::INSTANCE_NORM, 3, 3, LowerInstanceNorm},
    {Code::L2_NORMALIZATION, 1, 1, LowerL2Normalization},
    {Code::LOCAL_RESPONSE_NORMALIZATION, 1, 1, LowerLocalResponseNormalization},
    {Code::LOG_SOFTMAX, 1, 1, LowerDirectly, "LogSoftmax"},
    {Code::MEAN, 2, 2, LowerReduction, "ReduceMean"},
    {Code::REDUCE_ALL, 2, 2, LowerReduction, "ReduceMin"},
    {Code::REDUCE_ANY, 2, 2, LowerReduction, "ReduceMax"},
    {Code::REDUCE_MAX, 2, 2, LowerReduction, "ReduceMax"},
    {Code::REDUCE_MIN, 2, 2, LowerReduction, "ReduceMin"},
    {Code::REDUCE_PROD, 2, 2, LowerReduction, "ReduceProd"},
    {Code::RMS_NORM, 2, 3, LowerRmsNorm},
    {Code::SOFTMAX, 1, 1, LowerSoftmax},
    {Code::SUM, 2, 2, LowerReduction, "ReduceSum"},
};

}  // namespace

absl::Span<const Lowering> ReductionLowerings() { return kReductionLowerings; }

}  // namespace troupe::tflite
