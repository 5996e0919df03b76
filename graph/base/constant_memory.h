// The memory that holds a loaded model's weights. Each large tensor has a block of its own, which
// goes back to the system as soon as its last user drops it. That is how Prepare, which drops each
// weight once it is packed, avoids holding a model twice.
#ifndef TROUPE_GRAPH_BASE_CONSTANT_MEMORY_H_
#define TROUPE_GRAPH_BASE_CONSTANT_MEMORY_H_

#include <cstddef>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "troupe/tensor.h"

namespace troupe {

// From this size on, a block is mapped by itself rather than taken from the heap.
inline constexpr size_t kLargeConstantBytes = size_t{256} << 10;

// Uninitialised memory, aligned for any element type. The caller fills it once, and nothing may
// change it after it has been given to a tensor.
absl::StatusOr<std::shared_ptr<std::byte>> AllocateConstantBlock(size_t size);

// Like Tensor::Zeros, for a constant that a pass computes, such as merged weights. A large one gets
// a block, since the heap would keep its memory after it is packed. FillsConstantBlock is false for
// it, so that executors which each compute it still share one copy.
absl::StatusOr<Tensor> ZerosForConstant(DType dtype, Shape shape);

// Gives the whole pages within `part` back to the system, after which they read as zeros. `part`
// must lie in a block from AllocateConstantBlock that the caller has to itself.
void DiscardPages(absl::Span<const std::byte> part);

// Whether the tensor fills a large block from AllocateConstantBlock. Its bytes cannot change then,
// so an executor may keep the tensor itself in place of a copy.
bool FillsConstantBlock(const Tensor& tensor);

}  // namespace troupe

#endif  // TROUPE_GRAPH_BASE_CONSTANT_MEMORY_H_
