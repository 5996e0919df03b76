// Cuts attention into parallel items. How a sequence is computed depends only on its own numbers of
// queries and keys, so its bits do not depend on the others in a ragged batch.
#include "graph/ops/layers/attention.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "kernels/common/token_spans.h"
#include "kernels/simd/lambda_kernel.h"
#include "kernels/simd/registry.h"
#include "kernels/simd/sequence/attention_tiles.h"
#include "kernels/simd/vector/sizes.h"

namespace troupe::simd {
namespace {

// A sequence with at most this many queries is divided by its keys, and any other by its queries.
constexpr int64_t kFewQueries = 4;

// Rounding a key and its value to 16 bits is repaid by about this many queries.
constexpr int64_t kQueriesToRepayRounding = 48;

// The queries in one parallel item. A block, which is three vectors, is the quickest. A shorter
// sequence gets enough items from one vector, or from half of the widest.
int64_t QueriesInItem(const AttentionShape& shape, int64_t block) {
  constexpr int64_t kEnoughItems = WorkGrid::kEnoughItems / 2;
  constexpr int64_t kHalfOfWidestVector = 8;
  for (const int64_t size : {block, block / 3}) {
    if (shape.heads * (shape.queries / size) >= kEnoughItems) return size;
  }
  return std::min(kHalfOfWidestVector, block / 3);
}

// Cuts each sequence into pieces of `grain` tokens, and numbers them all without a table. In a
// ragged batch a sequence may get one more number than it needs, which stands for no tokens.
struct TokenPieces {
  int64_t FirstOf(int64_t sequence) const {
    if (!spans.is_ragged()) return sequence * DivideUp(spans.tokens(), grain);
    return (sequence < sequences ? spans.Of(sequence).begin : spans.tokens()) / grain + sequence;
  }
  int64_t count() const { return FirstOf(sequences); }

  int64_t SequenceOf(int64_t piece) const {
    int64_t low = 0;
    for (int64_t high = sequences; high - low > 1;) {
      const int64_t middle = (low + high) / 2;
      (FirstOf(middle) <= piece ? low : high) = middle;
    }
    return low;
  }

  const TokenSpans& spans;
  int64_t sequences;
  int64_t grain;
};

// The pass that makes Attention nodes guarantees that the last axis of the query and of the output
// is contiguous, and one of the last two axes of the key and of the value.
class BoundAttention final : public BoundKernel {
 public:
  BoundAttention(Isa isa, Precision precision, const NodeView& node, const AttentionShape& shape)
      : tiles_(AttentionTiles::For(isa)),
        gemm_(GemmTiles::For(isa)),
        scale_(attr::kScale.Of(node)),
        zero_nans_(attr::kZeroNans.Of(node)),
        shape_(shape),
        item_queries_(QueriesInItem(shape, tiles_.block_queries)),
        few_queries_(std::min(shape.queries, kFewQueries)),
        partial_floats_(AttentionTiles::PartialFloats(shape.value_depth)),
        pair_ns_(kMultiplyAddNs * static_cast<double>(shape.depth + shape.value_depth) + kExpNs) {
    int64_t floats = 0;
    if (shape.queries <= kFewQueries || node.has_input(kAttentionQuerySpans)) {
      const int64_t most_chunks = shape.keys / kChunkKeys + shape.sequences;
      floats = most_chunks * shape.heads * few_queries_ * partial_floats_;
    }
    if (precision != Precision::k32 && GainsByRounding()) {
      rounding_.emplace(isa, Precision::k16, shape.depth, 1);
      floats = std::max(floats, RoundedFloatsBefore(shape.sequences, shape.keys) * shape.heads);
    }
    scratch_bytes = floats * sizeof(float);
  }

  std::string_view name() const override { return rounding_ ? "16-bit attention" : "attention"; }

