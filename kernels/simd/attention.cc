// Attention, a block of queries at a time, so that the scores never leave the cache.
#include "graph/ops/attention.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <memory>

#include "kernels/simd/bound_by.h"
#include "kernels/simd/dispatch.h"
#include "kernels/simd/families.h"
#include "kernels/simd/gemm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/attention.cc"
#include "hwy/foreach_target.h"
// Per-target headers come after foreach_target.h.
#include "hwy/highway.h"
#include "kernels/simd/folds-inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::simd::HWY_NAMESPACE {
namespace {

// Turns rows of scores into weights that are yet to be divided by their `sums`. The rows are padded
// to whole vectors. Each pass goes over all of them, so that one's folding overlaps the next.
void WeighScores(float* scores, int64_t stride, int64_t queries, int64_t keys, float scale,
                 const float* mask, int64_t mask_stride, float* sums) {
  for (int64_t query = 0; query < queries; ++query) {
    float* row = scores + query * stride;
    const float* biases = mask != nullptr ? mask + query * mask_stride : nullptr;
    const Floats factor = Splat(scale);
    sums[query] =
        hn::GetLane(FoldRow<PeakFold>(keys, [&](int64_t i, auto lanes) TROUPE_VECTOR_LAMBDA {
          const Floats score = hn::MulAdd(lanes.Load(row + i), factor,
                                          biases != nullptr ? lanes.Load(biases + i) : Splat(0));
          WholeVector().Store(score, row + i);
          return score;
        }));
  }
  for (int64_t query = 0; query < queries; ++query) {
    float* row = scores + query * stride;
    const Floats peak = Splat(sums[query]);
    sums[query] = hn::GetLane(FoldRow<SumFold>(keys, [&](int64_t i, auto) TROUPE_VECTOR_LAMBDA {
      const Floats weight = ExpOfNegative(hn::Sub(WholeVector().Load(row + i), peak));
      WholeVector().Store(weight, row + i);
      return weight;
    }));
  }
}

void DivideRows(float* rows, int64_t stride, const float* sums, int64_t count, int64_t columns) {
  for (int64_t row = 0; row < count; ++row) {
    float* values = rows + row * stride;
    const Floats factor = Splat(1 / sums[row]);
    ForEachVector(columns, [&](int64_t i, auto lanes) TROUPE_VECTOR_LAMBDA {
      lanes.Store(hn::Mul(lanes.Load(values + i), factor), values + i);
    });
  }
}

}  // namespace
}  // namespace troupe::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::simd {
namespace {

HWY_EXPORT(WeighScores);
HWY_EXPORT(DivideRows);

// The pass leaves the last axes of the query and the output contiguous, and one of the last two
// of the key and of the value.
class BoundAttention final : public BoundKernel {
 public:
  BoundAttention(Isa isa, const Attributes& attributes, const AttentionShape& shape)
      : weigh_(TROUPE_FOR_ISA(isa, WeighScores)),
        divide_(TROUPE_FOR_ISA(isa, DivideRows)),
        scale_(attributes.Float("scale")),
        zero_nans_(attributes.Bool("zero_nans")),
        shape_(shape),
        by_keys_(isa, shape.depth, shape.keys),
        by_values_(isa, shape.keys, shape.value_depth),
        score_stride_(RoundUp(shape.keys, 16) | 16),
        blocks_(DivideUp(shape.queries, kBlockQueries)) {}

  absl::Status Run(KernelContext& context) const override {
    const int64_t floats =
        by_keys_.packed_size() + by_values_.packed_size() + kBlockQueries * score_stride_;
    const double query_ns =
        by_keys_.row_ns() + by_values_.row_ns() + 0.25 * static_cast<double>(shape_.keys);
    context.ParallelForWithScratch(
        shape_.heads * blocks_,
        query_ns * static_cast<double>(std::min(shape_.queries + 8, kBlockQueries)),
        floats * sizeof(float), [&](int64_t begin, int64_t end, std::byte* scratch) {
          auto* keys = reinterpret_cast<float*>(scratch);
          float* values = keys + by_keys_.packed_size();
          for (int64_t item = begin; item < end; ++item) {
            const int64_t head = item / blocks_;
            if (item == begin || item % blocks_ == 0) {
              PackHead(by_keys_, context.input(kAttentionKey), shape_.key, head, keys);
              PackHead(by_values_, context.input(kAttentionValue), shape_.value, head, values);
            }
            Attend(context, head, item % blocks_ * kBlockQueries, keys, values,
                   values + by_values_.packed_size());
          }
        });
    return absl::OkStatus();
  }

