// Rewrites that keep a graph's results, up to rounding, and make it faster.
#ifndef TROUPE_GRAPH_PASSES_PASSES_H_
#define TROUPE_GRAPH_PASSES_PASSES_H_

#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "graph/ir/ir.h"
#include "graph/ir/node_view.h"
#include "graph/passes/editing/editor.h"

namespace troupe {

// Computes a built-in node whose operands are all constants. The caller supplies it, because
// kernels are in a layer above this one.
using Evaluator =
    absl::FunctionRef<absl::StatusOr<std::vector<Tensor>>(const NodeView&, const Limits&)>;

// The passes, in the order in which they optimise a graph. A pass that is applied twice has "-2"
// after its name the second time.
std::vector<std::string_view> PassNames();
inline constexpr std::string_view kScaleIntegerProductsPass = "scale-integer-products";
inline constexpr std::string_view kUnsplitHeadsPass = "unsplit-heads";

// Applies the pass at `index` in that order, and removes dead code. Returns whether another
// follows. Subgraphs are not optimised here, but when each is prepared.
absl::StatusOr<bool> RunPass(size_t index, GraphIr& graph, Evaluator evaluate);
// Applies the passes from the first up to and including the one named `last`.
absl::Status RunPassesThrough(std::string_view last, GraphIr& graph, Evaluator evaluate);

// Makes arithmetic on float16 and bfloat16 use float32. The casts that it adds to constants are
// left for FoldConstants.
absl::Status WidenHalves(Editor& editor);

// Both compute nodes whose operands are constants. FoldConstants skips the Dequantize of 8-bit
// weights, and DequantizeBlocks, since kernels may yet take those weights as they are.
// FoldAllConstants comes after the passes that decide that, and folds those too.
absl::Status FoldConstants(Editor& editor, Evaluator evaluate);
absl::Status FoldAllConstants(Editor& editor, Evaluator evaluate);

// Moves the constant arguments of Call, If, Loop and Map into their subgraphs, where they can be
// folded and packed. It also narrows the subgraphs' input types to those of the other arguments.
absl::Status SpecializeSubgraphs(Editor& editor);
// In the body of each Batch node, makes the nodes that mix rows run once for each call. A body that
// has none, and that is a transformer, is made to take calls of any lengths.
absl::Status IsolateBatchedCalls(Editor& editor, Evaluator evaluate);
// Drops nodes that move nothing, and merges chains of views and of transposes.
absl::Status Simplify(Editor& editor);
// CancelTransposes moves each Transpose towards the outputs until it meets another that it cancels
// or merges with. SinkTransposes then moves the rest as far as it can for free, so that they do not
// separate layers that could be fused. Neither increases the number of transposes that a run
// performs.
absl::Status CancelTransposes(Editor& editor);
absl::Status SinkTransposes(Editor& editor);
// Makes a view of each Transpose that moves only axes of size 1.
absl::Status ViewTrivialTransposes(Editor& editor);
absl::Status SimplifyArithmetic(Editor& editor);
// These need SimplifyArithmetic to have run.
absl::Status RecognizeNorms(Editor& editor);
absl::Status RecognizeActivations(Editor& editor);
// These come before the passes that move transposes, which would hide what they look for.
absl::Status RecognizeGroupNorms(Editor& editor);
absl::Status RecognizeRotary(Editor& editor);
// Rewrites what would be slow as it is written, in terms of operators with better kernels.
absl::Status ReduceStrength(Editor& editor);
// Moves scales, shifts and activations from after a Concat of convolutions to before it.
absl::Status DistributeOverConcats(Editor& editor);
// The first gives every unknown size a made-up name, and the second removes those names. Passes
// that come between them can prove shapes equal, for instance that of a residual and of the layer
// that it is added to.
absl::Status NameUnknownSizes(Editor& editor);
absl::Status ForgetInventedNames(Editor& editor);
// Makes each Shape read the graph's inputs, if they have all its sizes.
absl::Status ReadSizesFromInputs(Editor& editor);
// Moves each Expand past the elementwise nodes after it, and drops it if those broadcast anyway.
absl::Status SinkExpands(Editor& editor);
absl::Status FuseAttention(Editor& editor);
// Makes attention read its operands in place, where one product has computed all three.
absl::Status UnsplitHeads(Editor& editor);
absl::Status FuseLayers(Editor& editor);
// The passes on 8-bit tensors, which must come in this order. FuseQuantized must also come after
// FuseLayers.
absl::Status ScaleIntegerProducts(Editor& editor);
absl::Status MoveToIntegers(Editor& editor);
absl::Status TabulateInt8Maps(Editor& editor, Evaluator evaluate);
absl::Status FuseQuantized(Editor& editor);
// Must come after FuseLayers.
absl::Status FuseBlocks(Editor& editor);
// Lets a look-up in a table in blocks use a product's equal weights. It must come after FuseBlocks.
absl::Status ShareTables(Editor& editor);
// These must come after FuseLayers. The first two slice weights, and leave those slices to be
// folded.
absl::Status ConvolveBeforeEnlarging(Editor& editor);
absl::Status SkipConcats(Editor& editor);
absl::Status FuseSeparableConvs(Editor& editor);
// It comes after the fusions, since those need values that have only one reader.
absl::Status MergeEqualNodes(Editor& editor);
// The passes that spare a transformer work, which must come in this order, after the fusions and
// while sizes have names. HoistPicks makes layers compute only the tokens that a Gather or a Slice
// goes on to take. MergeProducts joins dense layers that share an input.
// PackTokens makes an encoder leave out the padding that reaches no output.
absl::Status HoistPicks(Editor& editor);
absl::Status MergeProducts(Editor& editor, Evaluator evaluate);
absl::Status PackTokens(Editor& editor);

}  // namespace troupe

#endif  // TROUPE_GRAPH_PASSES_PASSES_H_
