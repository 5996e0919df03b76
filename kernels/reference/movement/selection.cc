// Operators that choose elements by their values. Working memory comes from the engine's pool.
#include <algorithm>
#include <bit>
#include <cmath>
#include <compare>
#include <numeric>
#include <string>
#include <type_traits>

#include "graph/base/dtype.h"
#include "graph/base/status.h"
#include "graph/ir/attribute_keys.h"
#include "kernels/common/axes.h"
#include "kernels/common/elements.h"
#include "kernels/common/operands.h"
#include "kernels/reference/registry.h"
#include "kernels/reference/wide.h"

namespace troupe::reference {
namespace {

// Returns an integer key that sorts as `value` does, except that a uint64 with its top bit set
// comes out negative. All NaNs have the same key, above that of every number.
template <class T>
int64_t OrderKey(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<int64_t>(value);
  } else {
    if (std::isnan(value)) return INT64_MAX;
    const auto magnitude = std::bit_cast<int64_t>(std::abs(value));
    return value < 0 ? -magnitude : magnitude;
  }
}

// The int64 keys of a tensor's elements, so that one sort serves every dtype.
struct OrderKeys {
  static absl::StatusOr<OrderKeys> Of(KernelContext& context, const Tensor& x);
  int64_t operator[](int64_t i) const { return keys.data<int64_t>()[i]; }

  Tensor keys;
  int64_t zero = 0;  // The key of zero, or of the empty string.
};

// A tensor that holds 0, 1, 2 and so on.
absl::StatusOr<Tensor> CountingIndices(KernelContext& context, int64_t count) {
  TROUPE_ASSIGN_OR_RETURN(Tensor indices, context.Allocate(DType::kInt64, {count}));
  std::iota(indices.mutable_data<int64_t>(), indices.mutable_data<int64_t>() + count, int64_t{0});
  return indices;
}

absl::Status RankStrings(KernelContext& context, absl::Span<const std::string> strings,
                         int64_t* ranks) {
  TROUPE_ASSIGN_OR_RETURN(Tensor order, CountingIndices(context, std::ssize(strings)));
  std::ranges::sort(order.mutable_values<int64_t>(), {},
                    [&](int64_t i) { return std::string_view(strings[i]); });
  std::string_view previous;
  int64_t rank = 0;
  for (const int64_t i : order.values<int64_t>()) {
    if (strings[i] != previous) ++rank;
    previous = strings[i];
    ranks[i] = rank;
  }
  return absl::OkStatus();
}

absl::StatusOr<OrderKeys> OrderKeys::Of(KernelContext& context, const Tensor& x) {
  OrderKeys result;
  TROUPE_ASSIGN_OR_RETURN(result.keys, context.Allocate(DType::kInt64, {x.size()}));
  auto* keys = result.keys.mutable_data<int64_t>();
  result.zero = x.dtype() == DType::kUInt64 ? INT64_MIN : 0;
  const auto fill = [&]<class Wide>(Wide) {
    ForEachWide<Wide>(x, 0, 1, x.size(),
                      [&](int64_t i, Wide value) { keys[i] = OrderKey(value) ^ result.zero; });
    return absl::OkStatus();
  };
  TROUPE_RETURN_IF_ERROR(x.dtype() == DType::kString
                             ? RankStrings(context, x.values<std::string>(), keys)
                             : VisitWide(x.dtype(), fill));
  return result;
}

// An element of a line. Lower ones are better.
struct Ranked {
  bool operator<(const Ranked& other) const {
    return key != other.key ? key < other.key : index < other.index;
  }

