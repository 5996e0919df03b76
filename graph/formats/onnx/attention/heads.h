// The parts that the standard's attention operators and ONNX Runtime's have in common. They are
// written as exporters write them, so that the passes fuse them in the same way.
#ifndef TROUPE_GRAPH_FORMATS_ONNX_ATTENTION_HEADS_H_
#define TROUPE_GRAPH_FORMATS_ONNX_ATTENTION_HEADS_H_

#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "graph/formats/onnx/lowering/lowering.h"

namespace troupe::onnx {

inline constexpr double kMaskedScore = -std::numeric_limits<double>::infinity();

// Each is [batch, heads, sequence, size].
struct Heads {
  Value query;
  Value key;
  Value value;
};

// ONNX Runtime's attribute `scale`, in which zero stands for the default.
std::optional<float> ScaleUnlessZero(Lowering& n);

// An error if the node sets this flag.
absl::Status RefuseFlag(Lowering& n, std::string_view name);

// Reads a required attribute that counts heads.
absl::StatusOr<int64_t> HeadCount(Lowering& n, std::string_view name);

// From [batch, sequence, heads * size] to [batch, heads, sequence, size], and back. `heads` is the
// number of heads, as an int64 tensor of shape [1].
Value SplitHeads(Emitter& e, Value x, Value heads);
Value JoinHeads(Emitter& e, Value x);

// Input `index` as [batch, heads, sequence, size]. If it has rank 3, the attribute named `heads`
// says how to split it.
absl::StatusOr<Value> WithHeads(Lowering& n, int index, std::string_view heads);

// The product of each query with each key. By default the scale is one over the root of their size.
Value ScaledScores(Emitter& e, Value query, Value key, std::optional<float> scale);

// Squashes scores into the range from -cap to cap, if `cap` is positive.
Value SoftCapped(Emitter& e, Value scores, float cap);

// Rotates pairs of the first `width` numbers of each head, or of all if `width` is left out. `cos`
// and `sin` are [batch, sequence, at least width / 2]. A pair is two neighbours if `interleaved`,
// and otherwise has a number from each half.
Value Rotated(Emitter& e, Value x, Value cos, Value sin, Value width, bool interleaved);

}  // namespace troupe::onnx

#endif  // TROUPE_GRAPH_FORMATS_ONNX_ATTENTION_HEADS_H_
