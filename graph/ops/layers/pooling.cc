// Operators that reduce each channel over a sliding window.
#include <algorithm>
#include <utility>

#include "graph/base/dims.h"
#include "graph/ops/element_kinds.h"
#include "graph/ops/layers/window.h"
#include "graph/ops/registry.h"

namespace troupe::ops {
namespace {

absl::Status AddPooled(Inference& node, Takes takes, DType result) {
  TROUPE_RETURN_IF_ERROR(CheckElements(node, 0, takes));
  const absl::Span<const int64_t> window = attr::kWindow.Of(node);
  if (window.empty() || window.size() > kMaxSpatialAxes || *std::ranges::min_element(window) < 1) {
    return Invalid("window must have 1 to ", kMaxSpatialAxes, " positive sizes, not ", window);
  }
  TROUPE_ASSIGN_OR_RETURN(const Dims x, DimsOfRank(node.input(0), window.size() + 2, "x"));
  TROUPE_ASSIGN_OR_RETURN(Dims dims, InferWindow(node.attributes(), Spatial(x), ToDims(window)));
  dims.insert(dims.begin(), x.front());
  dims.push_back(x.back());
  node.AddOutput({result, std::move(dims)});
  return absl::OkStatus();
}

template <Takes takes>
absl::Status InferPool(Inference& node) {
  return AddPooled(node, takes, node.input(0).dtype);
}

absl::Status InferPoolIndices(Inference& node) {
  return AddPooled(node, Takes::kNumbers, DType::kInt64);
}

double PoolOperations(const NodeView& node) {
  double operations = Product(node.output_shape(0));
  for (const int64_t size : attr::kWindow.Of(node)) operations *= size;
  return operations;
}

constexpr OpDef Pooling(OpId id, std::string_view summary, absl::Status (*infer)(Inference&),
                        AttributeDef extra = {}) {
  return {.id = id,
          .summary = summary,
          .attributes = {RequiredAttribute(attr::kWindow), OptionalAttribute(attr::kStrides),
                         OptionalAttribute(attr::kDilations), OptionalAttribute(attr::kPads),
                         ChoiceAttribute(attr::kPadding, "explicit|same|same_lower"),
                         OptionalAttribute(attr::kCeilMode), OptionalAttribute(attr::kTruncated),
                         extra},
          .infer = infer,
          .has_window = true,
          .operations = PoolOperations};
}

constexpr OpDef kPoolingOps[] = {
    Pooling(OpId::kMaxPool,
            "x[N,spatial...,C]: The greatest number in each window, padding left out; NaN if any "
            "is. The window moves as Conv's does; ceil_mode rounds the output's sizes up. "
            "A window larger than the padded input is an error, unless `truncated` is set: then "
            "there is one output if the excess is less than the stride, and none if it is less "
            "than twice that.",
            InferPool<Takes::kNumbers>),
    Pooling(OpId::kAveragePool,
            "x[N,spatial...,C]: The mean of each window, placed as in MaxPool. Padding is left "
            "out, or counts as zeros with count_pads.",
            InferPool<Takes::kFloats>, OptionalAttribute(attr::kCountPads)),
    Pooling(OpId::kMaxPoolIndices,
            "x[N,spatial...,C]: Where MaxPool finds its first maximum, as ONNX counts: an int64 "
            "index into x flattened in the order N, C, spatial axes (reversed if column_major).",
            InferPoolIndices, OptionalAttribute(attr::kColumnMajor)),
};

}  // namespace

absl::Span<const OpDef> PoolingOps() { return kPoolingOps; }

}  // namespace troupe::ops
