// Large constants lie in a mapped file, or in a mapped copy. Knowing which lets Prepare avoid
// holding a model's weights twice. Anything else counts as neither.
#ifndef TROUPE_GRAPH_BASE_CONSTANT_MEMORY_H_
#define TROUPE_GRAPH_BASE_CONSTANT_MEMORY_H_

#include <cstddef>
#include <memory>

#include "absl/status/statusor.h"
#include "troupe/tensor.h"

namespace troupe {

// The owner of a read-only mapping of a file.
std::shared_ptr<const void> OwnMappedFile(void* start, size_t size);

// Lets the system take back the pages of a tensor in a mapped file. It stays readable.
void ReleaseFilePages(const Tensor& tensor);

// Copies the bytes of a tensor of numbers, which need not be aligned, and releases its file's pages
// as it goes.
void CopyOutOfFile(const Tensor& tensor, std::byte* to);

// The same into memory of its own. If it is large, IsSealedCopy is true of the result.
absl::StatusOr<Tensor> SealedCopy(const Tensor& tensor);

// Whether nothing can change the tensor's bytes, so that it may be kept in place of a copy.
bool IsSealedCopy(const Tensor& tensor);

}  // namespace troupe

#endif  // TROUPE_GRAPH_BASE_CONSTANT_MEMORY_H_