 private:
  static constexpr int64_t kBlockQueries = Gemm::kRowGrain;

  static void PackHead(const Gemm& gemm, const Tensor& operand, const StridedMatrices& matrices,
                       int64_t head, float* packed) {
    const float* matrix = operand.data<float>() + matrices.Start(head);
    if (matrices.row_stride == 1 || gemm.depth() == 1) {
      gemm.PackColumns(matrix, matrices.column_stride, packed);
    } else {
      gemm.PackRows(matrix, matrices.row_stride, packed);
    }
  }

  void Attend(KernelContext& context, int64_t head, int64_t first, const float* keys,
              const float* values, float* scores) const {
    const int64_t count = std::min(kBlockQueries, shape_.queries - first);
    const auto start = [&](const StridedMatrices& matrices) {
      return matrices.Start(head) + first * matrices.row_stride;
    };
    by_keys_.Multiply({context.input(kAttentionQuery).data<float>() + start(shape_.query), count,
                       shape_.query.row_stride},
                      keys, {scores, score_stride_});

    const float* mask = context.has_input(kAttentionMask)
                            ? context.input(kAttentionMask).data<float>() + start(shape_.mask)
                            : nullptr;
    float sums[kBlockQueries];
    weigh_(scores, score_stride_, count, shape_.keys, scale_, mask, shape_.mask.row_stride, sums);
    for (int64_t i = 0; zero_nans_ && i < count; ++i) {
      if (!std::isnan(sums[i])) continue;
      std::fill_n(scores + i * score_stride_, shape_.keys, 0.f);
      sums[i] = 1;
    }

    float* output = context.output(0).mutable_data<float>() + start(shape_.output);
    by_values_.Multiply({scores, count, score_stride_}, values, {output, shape_.output.row_stride});
    divide_(output, shape_.output.row_stride, sums, count, shape_.value_depth);
  }

  decltype(&HWY_STATIC_DISPATCH(WeighScores)) weigh_;
  decltype(&HWY_STATIC_DISPATCH(DivideRows)) divide_;
  float scale_;
  bool zero_nans_;
  AttentionShape shape_;
  Gemm by_keys_;
  Gemm by_values_;
  int64_t score_stride_;  // Whole vectors, and an odd number of cache lines.
  int64_t blocks_;
};

absl::StatusOr<std::unique_ptr<Kernel>> PackAttention(PackContext& context) {
  return KernelBoundBy([isa = context.isa()](const NodeView& node) -> std::unique_ptr<BoundKernel> {
    const bool masked = node.has_input(kAttentionMask);
    const AttentionShape shape(node.attributes(), node.input_shape(kAttentionQuery),
                               node.input_shape(kAttentionKey), node.input_shape(kAttentionValue),
                               masked ? node.input_shape(kAttentionMask) : Shape(),
                               node.output_shape(0));
    const bool broadcasts_keys = shape.keys > 1 && (shape.key.column_stride == 0 ||
                                                    (masked && shape.mask.column_stride == 0));
    if (broadcasts_keys || std::min({shape.keys, shape.depth, shape.value_depth}) == 0)
      return nullptr;
    return std::make_unique<BoundAttention>(isa, node.attributes(), shape);
  });
}

constexpr Entry kAttentionEntries[] = {{"Attention", PackAttention}};

}  // namespace

absl::Span<const Entry> AttentionKernels() { return kAttentionEntries; }

}  // namespace troupe::simd
#endif  // HWY_ONCE
