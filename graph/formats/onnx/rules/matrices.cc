// Operators on matrices.
#include "graph/formats/lowering/einsum.h"
#include "graph/formats/onnx/rules/rules.h"

namespace troupe::onnx {
namespace {

Lowered LowerGemm(Lowering& n) {
  if (n.RankOf(n.Input(1)).value_or(2) != 2) return Invalid("input 1 must be a matrix");
  const Value product =
      n.Op("MatMul", {n.Input(0), n.Input(1)},
           {{"transpose_a", n.Flag("transA")}, {"transpose_b", n.Flag("transB")}});
  const Value scaled = n.Scale(product, n.Float("alpha", 1));
  const float beta = n.Float("beta", 1);
  const Value bias = n.OptionalInput(2);
  return bias.is_left_out() || beta == 0 ? scaled : n.Add(scaled, n.Scale(bias, beta));
}

Lowered LowerEinsum(Lowering& n) {
  std::vector<Value> inputs(n.num_inputs());
  for (int i = 0; i < n.num_inputs(); ++i) inputs[i] = n.Input(i);
  TROUPE_ASSIGN_OR_RETURN(const Value result, EmitEinsum(n, n.String("equation"), inputs));
  return result;
}

constexpr Rule kMatrixRules[] = {
    {"Det", SameOp},
    {"Einsum", LowerEinsum},
    {"Gemm", LowerGemm},
    {"MatMul", SameOp},
};

}  // namespace

absl::Span<const Rule> MatrixRules() { return kMatrixRules; }

}  // namespace troupe::onnx
