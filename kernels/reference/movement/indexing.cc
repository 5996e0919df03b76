// Gathers and scatters. Each gather shares with its scatter the walk that turns indices into
// positions in x.
#include <algorithm>
#include <numeric>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "graph/base/dims.h"
#include "graph/base/dtype.h"
#include "graph/ir/attribute_keys.h"
#include "kernels/common/axes.h"
#include "kernels/common/elements.h"
#include "kernels/common/operands.h"
#include "kernels/common/short_copies.h"
#include "kernels/reference/registry.h"
#include "kernels/reference/wide.h"

namespace troupe::reference {
namespace {

// Some matches between x and a gather's result, or a scatter's updates. Match i pairs the `count`
// elements from `places[i]` on in x with those from `picked + i * count` on in the other.
struct Matches {
  absl::Span<const int64_t> places;
  int64_t picked;
  int64_t count;
};
using MatchVisitor = absl::FunctionRef<void(const Matches&)>;
using PlaceWalk = absl::Status (*)(const KernelContext&, MatchVisitor);

// Makes the matches a chunk at a time, so that the loops on both sides are tight. The indices are
// a sequence of `lines` of `length` matches each, and each match has `depth` indices. For a part of
// a line, `locate(line, first, indices, count, places)` writes the places. It returns an error if
// an index is out of range.
template <class Locate>
absl::Status WalkLines(const Tensor& indices, int64_t lines, int64_t length, int64_t depth,
                       int64_t count, const Locate& locate, MatchVisitor visit) {
  int64_t wide[kWideChunk];
  int64_t places[kWideChunk];
  const int64_t most = kWideChunk / std::max<int64_t>(depth, 1);
  for (int64_t line = 0; length > 0 && line < lines; ++line) {
    for (int64_t first = 0; first < length; first += most) {
      const int64_t size = std::min(most, length - first);
      const int64_t match = line * length + first;
      const bool is_wide = indices.dtype() == DType::kInt64;
      if (!is_wide) Widen(indices, match * depth, 1, size * depth, wide);
      TROUPE_RETURN_IF_ERROR(locate(
          line, first, is_wide ? indices.data<int64_t>() + match * depth : wide, size, places));
      visit({{places, static_cast<size_t>(size)}, match * count, count});
    }
  }
  return absl::OkStatus();
}

absl::Status WalkAxisSlices(const KernelContext& context, MatchVisitor visit) {
  const Tensor& indices = context.input(1);
  const AroundAxes x(context.input(0).shape(), AxisAttribute(context));
  const AroundAxes lists(indices.shape(), attr::kBatchDims.Of(context), indices.rank());
  for (int64_t outer = 0; outer < x.outer; ++outer) {
    const int64_t batch = outer / (x.outer / lists.outer);
    for (int64_t i = 0; i < lists.size; ++i) {
      TROUPE_ASSIGN_OR_RETURN(const int64_t index,
                              ResolveIndex(IndexAt(indices, batch * lists.size + i), x.size));
      const int64_t place = (outer * x.size + index) * x.inner;
      visit({{&place, 1}, (outer * lists.size + i) * x.inner, x.inner});
    }
  }
  return absl::OkStatus();
}

// A line goes along the last axis of the indices.
absl::Status WalkSingleElements(const KernelContext& context, MatchVisitor visit) {
  const Tensor& x = context.input(0);
  const Tensor& indices = context.input(1);
  if (indices.size() == 0) return absl::OkStatus();
  const int axis = AxisAttribute(context);
  AxisNumbers strides = RowMajorStrides(x.shape());
  const int64_t axis_stride = std::exchange(strides[axis], 0);
  AxisNumbers at(x.rank() - 1, 0);
  const auto locate = [&](int64_t line, int64_t first, const int64_t* given, int64_t count,
                          int64_t* __restrict places) {
    if (line > 0 && first == 0) StepThrough(indices.shape(), absl::MakeSpan(at));
    const int64_t size = x.dim(axis);
    const int64_t step = strides.back();
    int64_t place = std::inner_product(at.begin(), at.end(), strides.begin(), first * step);
    for (int64_t i = 0; i < count; ++i, place += step) {
      int64_t index = given[i];
      if (!WrapIndex(index, size)) return ResolveIndex(index, size).status();
      places[i] = place + index * axis_stride;
    }
    return absl::OkStatus();
  };
  const int64_t length = indices.shape().back();
  return WalkLines(indices, indices.size() / length, length, /*depth=*/1, /*count=*/1, locate,
                   visit);
}

// A line is one batch.
absl::Status WalkCoordinates(const KernelContext& context, MatchVisitor visit) {
  const Tensor& x = context.input(0);
  const Tensor& indices = context.input(1);
  const int batch_dims = static_cast<int>(attr::kBatchDims.Find(context).value_or(0));
  const AroundAxes lists(indices.shape(), batch_dims, indices.rank() - 1);
  const int64_t depth = lists.inner;
  const AroundAxes slices(x.shape(), batch_dims, batch_dims + depth);
  const AxisNumbers strides = RowMajorStrides(x.shape());
  const auto locate = [&](int64_t line, int64_t /*first*/, const int64_t* given, int64_t count,
                          int64_t* __restrict places) {
    std::fill_n(places, count, line * slices.size * slices.inner);
    for (int d = 0; d < depth; ++d) {
      const int64_t size = x.dim(batch_dims + d);
      const int64_t stride = strides[batch_dims + d];
      for (int64_t i = 0; i < count; ++i) {
        int64_t index = given[i * depth + d];
        if (!WrapIndex(index, size)) return ResolveIndex(index, size).status();
        places[i] += index * stride;
      }
    }
    return absl::OkStatus();
  };
  return WalkLines(indices, lists.outer, lists.size, depth, slices.inner, locate, visit);
}

// Copies from x to a gather's result, or from a scatter's updates to x.
template <bool scatters>
void CopyMatches(const Matches& matches, const Tensor& from, Tensor& to) {
  const int64_t count = matches.count;
  if (count == 0) return;
  if (from.dtype() == DType::kString) {
    int64_t picked = matches.picked;
    for (const int64_t place : matches.places) {
      CopyElements(from, scatters ? picked : place, to, scatters ? place : picked, count);
      picked += count;
    }
    return;
  }
  const auto size = static_cast<int64_t>(SizeOf(from.dtype()));
  WithSpanCopier(count * size, [&, size, bytes = count * size]<class Copier>(Copier) {
    const auto* source = from.data<std::byte>();
    auto* target = to.mutable_data<std::byte>();
    int64_t picked = matches.picked * size;
    for (const int64_t place : matches.places) {
      Copier::Copy(source + (scatters ? picked : place * size),
                   target + (scatters ? place * size : picked), bytes);
      picked += bytes;
    }
  });
}

template <PlaceWalk kWalk>
absl::Status RunGather(KernelContext& context) {
  return kWalk(context, [&](const Matches& matches) {
    CopyMatches</*scatters=*/false>(matches, context.input(0), context.output(0));
  });
}

// Calls `visit(combine)` with the function that the `reduction` of a scatter names.
template <class Visit>
absl::Status VisitCombiner(std::string_view reduction, const Visit& visit) {
  if (reduction == "min") return visit([](auto a, auto b) { return Smaller(a, b); });
  if (reduction == "max") return visit([](auto a, auto b) { return Larger(a, b); });
  if (reduction == "add") return visit([](auto a, auto b) { return Plus(a, b); });
  return visit([](auto a, auto b) { return Times(a, b); });
}

template <class T, class Combine>
void CombineMatches(const Matches& matches, const Combine& combine, const T* updates, T* y) {
  const int64_t count = matches.count;
  updates += matches.picked;
  if (count == 1) {
    for (const int64_t place : matches.places) y[place] = combine(y[place], *updates++);
    return;
  }
  for (const int64_t place : matches.places) {
    T* const to = y + place;
    Generate(to, count, [&](int64_t i) { return combine(to[i], updates[i]); });
    updates += count;
  }
}

// For bools and the narrow integers.
template <class Combine>
void CombineWideMatches(const Matches& matches, const Combine& combine, const Tensor& updates,
                        Tensor& y) {
  int64_t picked = matches.picked;
  for (const int64_t place : matches.places) {
    for (int64_t at = place; at < place + matches.count; ++at) {
      WriteWide(combine(ReadWide<int64_t>(y, at), ReadWide<int64_t>(updates, picked++)), y, at);
    }
  }
}

// The output may be x itself. It is then written only if every index is in range.
absl::Status ScatterAlong(KernelContext& context, PlaceWalk walk) {
  const Tensor& updates = context.input(2);
  Tensor& y = context.output(0);
  if (y.data() == context.input(0).data()) {
    TROUPE_RETURN_IF_ERROR(walk(context, [](const Matches&) {}));
  } else {
    CopyElements(context.input(0), 0, y, 0, y.size());
  }
  const std::string_view reduction = attr::kReduction.Of(context);
  if (reduction == "none") {
    return walk(context, [&](const Matches& matches) {
      CopyMatches</*scatters=*/true>(matches, updates, y);
    });
  }
  if (y.dtype() == DType::kString) return Invalid("cannot ", reduction, " strings");
  return VisitCombiner(reduction, [&](auto combine) {
    const auto directly = [&]<class T>(T) {
      return walk(context, [&](const Matches& matches) {
        CombineMatches(matches, combine, updates.data<T>(), y.mutable_data<T>());
      });
    };
    if (SizeOf(y.dtype()) >= 4 && y.dtype() != DType::kUInt32) {
      return VisitAmong<float, double, int32_t, int64_t, uint64_t>(y.dtype(), directly);
    }
    return walk(context,
                [&](const Matches& matches) { CombineWideMatches(matches, combine, updates, y); });
  });
}

template <PlaceWalk kWalk>
absl::Status RunScatter(KernelContext& context) {
  return ScatterAlong(context, kWalk);
}

absl::Status RunOneHot(KernelContext& context) {
  const Tensor& indices = context.input(0);
  const Tensor& values = context.input(2);
  Tensor& y = context.output(0);
  const AroundAxes hot(y.shape(), PositiveAxis(attr::kAxis.Of(context), y.rank()));
  const int64_t lowest = attr::kIgnoreNegative.Of(context) ? 0 : -hot.size;
  CopyElements(values, 0, y, 0, y.size(), /*step=*/0);
  for (int64_t i = 0; i < indices.size(); ++i) {
    const int64_t index = IndexAt(indices, i);
    if (index < lowest || index >= hot.size) continue;
    const int64_t row = i / hot.inner * hot.size + (index + hot.size) % hot.size;
    CopyElements(values, 1, y, row * hot.inner + i % hot.inner, 1);
  }
  return absl::OkStatus();
}

constexpr Entry kIndexingKernels[] = {
    {OpId::kGather, RunGather<WalkAxisSlices>, kTakesHalves},
    {OpId::kGatherElements, RunGather<WalkSingleElements>, kTakesHalves},
    {OpId::kGatherND, RunGather<WalkCoordinates>, kTakesHalves},
    {OpId::kScatterElements, RunScatter<WalkSingleElements>},
    {OpId::kScatterND, RunScatter<WalkCoordinates>},
    {OpId::kOneHot, RunOneHot, kTakesHalves},
};

}  // namespace

absl::Span<const Entry> IndexingKernels() { return kIndexingKernels; }

}  // namespace troupe::reference