  absl::Status Run(KernelContext& context) const override {
    const Batch batch = {context, TokenSpans::OfQueries(context, shape_),
                         TokenSpans::OfKeys(context, shape_)};
    // The time for one head of the sequences with few queries, and of the others.
    double few_ns = 0;
    double many_ns = 0;
    for (int64_t sequence = 0; sequence < shape_.sequences; ++sequence) {
      const int64_t queries = batch.queries.Of(sequence).size();
      const auto pairs = static_cast<double>(queries * (batch.keys.Of(sequence).size() + 1));
      (queries <= kFewQueries ? few_ns : many_ns) += pairs * pair_ns_;
    }
    if (many_ns > 0 && rounding_) RoundKeys(batch);
    if (many_ns > 0) DivideQueries(batch, many_ns);
    if (few_ns > 0) DivideKeys(batch, kFewQueriesSlowdown * few_ns);
    return absl::OkStatus();
  }

 private:
  static constexpr double kMultiplyAddNs = 0.01;
  static constexpr double kExpNs = 0.1;
  // With few queries, each number that is loaded is used only once.
  static constexpr double kFewQueriesSlowdown = 6;

  struct Batch {
    KernelContext& context;
    TokenSpans queries;
    TokenSpans keys;
  };

  bool GainsByRounding() const {
    // Each head rounds its own copy, which would be large beside keys that very many heads share.
    constexpr int64_t kMostCopies = 8;
    constexpr int64_t kLeastDepth = 32;
    int64_t copies = 1;
    for (size_t axis = 0; axis < shape_.key.batch.size(); ++axis) {
      if (shape_.key.batch_strides[axis] == 0 && (axis > 0 || shape_.sequences == 1))
        copies *= shape_.key.batch[axis];
    }
    return copies <= kMostCopies && tiles_.attend_rounded_block != nullptr &&
           shape_.queries >= kQueriesToRepayRounding && shape_.depth >= kLeastDepth &&
           Rounding::Suits(shape_.depth) && shape_.key.row_stride == 1 &&
           shape_.value.column_stride == 1;
  }

  // The scratch has the rounded keys and values of one sequence after another. This is what one
  // head takes for the sequences before one that starts at `key`. Two keys' values share a row,
  // each chunk has a row of units, and each sequence may end in a part of both a row and a chunk.
  int64_t RoundedFloatsBefore(int64_t sequence, int64_t key) const {
    const int64_t value_rows = key / 2 + key / kChunkKeys + 2 * sequence;
    return key * rounding_->stride() + value_rows * RoundedWidth(shape_.value_depth);
  }

  AttentionHead HeadOf(const Batch& batch, int64_t sequence, int64_t number) const {
    const int64_t matrix = sequence * shape_.heads + number;
    const Range queries = batch.queries.Of(sequence);
    const Range keys = batch.keys.Of(sequence);
    const auto start = [&](AttentionOperand operand, const StridedMatrices& matrices) {
      return batch.context.input(operand).data<float>() + matrices.Start(matrix);
    };
    const auto rows_from = [](int64_t token, TokenRows rows) {
      rows.data = rows[token];
      return rows;
    };
    AttentionHead head = {
        .gemm = &gemm_,
        .queries = queries.size(),
        .keys = keys.size(),
        .depth = shape_.depth,
        .value_depth = shape_.value_depth,
        .scale = scale_,
        .zero_nans = zero_nans_,
        .query = rows_from(queries.begin,
                           {start(kAttentionQuery, shape_.query), shape_.query.row_stride, 1}),
        .key = rows_from(keys.begin, {start(kAttentionKey, shape_.key), shape_.key.column_stride,
                                      shape_.key.row_stride}),
        .value = rows_from(keys.begin, {start(kAttentionValue, shape_.value),
                                        shape_.value.row_stride, shape_.value.column_stride}),
        .output = batch.context.output(0).mutable_data<float>() + shape_.output.Start(matrix) +
                  queries.begin * shape_.output.row_stride,
        .output_stride = shape_.output.row_stride};
    if (rounding_ && queries.size() >= kQueriesToRepayRounding) {
      const int64_t before = RoundedFloatsBefore(sequence, keys.begin);
      const int64_t each = RoundedFloatsBefore(sequence + 1, keys.end) - before;
      head.rounding = &*rounding_;
      head.rounded_keys =
          reinterpret_cast<float*>(batch.context.scratch()) + before * shape_.heads + number * each;
      head.rounded_values = head.rounded_keys + keys.size() * rounding_->stride();
    }
    if (!batch.context.has_input(kAttentionMask) || keys.size() == 0) return head;
    head.mask = start(kAttentionMask, shape_.mask);
    head.mask_stride = shape_.mask.row_stride;
    if (batch.queries.is_ragged()) head.query_positions = batch.queries.positions() + queries.begin;
    const int64_t first = batch.keys.PositionOf(keys.begin);
    if (batch.keys.PositionOf(keys.end - 1) - first == keys.size() - 1) {
      head.mask += first;
    } else {
      head.key_positions = batch.keys.positions() + keys.begin;
    }
    return head;
  }

