#include "graph/passes/passes.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "graph/base/status.h"

namespace troupe {
namespace {

struct Pass {
  std::string_view name;
  absl::Status (*apply)(Editor&, Evaluator);
};

template <absl::Status (*apply)(Editor&)>
absl::Status WithoutEvaluator(Editor& editor, Evaluator) {
  return apply(editor);
}

constexpr Pass kPasses[] = {
    {"widen-halves", WithoutEvaluator<WidenHalves>},
    {"fold-constants", FoldConstants},
    {"simplify", WithoutEvaluator<Simplify>},
    {kScaleIntegerProductsPass, WithoutEvaluator<ScaleIntegerProducts>},
    {"simplify-arithmetic", WithoutEvaluator<SimplifyArithmetic>},
    {"recognize-norms", WithoutEvaluator<RecognizeNorms>},
    {"recognize-activations", WithoutEvaluator<RecognizeActivations>},
    {"recognize-group-norms", WithoutEvaluator<RecognizeGroupNorms>},
    {"sink-expands", WithoutEvaluator<SinkExpands>},
    {"recognize-rotary", WithoutEvaluator<RecognizeRotary>},
    {"cancel-transposes", WithoutEvaluator<CancelTransposes>},
    {"sink-transposes", WithoutEvaluator<SinkTransposes>},
    {"move-to-integers", WithoutEvaluator<MoveToIntegers>},
    {"fold-constants-2", FoldConstants},
    {"tabulate-int8-maps", TabulateInt8Maps},
    {"view-trivial-transposes", WithoutEvaluator<ViewTrivialTransposes>},
    {"simplify-2", WithoutEvaluator<Simplify>},
    {"reduce-strength", WithoutEvaluator<ReduceStrength>},
    {"distribute-over-concats", WithoutEvaluator<DistributeOverConcats>},
    {"name-unknown-sizes", WithoutEvaluator<NameUnknownSizes>},
    {"read-sizes-from-inputs", WithoutEvaluator<ReadSizesFromInputs>},
    {"sink-expands-2", WithoutEvaluator<SinkExpands>},
    {"fuse-attention", WithoutEvaluator<FuseAttention>},
    {kUnsplitHeadsPass, WithoutEvaluator<UnsplitHeads>},
    {"fuse-layers", WithoutEvaluator<FuseLayers>},
    {"fuse-quantized", WithoutEvaluator<FuseQuantized>},
    {"fuse-blocks", WithoutEvaluator<FuseBlocks>},
    {"convolve-before-enlarging", WithoutEvaluator<ConvolveBeforeEnlarging>},
    {"skip-concats", WithoutEvaluator<SkipConcats>},
    {"merge-equal-nodes", WithoutEvaluator<MergeEqualNodes>},
    {"hoist-picks", WithoutEvaluator<HoistPicks>},
    {"merge-products", MergeProducts},
    {"pack-tokens", WithoutEvaluator<PackTokens>},
    {"fold-all-constants", FoldAllConstants},
    {"share-tables", WithoutEvaluator<ShareTables>},
    {"fuse-separable-convs", WithoutEvaluator<FuseSeparableConvs>},
    {"forget-invented-names", WithoutEvaluator<ForgetInventedNames>},
    {"isolate-batched-calls", IsolateBatchedCalls},
    {"specialize-subgraphs", WithoutEvaluator<SpecializeSubgraphs>},
};

}  // namespace

std::vector<std::string_view> PassNames() {
  std::vector<std::string_view> names;
  std::ranges::transform(kPasses, std::back_inserter(names), &Pass::name);
  return names;
}

absl::StatusOr<bool> RunPass(size_t index, GraphIr& graph, Evaluator evaluate) {
  Editor editor(graph);
  TROUPE_RETURN_IF_ERROR(kPasses[index].apply(editor, evaluate));
  TROUPE_RETURN_IF_ERROR(std::move(editor).Finish());
  return index + 1 < std::size(kPasses);
}

absl::Status RunPassesThrough(std::string_view last, GraphIr& graph, Evaluator evaluate) {
  const size_t count = std::ranges::find(kPasses, last, &Pass::name) - kPasses + 1;
  if (count > std::size(kPasses)) return Invalid("there is no pass '", last, "'");
  for (size_t index = 0; index < count; ++index)
    TROUPE_RETURN_IF_ERROR(RunPass(index, graph, evaluate).status());
  return absl::OkStatus();
}

}  // namespace troupe
