// Attention, a block of queries at a time, so that the scores never leave the cache.
#include "graph/ops/layers/attention.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <memory>
#include <string_view>

#include "kernels/simd/gemm/gemm.h"
#include "kernels/simd/lambda_kernel.h"
#include "kernels/simd/registry.h"
#include "kernels/simd/vector/dispatch.h"
#include "kernels/simd/vector/sizes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/sequence/attention.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h, which includes this file once for each target.
#include "hwy/highway.h"
#include "kernels/simd/vector/reduce-inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::simd::HWY_NAMESPACE {
namespace {

// Turns rows of scores into weights that are yet to be divided by their `sums`. The rows are padded
// to whole vectors. Each pass goes over all of them, so that one's kind overlaps the next.
void WeighScores(float* scores, int64_t stride, int64_t queries, int64_t keys, float scale,
                 const float* mask, int64_t mask_stride, float* sums) {
  for (int64_t query = 0; query < queries; ++query) {
    float* row = scores + query * stride;
    const float* biases = mask != nullptr ? mask + query * mask_stride : nullptr;
    const Floats factor = Splat(scale);
    sums[query] =
        hn::GetLane(ReduceRow<PeakReducer>(keys, [&](int64_t i, auto lanes) TROUPE_VECTOR_LAMBDA {
          const Floats score = hn::MulAdd(lanes.Load(row + i), factor,
                                          biases != nullptr ? lanes.Load(biases + i) : Splat(0));
          WholeVector().Store(score, row + i);
          return score;
        }));
  }
  for (int64_t query = 0; query < queries; ++query) {
    float* row = scores + query * stride;
    const Floats peak = Splat(sums[query]);
    sums[query] =
        hn::GetLane(ReduceRow<SumReducer>(keys, [&](int64_t i, auto) TROUPE_VECTOR_LAMBDA {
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
        scale_(attr::kScale.Of(attributes)),
        zero_nans_(attr::kZeroNans.Of(attributes)),
        shape_(shape),
        by_keys_(isa, shape.depth, shape.keys),
        by_values_(isa, shape.keys, shape.value_depth),
        score_stride_(InOddCacheLines(shape.keys)),
        item_queries_(QueriesPerItem(shape)),
        items_per_head_(DivideUp(shape.queries, item_queries_)) {}

  std::string_view name() const override { return "attention"; }

  absl::Status Run(KernelContext& context) const override {
    const int64_t floats =
        by_keys_.packed_size() + by_values_.packed_size() + kBlockQueries * score_stride_;
    const double query_ns =
        by_keys_.row_ns() + by_values_.row_ns() + 0.25 * static_cast<double>(shape_.keys);
    context.ParallelForWithScratch(
        shape_.heads * items_per_head_,
        query_ns * static_cast<double>(std::min(shape_.queries, item_queries_) + 8),
        floats * sizeof(float), [&](int64_t begin, int64_t end, std::byte* scratch) {
          auto* keys = reinterpret_cast<float*>(scratch);
          float* values = keys + by_keys_.packed_size();
          for (int64_t item = begin; item < end; ++item) {
            const int64_t head = item / items_per_head_;
            const int64_t first = item % items_per_head_ * item_queries_;
            if (!reads_unpacked() && (item == begin || first == 0)) {
              by_keys_.Pack(MatrixOf(context, kAttentionKey, head), keys);
              by_values_.Pack(MatrixOf(context, kAttentionValue, head), values);
            }
            const int64_t last = std::min(first + item_queries_, shape_.queries);
            for (int64_t query = first; query < last; query += kBlockQueries) {
              Attend(context, head, query, keys, values, values + by_values_.packed_size());
            }
          }
        });
    return absl::OkStatus();
  }

 private:
  static constexpr int64_t kBlockQueries = Gemm::kRowGrain;

  // An item may have to pack its head's keys and values, so it is as long as still leaves enough
  // items to share out.
  static int64_t QueriesPerItem(const AttentionShape& shape) {
    constexpr int64_t kEnoughItems = 16;
    const int64_t limit =
        std::clamp(shape.heads * shape.queries / kEnoughItems, kBlockQueries, 24 * kBlockQueries);
    return EvenPiece(std::max<int64_t>(shape.queries, 1), limit, kBlockQueries);
  }

  bool reads_unpacked() const { return shape_.queries <= Gemm::kMaxRowsUnpacked; }

  GemmMatrix MatrixOf(const KernelContext& context, AttentionOperand operand, int64_t head) const {
    const StridedMatrices& matrices = operand == kAttentionKey ? shape_.key : shape_.value;
    const int64_t depth = operand == kAttentionKey ? shape_.depth : shape_.keys;
    const bool by_columns = matrices.row_stride == 1 || depth == 1;
    return {context.input(operand).data<float>() + matrices.Start(head),
            by_columns ? matrices.column_stride : matrices.row_stride, by_columns};
  }

  void Attend(KernelContext& context, int64_t head, int64_t first, const float* keys,
              const float* values, float* scores) const {
    const int64_t count = std::min(kBlockQueries, shape_.queries - first);
    const auto start = [&](const StridedMatrices& matrices) {
      return matrices.Start(head) + first * matrices.row_stride;
    };
    const GemmRows queries = {context.input(kAttentionQuery).data<float>() + start(shape_.query),
                              count, shape_.query.row_stride};
    const auto multiply = [&](const Gemm& gemm, const GemmRows& rows, AttentionOperand operand,
                              const float* packed, const Epilogue& out) {
      if (reads_unpacked())
        return gemm.MultiplyUnpacked(rows, MatrixOf(context, operand, head), out);
      gemm.Multiply(rows, packed, out);
    };
    multiply(by_keys_, queries, kAttentionKey, keys, {scores, score_stride_});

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
    multiply(by_values_, {scores, count, score_stride_}, kAttentionValue, values,
             {output, shape_.output.row_stride});
    divide_(output, shape_.output.row_stride, sums, count, shape_.value_depth);
  }

  decltype(&HWY_STATIC_DISPATCH(WeighScores)) weigh_;
  decltype(&HWY_STATIC_DISPATCH(DivideRows)) divide_;
  float scale_;
  bool zero_nans_;
  AttentionShape shape_;
  Gemm by_keys_;
  Gemm by_values_;
  int64_t score_stride_;  // Whole vectors.
  int64_t item_queries_;
  int64_t items_per_head_;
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
    const bool is_empty = std::min({shape.keys, shape.depth, shape.value_depth}) == 0;
    if (broadcasts_keys || is_empty || shape.keys > kMaxFastAxis) return nullptr;
    return std::make_unique<BoundAttention>(isa, node.attributes(), shape);
  });
}

constexpr Entry kAttentionKernels[] = {{OpId::kAttention, PackAttention}};

}  // namespace

absl::Span<const Entry> AttentionKernels() { return kAttentionKernels; }

}  // namespace troupe::simd
#endif  // HWY_ONCE
