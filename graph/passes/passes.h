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

// Computes a built-in node whose operands are all constants. Kernels live above this layer.
using Evaluator =
    absl::FunctionRef<absl::StatusOr<std::vector<Tensor>>(const NodeView&, const Limits&)>;

// The passes, in the order in which they optimise a graph. A pass that is applied twice has "-2"
// after its name the second time.
std::vector<std::string_view> PassNames();
inline constexpr std::string_view kScaleIntegerProductsPass = "scale-integer-products";

// Applies the pass at `index` in that order, and removes dead code. Returns whether another
// follows. Subgraphs are not optimised here, but when each is prepared.
absl::StatusOr<bool> RunPass(size_t index, GraphIr& graph, Evaluator evaluate);
// Applies the passes from the first up to and including the one named `last`.
absl::Status RunPassesThrough(std::string_view last, GraphIr& graph, Evaluator evaluate);

// Has arithmetic on float16 and bfloat16 done in float32. It leaves constants to fold.
absl::Status WidenHalves(Editor& editor);

// Leaves 8-bit constants as they are, for the integer kernels; FoldAllConstants dequantises them.
absl::Status FoldConstants(Editor& editor, Evaluator evaluate);
absl::Status FoldAllConstants(Editor& editor, Evaluator evaluate);

// Moves constant arguments of If and Loop into their subgraphs, where they can be folded and
// packed, and tells those what is known of the other arguments. Each subgraph is optimised when it
// is prepared.
absl::Status SpecializeSubgraphs(Editor& editor);
// In the body of each Batch node, makes the nodes that mix rows run once for each call. A body that
// has none is left as it is.
absl::Status IsolateBatchedCalls(Editor& editor, Evaluator evaluate);
// Drops nodes that move nothing, and merges chains of views and of transposes.
absl::Status Simplify(Editor& editor);
// Moves transposes down to others that they cancel or merge with; then down as far as is free, so
// that they part no layers that could fuse. Neither adds a Transpose, except of constants.
absl::Status CancelTransposes(Editor& editor);
absl::Status SinkTransposes(Editor& editor);
// Makes a view of each Transpose that moves only axes of size 1.
absl::Status ViewTrivialTransposes(Editor& editor);
absl::Status SimplifyArithmetic(Editor& editor);
// These need SimplifyArithmetic to have run.
absl::Status RecognizeNorms(Editor& editor);
absl::Status RecognizeActivations(Editor& editor);
// Rewrites what would be slow as it is written, in terms of operators with better kernels.
absl::Status ReduceStrength(Editor& editor);
// Between these two, inference carries made-up names for unknown sizes, so that the passes can tell
// that a residual has the shape of the layer that it is added to.
absl::Status NameUnknownSizes(Editor& editor);
absl::Status ForgetInventedNames(Editor& editor);
absl::Status FuseAttention(Editor& editor);
absl::Status FuseLayers(Editor& editor);
// On 8-bit tensors, in this order. FuseQuantized needs FuseLayers to have run.
absl::Status ScaleIntegerProducts(Editor& editor);
absl::Status MoveToIntegers(Editor& editor);
absl::Status TabulateInt8Maps(Editor& editor, Evaluator evaluate);
absl::Status FuseQuantized(Editor& editor);
// These need FuseLayers to have run. The first leaves constants to fold.
absl::Status SkipConcats(Editor& editor);
absl::Status FuseSeparableConvs(Editor& editor);

}  // namespace troupe

#endif  // TROUPE_GRAPH_PASSES_PASSES_H_
