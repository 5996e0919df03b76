#include "graph/passes/passes.h"

#include <utility>

#include "graph/status.h"

namespace troupe {

absl::Status Optimize(GraphIr& graph, Evaluator evaluate) {
  using Pass = absl::FunctionRef<absl::Status(Editor&)>;
  const auto fold = [&](Editor& editor) { return FoldConstants(editor, evaluate); };
  for (const Pass pass : std::initializer_list<Pass>{
           fold,                   //
           Simplify,               //
           SimplifyArithmetic,     //
           RecognizeNorms,         //
           RecognizeActivations,   //
           CancelTransposes,       //
           SinkTransposes,         //
           fold,                   //
           ViewTrivialTransposes,  //
           Simplify,               //
           NameUnknownSizes,       //
           FuseAttention,          //
           FuseLayers,             //
           FuseSeparableConvs,     //
           ForgetInventedNames,    //
           SpecializeSubgraphs,    //
       }) {
    Editor editor(graph);
    TROUPE_RETURN_IF_ERROR(pass(editor));
    TROUPE_RETURN_IF_ERROR(std::move(editor).Finish());
  }
  return absl::OkStatus();
}

}  // namespace troupe
