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
#include "kernels/simd/tiling/work_grid.h"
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

// Turns rows of scores into softmax weights that are not yet divided by their `sums`. The rows are
// padded to whole vectors. Each pass goes over all rows, so that the latency of reducing one row is
// hidden behind the next.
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

// The pass that makes Attention nodes guarantees that the last axis of the query and of the output
// is contiguous, and one of the last two axes of the key and of the value.
//
// Threads divide the heads, and if those are few, also the queries. A thread normally packs the
// keys and values of each head that it works on. A long head is worked on in many ranges, though,
// so long heads are packed once, in a loop of their own.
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
        head_floats_(reads_unpacked() ? 0 : by_keys_.packed_size() + by_values_.packed_size()),
        query_ns_(by_keys_.row_ns() + by_values_.row_ns() +
                  0.25 * static_cast<double>(shape.keys)) {
    if (query_ns_ * static_cast<double>(shape.queries) < kLongHeadNs) return;
    if (shape.queries <= 2 * kBlockQueries || shape.heads >= WorkGrid::kEnoughItems) {
      // Packing is repeated only as often as it takes to notice a deadline.
      query_grain_ = band_queries_ = EvenPiece(shape.queries, 24 * kBlockQueries, kBlockQueries);
    } else if (shape.heads > 0) {
      query_grain_ = kBlockQueries;
      packed_heads_ = EvenPiece(shape.heads, std::max<int64_t>(kMaxPackedFloats / head_floats_, 1));
      scratch_bytes = packed_heads_ * head_floats_ * sizeof(float);
    }
  }

  std::string_view name() const override { return "attention"; }

  absl::Status Run(KernelContext& context) const override {
    if (packed_heads_ == 0) {
      AttendHeads(context, {0, shape_.heads}, nullptr);
      return absl::OkStatus();
    }
    auto* packed = reinterpret_cast<float*>(context.scratch());
    for (int64_t first = 0; first < shape_.heads; first += packed_heads_) {
      const int64_t count = std::min(packed_heads_, shape_.heads - first);
      context.ParallelFor(count, kQueriesToPack * query_ns_, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i)
          PackHead(context, first + i, packed + i * head_floats_);
      });
      AttendHeads(context, {first, first + count}, packed);
    }
    return absl::OkStatus();
  }

 private:
  static constexpr int64_t kBlockQueries = kRowGrain;
  // Packing a head costs about as much as this many queries.
  static constexpr int64_t kQueriesToPack = 8;
  static constexpr double kLongHeadNs = 50'000;
  static constexpr int64_t kMaxPackedFloats = 2 * 1024 * 1024;

  void PackHead(const KernelContext& context, int64_t head, float* to) const {
    by_keys_.Pack(MatrixOf(context, kAttentionKey, head), to);
    by_values_.Pack(MatrixOf(context, kAttentionValue, head), to + by_keys_.packed_size());
  }

  // `packed` has the keys and values of `heads`, or is null if each thread is to pack its own.
  void AttendHeads(KernelContext& context, Range heads, const float* packed) const {
    const int64_t score_floats = kBlockQueries * score_stride_;
    const auto attend = [&](Range queries, Range columns, std::byte* scratch) {
      auto* scores = reinterpret_cast<float*>(scratch);
      for (int64_t i = columns.begin; i < columns.end; ++i) {
        const int64_t head = heads.begin + i;
        if (packed == nullptr && !reads_unpacked()) PackHead(context, head, scores + score_floats);
        const float* keys = packed != nullptr ? packed + i * head_floats_ : scores + score_floats;
        for (int64_t first = queries.begin; first < queries.end; first += kBlockQueries) {
          Attend(context, head, first, std::min(kBlockQueries, queries.end - first), keys, scores);
        }
      }
    };
    WorkGrid(shape_.queries, heads.size(), query_grain_, band_queries_)
        .ParallelFor(
            context,
            query_ns_ * static_cast<double>(heads.size() * (shape_.queries + kQueriesToPack)),
            (score_floats + (packed == nullptr ? head_floats_ : 0)) * sizeof(float), attend);
  }

  bool reads_unpacked() const { return shape_.queries <= Gemm::kMaxRowsUnpacked; }

  GemmMatrix MatrixOf(const KernelContext& context, AttentionOperand operand, int64_t head) const {
    const StridedMatrices& matrices = operand == kAttentionKey ? shape_.key : shape_.value;
    const int64_t depth = operand == kAttentionKey ? shape_.depth : shape_.keys;
    const bool by_columns = matrices.row_stride == 1 || depth == 1;
    return {context.input(operand).data<float>() + matrices.Start(head),
            by_columns ? matrices.column_stride : matrices.row_stride, by_columns};
  }

  // Computes `count` queries from `first` on. The packed values follow the packed `keys`.
  void Attend(KernelContext& context, int64_t head, int64_t first, int64_t count, const float* keys,
              float* scores) const {
    const auto start = [&](const StridedMatrices& matrices) {
      return matrices.Start(head) + first * matrices.row_stride;
    };
    const GemmRows queries = {context.input(kAttentionQuery).data<float>() + start(shape_.query),
                              count, shape_.query.row_stride};
    const auto multiply = [&](const Gemm& gemm, const GemmRows& rows, AttentionOperand operand,
                              int64_t offset, const Epilogue& out) {
      if (reads_unpacked())
        return gemm.MultiplyUnpacked(rows, MatrixOf(context, operand, head), out);
      gemm.Multiply(rows, keys + offset, out);
    };
    multiply(by_keys_, queries, kAttentionKey, 0, {scores, score_stride_});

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
    multiply(by_values_, {scores, count, score_stride_}, kAttentionValue, by_keys_.packed_size(),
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
  int64_t score_stride_;  // The floats in a row of scores, padded to whole vectors.
  int64_t head_floats_;   // The packed keys and values of one head.
  double query_ns_;
  int64_t query_grain_ = 8;
  int64_t band_queries_ = WorkGrid::kOneBand;
  int64_t packed_heads_ = 0;  // How many long heads are packed at a time.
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