  int64_t key;
  int64_t index;
};

// Replaces the greatest element of a heap.
void ReplaceTop(absl::Span<Ranked> heap, Ranked next) {
  size_t hole = 0;
  for (size_t child = 1; child < heap.size(); child = 2 * hole + 1) {
    if (child + 1 < heap.size() && heap[child] < heap[child + 1]) ++child;
    if (heap[child] < next) break;
    heap[hole] = heap[child];
    hole = child;
  }
  heap[hole] = next;
}

// Fills `best`, in order, from `size` elements that are `step` apart. Most elements lose to the
// worst of the best so far, which one comparison shows.
template <bool smallest, class T>
void FindBest(const T* line, int64_t size, int64_t step, absl::Span<Ranked> best) {
  const auto ranked = [&](int64_t i) {
    const int64_t key = OrderKey(
        static_cast<std::conditional_t<std::integral<T>, int64_t, double>>(line[i * step]));
    return Ranked{smallest ? key : ~key, i};
  };
  const int64_t k = std::ssize(best);
  for (int64_t i = 0; i < k; ++i) best[i] = ranked(i);
  if (k < size) std::make_heap(best.begin(), best.end());
  T worst = line[best[0].index * step];
  for (int64_t i = k; i < size; ++i) {
    if (smallest ? line[i * step] >= worst : line[i * step] <= worst) [[likely]] {
      continue;
    }
    if (const Ranked next = ranked(i); next < best[0]) ReplaceTop(best, next);
    worst = line[best[0].index * step];
  }
  std::sort(best.begin(), best.end());
}

// Ranks the elements of `keys`, which are those of x or sort as they do.
template <class T>
absl::Status ChooseTopK(KernelContext& context, const T* keys) {
  const Tensor& x = context.input(0);
  const int axis = AxisAttribute(context);
  const AroundAxes lines(x.shape(), axis);
  const AroundAxes results(context.output(0).shape(), axis);
  const auto find = attr::kSmallest.Of(context) ? FindBest<true, T> : FindBest<false, T>;
  auto* const indices = context.output(1).mutable_data<int64_t>();
  const auto choose = [&](int64_t begin, int64_t end, std::byte* scratch) {
    const absl::Span<Ranked> best(reinterpret_cast<Ranked*>(scratch), results.size);
    for (int64_t line = begin; line < end; ++line) {
      const int64_t from = lines.LineStart(line);
      find(keys + from, lines.size, lines.inner, best);
      int64_t at = results.LineStart(line);
      for (const Ranked& chosen : best) {
        CopyElements(x, from + chosen.index * lines.inner, context.output(0), at, 1);
        indices[at] = chosen.index;
        at += lines.inner;
      }
    }
  };
  // An element that loses at once takes about 1 ns, and a chosen one goes through the heap.
  constexpr int64_t kChosenNs = 40;
  const auto line_ns = static_cast<double>(lines.size + kChosenNs * results.size);
  context.ParallelForWithScratch(lines.lines(), line_ns, results.size * sizeof(Ranked), choose);
  return absl::OkStatus();
}

absl::Status RunTopK(KernelContext& context) {
  const Tensor& x = context.input(0);
  const auto choose = [&]<class T>(T) { return ChooseTopK(context, x.data<T>()); };
  switch (x.dtype()) {
    case DType::kFloat32:
    case DType::kFloat64:
    case DType::kUInt8:
    case DType::kInt32:
    case DType::kInt64:
      return VisitAmong<float, double, uint8_t, int32_t, int64_t>(x.dtype(), choose);
    default:
      TROUPE_ASSIGN_OR_RETURN(const OrderKeys keys, OrderKeys::Of(context, x));
      return ChooseTopK(context, keys.keys.data<int64_t>());
  }
}

absl::Status RunNonZero(KernelContext& context) {
  const Tensor& x = context.input(0);
  TROUPE_ASSIGN_OR_RETURN(OrderKeys keys, OrderKeys::Of(context, x));
  // The flat indices of the elements that are not zero overwrite the keys, from the front. The loop
  // has no branch to mispredict.
  auto* const places = keys.keys.mutable_data<int64_t>();
  int64_t count = 0;
  for (int64_t i = 0, size = x.size(), zero = keys.zero; i < size; ++i) {
    const bool is_kept = places[i] != zero;
    places[count] = i;
    count += is_kept ? 1 : 0;
  }
  TROUPE_RETURN_IF_ERROR(context.AllocateOutput(0, {x.rank(), count}));
  if (x.rank() == 0) return absl::OkStatus();
  auto* const y = context.output(0).mutable_data<int64_t>();
  for (int axis = x.rank() - 1; axis > 0; --axis) {
    const int64_t size = x.dim(axis);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t place = places[i];
      places[i] = place / size;
      y[axis * count + i] = place % size;
    }
  }
  std::copy_n(places, count, y);
  return absl::OkStatus();
}

// One slice along an axis. Slices are compared element by element.
struct KeyedSlice {
  std::strong_ordering operator<=>(const KeyedSlice& other) const {
    for (int64_t outer = 0; outer < shape.outer; ++outer) {
      const int64_t row = outer * shape.size;
      for (int64_t i = 0; i < shape.inner; ++i) {
        const auto order =
            keys[(row + index) * shape.inner + i] <=> keys[(row + other.index) * shape.inner + i];
        if (std::is_neq(order)) return order;
      }
    }
    return std::strong_ordering::equal;
  }
  bool operator==(const KeyedSlice& other) const { return std::is_eq(*this <=> other); }

