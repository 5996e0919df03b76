#include "graph/passes/passes.h"

#include <utility>

#include "graph/status.h"

namespace troupe {

absl::Status Optimize(GraphIr& graph, Evaluator evaluate, PassRunner run) {
  using Pass = absl::FunctionRef<absl::Status(Editor&)>;
  const auto fold = [&](Editor& editor) { return FoldConstants(editor, evaluate); };
  const auto fold_all = [&](Editor& editor) { return FoldAllConstants(editor, evaluate); };
  const auto tabulate = [&](Editor& editor) { return TabulateByteMaps(editor, evaluate); };
  for (const Pass pass : std::initializer_list<Pass>{
           fold,                   //
           Simplify,               //
           ScaleIntegerProducts,   //
           SimplifyArithmetic,     //
           RecognizeNorms,         //
           RecognizeActivations,   //
           CancelTransposes,       //
           SinkTransposes,         //
           MoveToIntegers,         //
           fold,                   //
           tabulate,               //
           ViewTrivialTransposes,  //
           Simplify,               //
           ReduceStrength,         //
           NameUnknownSizes,       //
           FuseAttention,          //
           FuseLayers,             //
           FuseQuantized,          //
           fold_all,               //
           FuseSeparableConvs,     //
           ForgetInventedNames,    //
           SpecializeSubgraphs,    //
       }) {
    TROUPE_RETURN_IF_ERROR(run([&] {
      Editor editor(graph);
      TROUPE_RETURN_IF_ERROR(pass(editor));
      return std::move(editor).Finish();
    }));
  }
  return absl::OkStatus();
}

}  // namespace troupe