  void RoundKeys(const Batch& batch) const {
    constexpr double kChunkNs = 2000;
    const TokenPieces chunks = {batch.keys, shape_.sequences, kChunkKeys};
    batch.context.ParallelFor(
        chunks.count() * shape_.heads, kChunkNs, [&](int64_t begin, int64_t end) {
          for (int64_t item = begin; item < end; ++item) {
            // In the order of DivideQueries, so that a thread mostly reads what it has rounded
            // itself.
            const int64_t sequence = chunks.SequenceOf(item / shape_.heads);
            const int64_t each = chunks.FirstOf(sequence + 1) - chunks.FirstOf(sequence);
            const int64_t within = item - chunks.FirstOf(sequence) * shape_.heads;
            const AttentionHead head = HeadOf(batch, sequence, within / each);
            if (head.rounding != nullptr && within % each * kChunkKeys < head.keys)
              tiles_.round_chunk(head, within % each);
          }
        });
  }

  // Items go by sequence, then head, then queries. A range of them is joined into blocks again.
  void DivideQueries(const Batch& batch, double head_ns) const {
    const TokenPieces pieces = {batch.queries, shape_.sequences, item_queries_};
    const auto attend = [&](int64_t item, int64_t end, std::byte* scratch) {
      while (item < end) {
        const int64_t sequence = pieces.SequenceOf(item / shape_.heads);
        const int64_t each = pieces.FirstOf(sequence + 1) - pieces.FirstOf(sequence);
        const int64_t within = item - pieces.FirstOf(sequence) * shape_.heads;
        const int64_t first = within % each;
        const int64_t count = std::min(each - first, end - item);
        item += count;
        if (batch.queries.Of(sequence).size() <= kFewQueries) continue;
        const AttentionHead head = HeadOf(batch, sequence, within / each);
        AttendBlocks(
            head, {first * item_queries_, std::min((first + count) * item_queries_, head.queries)},
            reinterpret_cast<float*>(scratch));
      }
    };
    batch.context.ParallelForWithScratch(
        pieces.count() * shape_.heads, head_ns / static_cast<double>(pieces.count()),
        tiles_.scratch_floats(shape_.depth, shape_.value_depth) * sizeof(float), attend);
  }

  // Keys are skipped if a whole block cannot see them, even if `queries` has only a part of that
  // block. So the bits do not depend on where the items were cut.
  void AttendBlocks(const AttentionHead& head, Range queries, float* scratch) const {
    const auto attend =
        head.rounding != nullptr ? tiles_.attend_rounded_block : tiles_.attend_block;
    const int64_t size = tiles_.block_queries;
    for (int64_t query = queries.begin; query < queries.end;) {
      const int64_t first = query / size * size;
      const Range block = {first, std::min(first + size, head.queries)};
      const int64_t end = std::min(block.end, queries.end);
      attend(head, {query, end}, tiles_.visible_keys(head, block), scratch);
      query = end;
    }
  }

