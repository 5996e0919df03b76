#include "graph/passes/passes.h"

#include <iterator>
#include <utility>

#include "graph/base/status.h"

namespace troupe {

absl::StatusOr<bool> RunPass(size_t index, GraphIr& graph, Evaluator evaluate) {
  using Pass = absl::FunctionRef<absl::Status(Editor&)>;
  const auto fold = [&](Editor& editor) { return FoldConstants(editor, evaluate); };
  const auto fold_all = [&](Editor& editor) { return FoldAllConstants(editor, evaluate); };
  const auto tabulate = [&](Editor& editor) { return TabulateByteMaps(editor, evaluate); };
  const Pass passes[] = {
      WidenHalves,            //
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
      SkipConcats,            //
      fold_all,               //
      FuseSeparableConvs,     //
      ForgetInventedNames,    //
      SpecializeSubgraphs,    //
  };
  Editor editor(graph);
  TROUPE_RETURN_IF_ERROR(passes[index](editor));
  TROUPE_RETURN_IF_ERROR(std::move(editor).Finish());
  return index + 1 < std::size(passes);
}

}  // namespace troupe
