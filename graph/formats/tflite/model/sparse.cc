// A sparse tensor is a tree with a level for each axis, and one more for each axis that is cut into
// blocks. A dense level has every child of each parent; a compressed one lists those that it has.
#include "graph/formats/tflite/model/sparse.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>
#include <vector>

#include "graph/base/dtype.h"

namespace troupe::tflite {
namespace {

// A list of any of the three index types, read in place.
class IndexList {
 public:
  IndexList() = default;
  IndexList(schema::Indices type, const void* table) {
    if (!table) return;
    if (type == schema::Indices::Int32Indices) {
      wide_ = Numbers(static_cast<const schema::Int32Indices*>(table)->values());
    } else if (type == schema::Indices::UInt16Indices) {
      medium_ = Numbers(static_cast<const schema::UInt16Indices*>(table)->values());
    } else if (type == schema::Indices::UInt8Indices) {
      narrow_ = Numbers(static_cast<const schema::UInt8Indices*>(table)->values());
    }
  }

  // Returns -1 for an index past the end.
  int64_t operator[](int64_t index) const {
    const auto at = static_cast<size_t>(index);
    if (at < narrow_.size()) return narrow_[at];
    if (at < medium_.size()) return medium_[at];
    return at < wide_.size() ? wide_[at] : -1;
  }

 private:
  absl::Span<const int32_t> wide_;
  absl::Span<const uint16_t> medium_;
  absl::Span<const uint8_t> narrow_;
};

struct Level {
  int64_t size = 0;
  int64_t stride = 0;  // In the dense tensor.
  bool compressed = false;
  IndexList segments;  // Parent p has the children from segments[p] up to segments[p + 1].
  IndexList indices;
};

// The levels in the order of traversal.
absl::StatusOr<std::vector<Level>> ReadLevels(const schema::Sparsity& sparsity,
                                              const Shape& shape) {
  const absl::Span<const int32_t> order = Numbers(sparsity.traversal_order());
  const absl::Span<const int32_t> blocked = Numbers(sparsity.block_map());
  const size_t rank = shape.size();
  if (blocked.size() > rank || order.size() != rank + blocked.size() ||
      Count(sparsity.levels()) != order.size()) {
    return Invalid("its sparsity does not describe ", rank, " axes");
  }
  std::vector<int32_t> axes(order.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::is_permutation(order.begin(), order.end(), axes.begin())) {
    return Invalid("its sparsity's traversal order is not a permutation");
  }

  std::vector<Level> levels(order.size());
  const auto position_of = [&](size_t axis) {
    return std::find(order.begin(), order.end(), static_cast<int32_t>(axis)) - order.begin();
  };
  int64_t stride = 1;
  for (size_t axis = rank; axis-- > 0; stride *= shape[axis]) {
    levels[position_of(axis)] = {.size = shape[axis], .stride = stride};
  }
  for (size_t i = 0; i < blocked.size(); ++i) {
    if (static_cast<size_t>(blocked[i]) >= rank) return Invalid("it has no axis ", blocked[i]);
    Level& outer = levels[position_of(blocked[i])];
    const int64_t block = sparsity.levels()->Get(position_of(rank + i))->dense_size();
    if (block < 1 || outer.size % block != 0) {
      return Invalid("blocks of ", block, " do not divide an axis of size ", outer.size);
    }
    levels[position_of(rank + i)] = {.size = block, .stride = outer.stride};
    outer = {.size = outer.size / block, .stride = outer.stride * block};
  }

  for (size_t i = 0; i < levels.size(); ++i) {
    const schema::SparseLevel& stored = *sparsity.levels()->Get(i);
    levels[i].compressed = stored.format() != schema::LevelFormat::DENSE;
    levels[i].segments = IndexList(stored.segments_type(), stored.segments());
    levels[i].indices = IndexList(stored.indices_type(), stored.indices());
    if (!levels[i].compressed && stored.dense_size() != levels[i].size) {
      return Invalid("a sparse level has size ", stored.dense_size(), ", not ", levels[i].size);
    }
  }
  return levels;
}

// Walks the tree, whose leaves are the stored elements in order.
class Scatterer {
 public:
  Scatterer(const Tensor& stored, Tensor& dense) : stored_(stored), dense_(dense) {}

  // False if the lists are inconsistent. No node has more children than its level's size, so the
  // work is bounded by the dense tensor's size.
  bool Visit(absl::Span<const Level> levels, int64_t node, int64_t offset) {
    if (levels.empty()) return CopyNext(offset);
    const Level& level = levels.front();
    const int64_t begin = level.compressed ? level.segments[node] : node * level.size;
    const int64_t end = level.compressed ? level.segments[node + 1] : begin + level.size;
    if (begin < 0 || end < begin || end - begin > level.size) return false;
    for (int64_t child = begin; child < end; ++child) {
      const int64_t index = level.compressed ? level.indices[child] : child - begin;
      if (index < 0 || index >= level.size) return false;
      if (!Visit(levels.subspan(1), child, offset + index * level.stride)) return false;
    }
    return true;
  }

 private:
  bool CopyNext(int64_t offset) {
    if (next_ == stored_.size()) return false;
    const size_t width = SizeOf(dense_.dtype());
    std::memcpy(dense_.mutable_data<std::byte>() + offset * width,
                stored_.data<std::byte>() + next_++ * width, width);
    return true;
  }

  const Tensor& stored_;
  Tensor& dense_;
  int64_t next_ = 0;
};

}  // namespace

absl::StatusOr<Tensor> Densify(const schema::Sparsity& sparsity, const SharedBytes& data,
                               DType dtype, const Shape& shape) {
  if (!IsNumber(dtype)) return Unsupported("sparse tensors of ", dtype, " are not supported");
  TROUPE_ASSIGN_OR_RETURN(const std::vector<Level> levels, ReadLevels(sparsity, shape));
  TROUPE_ASSIGN_OR_RETURN(Tensor dense, Tensor::Zeros(dtype, shape));
  const auto count = static_cast<int64_t>(data.bytes.size() / SizeOf(dtype));
  TROUPE_ASSIGN_OR_RETURN(const Tensor stored,
                          data.AsTensor(dtype, {std::min(count, dense.size())}));
  if (!Scatterer(stored, dense).Visit(levels, 0, 0)) {
    return Invalid("its sparse indices do not agree with its shape and its data");
  }
  return dense;
}

}  // namespace troupe::tflite