  // Items go by chunk of keys, then head, so heads that share their keys find them in the cache.
  void DivideKeys(const Batch& batch, double head_ns) const {
    const TokenPieces chunks = {batch.keys, shape_.sequences, kChunkKeys};
    const auto partial = [&](int64_t item, int64_t query) {
      return reinterpret_cast<float*>(batch.context.scratch()) +
             (item * few_queries_ + query) * partial_floats_;
    };
    const auto attend = [&](int64_t begin, int64_t end) {
      for (int64_t item = begin; item < end; ++item) {
        const int64_t sequence = chunks.SequenceOf(item / shape_.heads);
        if (!HasFewQueries(batch, sequence)) continue;
        const AttentionHead head = HeadOf(batch, sequence, item % shape_.heads);
        const int64_t first = (item / shape_.heads - chunks.FirstOf(sequence)) * kChunkKeys;
        const Range keys = {first, std::min(first + kChunkKeys, head.keys)};
        for (int64_t query = 0; query < head.queries && first < head.keys; ++query)
          tiles_.attend_chunk(head, query, keys, partial(item, query));
      }
    };
    batch.context.ParallelFor(chunks.count() * shape_.heads,
                              head_ns / static_cast<double>(chunks.count()), attend);

    const auto join = [&](int64_t begin, int64_t end) {
      for (int64_t matrix = begin; matrix < end; ++matrix) {
        const int64_t sequence = matrix / shape_.heads;
        if (!HasFewQueries(batch, sequence)) continue;
        const AttentionHead head = HeadOf(batch, sequence, matrix % shape_.heads);
        const int64_t item = chunks.FirstOf(sequence) * shape_.heads + matrix % shape_.heads;
        for (int64_t query = 0; query < head.queries; ++query) {
          tiles_.join_chunks(head, query, partial(item, query), DivideUp(head.keys, kChunkKeys),
                             shape_.heads * few_queries_ * partial_floats_);
        }
      }
    };
    constexpr double kJoinNs = 30;
    batch.context.ParallelFor(
        shape_.sequences * shape_.heads,
        kJoinNs + head_ns / static_cast<double>(shape_.sequences * kChunkKeys), join);
  }

  static bool HasFewQueries(const Batch& batch, int64_t sequence) {
    const int64_t queries = batch.queries.Of(sequence).size();
    return queries > 0 && queries <= kFewQueries;
  }

  const AttentionTiles& tiles_;
  const GemmTiles& gemm_;
  float scale_;
  bool zero_nans_;
  AttentionShape shape_;
  int64_t item_queries_;
  int64_t few_queries_;  // How many partials each item of DivideKeys has room for.
  int64_t partial_floats_;
  double pair_ns_;  // For one query and one key.
  std::optional<Rounding> rounding_;
};

absl::StatusOr<std::unique_ptr<Kernel>> PackAttention(PackContext& context) {
  return KernelBoundBy([isa = context.isa(), precision = context.precision()](
                           const NodeView& node) -> std::unique_ptr<BoundKernel> {
    const AttentionShape shape(
        node.attributes(),
        [&](int i) { return node.has_input(i) ? node.input(i).shape() : std::nullopt; },
        node.output_shape(0));
    // Ragged sequences of one token each have such a mask too, and read only its one column.
    const bool broadcasts_mask = node.has_input(kAttentionMask) && shape.mask.column_stride == 0 &&
                                 !node.has_input(kAttentionKeySpans);
    const bool broadcasts_keys =
        shape.keys > 1 && (shape.key.column_stride == 0 || broadcasts_mask);
    const bool is_empty = std::min({shape.keys, shape.depth, shape.value_depth}) == 0;
    if (broadcasts_keys || is_empty || shape.keys > kMaxFastAxis) return nullptr;
    return std::make_unique<BoundAttention>(isa, precision, node, shape);
  });
}

constexpr Entry kAttentionKernels[] = {{OpId::kAttention, PackAttention}};

}  // namespace

absl::Span<const Entry> AttentionKernels() { return kAttentionKernels; }

}  // namespace troupe::simd