  const OrderKeys& keys;
  const AroundAxes& shape;
  int64_t index;
};

// Writes, for each slice, the index of the first slice that equals it. Lists those first slices in
// `firsts`, in the order of the result.
absl::StatusOr<absl::Span<const int64_t>> GroupEqualSlices(KernelContext& context,
                                                           const AroundAxes& shape,
                                                           absl::Span<int64_t> firsts,
                                                           int64_t* first_of) {
  TROUPE_ASSIGN_OR_RETURN(const OrderKeys keys, OrderKeys::Of(context, context.input(0)));
  size_t count = 0;
  // Equal slices are left in any order, which makes the sort quicker if there are many.
  const auto group = [&](const auto& key) {
    std::ranges::sort(firsts, {}, key);
    for (auto begin = firsts.begin(), end = begin; begin != firsts.end(); begin = end) {
      end = std::find_if(begin + 1, firsts.end(), [&](int64_t i) { return key(i) != key(*begin); });
      const int64_t first = *std::min_element(begin, end);
      std::for_each(begin, end, [&](int64_t i) { first_of[i] = first; });
      firsts[count++] = first;
    }
  };
  if (shape.lines() == 1) {
    group([values = keys.keys.data<int64_t>()](int64_t i) { return values[i]; });
  } else {
    group([&](int64_t i) { return KeyedSlice{keys, shape, i}; });
  }
  if (attr::kKeepOrder.Of(context)) std::sort(firsts.begin(), firsts.begin() + count);
  return firsts.first(count);
}

absl::Status RunUnique(KernelContext& context) {
  const Tensor& x = context.input(0);
  const int axis = AxisAttribute(context);
  const AroundAxes slices(x.shape(), axis);
  TROUPE_ASSIGN_OR_RETURN(Tensor order, CountingIndices(context, slices.size));
  TROUPE_ASSIGN_OR_RETURN(Tensor groups, context.Allocate(DType::kInt64, {slices.size}));
  auto* first_of = groups.mutable_data<int64_t>();
  TROUPE_ASSIGN_OR_RETURN(
      const auto firsts,
      GroupEqualSlices(context, slices, order.mutable_values<int64_t>(), first_of));

  const int64_t count = std::ssize(firsts);
  Shape shape = x.shape();
  shape[axis] = count;
  TROUPE_RETURN_IF_ERROR(context.AllocateOutput(0, shape));
  TROUPE_RETURN_IF_ERROR(context.AllocateOutput(1, {count}));
  TROUPE_RETURN_IF_ERROR(context.AllocateOutput(2, {slices.size}));
  TROUPE_RETURN_IF_ERROR(context.AllocateOutput(3, {count}));
  auto* inverse = context.output(2).mutable_data<int64_t>();
  auto* counts = context.output(3).mutable_data<int64_t>();
  for (int64_t u = 0; u < count; ++u) {
    for (int64_t outer = 0; outer < slices.outer; ++outer) {
      CopyElements(x, (outer * slices.size + firsts[u]) * slices.inner, context.output(0),
                   (outer * count + u) * slices.inner, slices.inner);
    }
    context.output(1).mutable_data<int64_t>()[u] = firsts[u];
    inverse[firsts[u]] = u;
    counts[u] = 0;
  }
  for (int64_t i = 0; i < slices.size; ++i) {
    inverse[i] = inverse[first_of[i]];
    ++counts[inverse[i]];
  }
  return absl::OkStatus();
}

absl::Status RunCheck(KernelContext& context) {
  if (std::ranges::count(context.input(1).values<bool>(), false) > 0)
    return Invalid(attr::kMessage.Of(context));
  CopyElements(context.input(0), 0, context.output(0), 0, context.input(0).size());
  return absl::OkStatus();
}

constexpr Entry kSelectionKernels[] = {
    {OpId::kCheck, RunCheck, kTakesHalves},
    {OpId::kTopK, RunTopK},
    {OpId::kNonZero, RunNonZero},
    {OpId::kUnique, RunUnique},
};

}  // namespace

absl::Span<const Entry> SelectionKernels() { return kSelectionKernels; }

}  // namespace troupe::reference
