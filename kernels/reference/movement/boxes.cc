// NonMaxSuppression. Working memory comes from the engine's pool.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>

#include "graph/base/status.h"
#include "graph/ir/attribute_keys.h"
#include "kernels/common/elements.h"
#include "kernels/common/operands.h"
#include "kernels/reference/registry.h"

namespace troupe::reference {
namespace {

enum NmsOperand : uint8_t {
  kNmsBoxes,
  kNmsScores,
  kNmsMaxPerClass,
  kNmsMaxOverlap,
  kNmsMinScore,
  kNmsSigma
};

struct CornerBox {
  static CornerBox Of(const float* given, bool centred) {
    CornerBox box;
    for (const int axis : {0, 1}) {
      const float a = given[axis];
      const float b = given[axis + 2];
      box.low[axis] = centred ? a - b / 2 : std::min(a, b);
      box.high[axis] = centred ? a + b / 2 : std::max(a, b);
    }
    return box;
  }

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  float low[2];
  float high[2];
};

float IntersectionOverUnion(const CornerBox& a, const CornerBox& b) {
  const auto common = [&](int axis) {
    return std::min(a.high[axis], b.high[axis]) - std::max(a.low[axis], b.low[axis]);
  };
  // Most pairs of boxes do not overlap. One test of both axes is predicted far better than two.
  if (std::min(common(0), common(1)) <= 0) return 0;
  const float shared = common(0) * common(1);
  return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
}

// Orders boxes from the best score down. Ties go to the lower index.
auto ByScore(const float* scores) {
  return [scores](int64_t a, int64_t b) {
    return scores[a] != scores[b] ? scores[a] > scores[b] : a < b;
  };
}

// Chooses among the boxes of one class.
class BoxChooser {
 public:
  BoxChooser(const KernelContext& context, const float* boxes)
      : context_(context),
        boxes_(boxes),
        max_overlap_(Setting(kNmsMaxOverlap, 0)),
        min_score_(Setting(kNmsMinScore, -INFINITY)),
        sigma_(Setting(kNmsSigma, 0)),
        centred_(attr::kCenterPointBox.Of(context)),
        inclusive_(attr::kInclusive.Of(context)) {}

  // Leaves the chosen boxes at the front of `order`, and returns them. `kept` has room for as many
  // as may be chosen. Soft suppression lowers `scores`.
  absl::Span<const int64_t> Choose(float* scores, absl::Span<CornerBox> kept,
                                   absl::Span<int64_t> order) const {
    size_t candidates = 0;
    for (int64_t i = 0; i < std::ssize(order); ++i) {
      order[candidates] = i;
      candidates += scores[i] > min_score_ ? 1 : 0;
    }
    order = order.first(candidates);
    return order.first(sigma_ > 0 ? ChooseSoftly(scores, kept.size(), order)
                                  : ChooseInOrder(scores, kept, order));
  }

 private:
  float Setting(int operand, float fallback) const {
    return context_.has_input(operand) ? *context_.input(operand).data<float>() : fallback;
  }
  CornerBox Box(int64_t index) const { return CornerBox::Of(boxes_ + 4 * index, centred_); }
  bool Suppresses(float overlap) const {
    return inclusive_ ? overlap >= max_overlap_ : overlap > max_overlap_;
  }

  size_t ChooseInOrder(const float* scores, absl::Span<CornerBox> kept,
                       absl::Span<int64_t> order) const {
    // Few candidates are usually looked at, so they come from a heap. It lies backwards, so that
    // each one leaves it at the front of `order`.
    const auto is_worse = [better = ByScore(scores)](int64_t a, int64_t b) { return better(b, a); };
    std::make_heap(order.rbegin(), order.rend(), is_worse);
    size_t chosen = 0;
    for (size_t i = 0; i < order.size() && chosen < kept.size() && !context_.stopped(); ++i) {
      std::pop_heap(order.rbegin(), order.rend() - i, is_worse);
      const CornerBox box = Box(order[i]);
      const auto hides_it = [&](const CornerBox& better) {
        return Suppresses(IntersectionOverUnion(better, box));
      };
      if (std::ranges::any_of(kept.first(chosen), hides_it)) continue;
      kept[chosen] = box;
      order[chosen++] = order[i];
    }
    return chosen;
  }

