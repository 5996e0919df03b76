// Operators that take or give indices.
#include "graph/formats/tflite/lowering.h"

namespace troupe::tflite {
namespace {

using schema::Code;

Lowered LowerGather(Operator& op) {
  const auto& options = op.options<schema::GatherOptions>();
  const int64_t batch_dims = options.batch_dims();
  return op.Emit("Gather", op.inputs(),
                 {{"axis", options.axis()},
                  {"batch_dims", batch_dims < 0 ? batch_dims + op.rank(1) : batch_dims}});
}

Lowered LowerEmbeddingLookup(Operator& op) { return op.Emit("Gather", {op.input(1), op.input(0)}); }

Values EmitScatteredSums(Operator& op, Value shape, Value indices, Value updates) {
  const TensorType type = op.builder().TypeOf(updates);
  const Value zeros =
      op.Filled(op.Scalar(0, type.quantization ? DType::kFloat32 : type.dtype), shape);
  return op.Emit("ScatterND", {zeros, indices, updates}, {{"reduction", "add"}});
}

Lowered LowerScatterNd(Operator& op) {
  return EmitScatteredSums(op, op.input(2), op.input(0), op.input(1));
}

// The result has a row for each segment up to the highest.
Lowered LowerSegmentSum(Operator& op) {
  const Value segments = op.AsList(op.input(1));
  const Value at_least_none = op.builder().Concat({segments, op.Ints({-1})}, 0);
  const Value rows = op.builder().Add(op.Emit("ReduceMax", {at_least_none}), op.Ints({1}));
  const Value row_shape = op.Emit("Shape", {op.input(0)}, {{"start", 1}});
  return EmitScatteredSums(op, op.builder().Concat({rows, row_shape}, 0),
                           op.builder().Reshape(segments, {-1, 1}), op.input(0));
}

// The inputs are the indices, the shape, one value or one for each index, and the default.
Lowered LowerSparseToDense(Operator& op) {
  const Value indices = op.rank(0) == 2 ? op.input(0) : op.builder().Reshape(op.input(0), {-1, 1});
  const Value values = op.Emit("Expand", {op.input(2), op.Emit("Shape", {indices}, {{"end", 1}})});
  return op.Emit("ScatterND", {op.Filled(op.input(3), op.input(1)), indices, values});
}

// The inputs are the indices, the depth, and the values for on and off.
Lowered LowerOneHot(Operator& op) {
  const Value off_and_on = op.builder().Concat(
      {op.builder().Reshape(op.input(3), {1}), op.builder().Reshape(op.input(2), {1})}, 0);
  return op.Emit("OneHot", {op.input(0), op.input(1), off_and_on},
                 {{"axis", op.options<schema::OneHotOptions>().axis()}, {"ignore_negative", true}});
}

Lowered ValuesAndIndices(Operator& op, Value values, Value indices) {
  if (op.num_outputs() != 2) return Invalid("it lists ", op.num_outputs(), " outputs, not 2");
  return Values({values, op.Cast(indices, op.output_dtype(1))});
}

Lowered LowerTopK(Operator& op) {
  const Values best = op.Emit("TopK", {op.input(0), op.AsList(op.input(1))});
  return ValuesAndIndices(op, best[0], best[1]);
}

Lowered LowerUnique(Operator& op) {
  const Values unique = op.Emit("Unique", op.inputs(), {{"keep_order", true}});
  return ValuesAndIndices(op, unique[0], unique[2]);
}

Lowered LowerWhere(Operator& op) {
  return op.Cast(op.builder().Transpose(op.Emit("NonZero", op.inputs()), {1, 0}),
                 op.output_dtype());
}

Lowered LowerReverseSequence(Operator& op) {
  const auto& options = op.options<schema::ReverseSequenceOptions>();
  return op.Emit("ReverseSequence", op.inputs(),
                 {{"batch_axis", options.batch_axis()}, {"time_axis", options.sequence_axis()}});
}

constexpr Lowering kIndexingLowerings[] = {
    {Code::EMBEDDING_LOOKUP, 2, 2, LowerEmbeddingLookup},
    {Code::GATHER, 2, 2, LowerGather},
    {Code::GATHER_ND, 2, 2, LowerDirectly, "GatherND"},
    {Code::ONE_HOT, 4, 4, LowerOneHot},
    {Code::REVERSE_SEQUENCE, 2, 2, LowerReverseSequence},
    {Code::SCATTER_ND, 3, 3, LowerScatterNd},
    {Code::SEGMENT_SUM, 2, 2, LowerSegmentSum},
    {Code::SPARSE_TO_DENSE, 4, 4, LowerSparseToDense},
    {Code::TOPK_V2, 2, 2, LowerTopK},
    {Code::UNIQUE, 1, 1, LowerUnique},
    {Code::WHERE, 1, 1, LowerWhere},
};

}  // namespace

absl::Span<const Lowering> IndexingLowerings() { return kIndexingLowerings; }

}  // namespace troupe::tflite