  // Each choice changes the others' scores, so they cannot be sorted beforehand.
  size_t ChooseSoftly(float* scores, size_t most, absl::Span<int64_t> order) const {
    size_t chosen = 0;
    while (chosen < std::min(most, order.size()) && !context_.stopped()) {
      std::swap(order[chosen],
                *std::min_element(order.begin() + chosen, order.end(), ByScore(scores)));
      const CornerBox best = Box(order[chosen++]);
      size_t remaining = chosen;
      for (const int64_t other : order.subspan(chosen)) {
        const float overlap = IntersectionOverUnion(best, Box(other));
        scores[other] *= std::exp(-0.5f / sigma_ * overlap * overlap);
        if (!Suppresses(overlap) && scores[other] > min_score_) order[remaining++] = other;
      }
      order = order.first(remaining);
    }
    return chosen;
  }

  const KernelContext& context_;
  const float* boxes_;
  float max_overlap_;
  float min_score_;
  float sigma_;
  bool centred_;
  bool inclusive_;
};

absl::Status RunNonMaxSuppression(KernelContext& context) {
  const Tensor& scores = context.input(kNmsScores);
  const int64_t classes = scores.dim(1);
  const int64_t boxes = scores.dim(2);
  const int64_t lists = scores.dim(0) * classes;
  const int64_t limit =
      context.has_input(kNmsMaxPerClass)
          ? std::clamp<int64_t>(IndexAt(context.input(kNmsMaxPerClass), 0), 0, boxes)
          : 0;
  TROUPE_ASSIGN_OR_RETURN(Tensor order, context.Allocate(DType::kInt64, {boxes}));
  TROUPE_ASSIGN_OR_RETURN(Tensor rows, context.Allocate(DType::kInt64, {lists * limit, 3}));
  TROUPE_ASSIGN_OR_RETURN(Tensor corners, context.Allocate(DType::kFloat32, {limit, 4}));
  TROUPE_ASSIGN_OR_RETURN(Tensor current, context.Allocate(DType::kFloat32, {boxes}));
  TROUPE_ASSIGN_OR_RETURN(Tensor kept_scores, context.Allocate(DType::kFloat32, {lists * limit}));
  const absl::Span<CornerBox> kept(corners.mutable_data<CornerBox>(), limit);
  int64_t count = 0;
  for (int64_t list = 0; list < lists && limit > 0; ++list) {
    const int64_t image = list / classes;
    const BoxChooser chooser(context, context.input(kNmsBoxes).data<float>() + image * boxes * 4);
    CopyElements(scores, list * boxes, current, 0, boxes);
    for (const int64_t box :
         chooser.Choose(current.mutable_data<float>(), kept, order.mutable_values<int64_t>())) {
      const int64_t row[] = {image, list % classes, box};
      std::copy_n(row, 3, rows.mutable_data<int64_t>() + 3 * count);
      kept_scores.mutable_data<float>()[count++] = current.data<float>()[box];
    }
  }
  TROUPE_RETURN_IF_ERROR(context.AllocateOutput(0, {count, 3}));
  CopyElements(rows, 0, context.output(0), 0, 3 * count);
  if (context.has_input(kNmsSigma)) {
    TROUPE_RETURN_IF_ERROR(context.AllocateOutput(1, {count}));
    CopyElements(kept_scores, 0, context.output(1), 0, count);
  }
  return absl::OkStatus();
}

constexpr Entry kBoxKernels[] = {{OpId::kNonMaxSuppression, RunNonMaxSuppression}};

}  // namespace

absl::Span<const Entry> BoxKernels() { return kBoxKernels; }

}  // namespace troupe::reference
