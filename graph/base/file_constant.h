// A *file constant* is a large weight that remembers where in which file it came from. Its memory
// can therefore be freed while its graph lives on, and be filled again if the graph is used again.
// A hash of the bytes makes sure that they are the same, or that the reader gets an error.
//
// A tensor of this kind is either *resident*, when it is an ordinary owned tensor, or *evictable*,
// when its data pointer is null and its bytes are in memory only until the next Prepare. A finished
// Graph holds the evictable form; see graph/ir/file_constants.h. Any thread may call these.
#ifndef TROUPE_GRAPH_BASE_FILE_CONSTANT_H_
#define TROUPE_GRAPH_BASE_FILE_CONSTANT_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "graph/base/input_file.h"
#include "troupe/tensor.h"

namespace troupe {

// An owner for tensors whose data is `block`, which has just been read from `offset` in `file`. It
// points at the block, and makes those tensors resident file constants.
std::shared_ptr<const void> OwnAsFileConstant(std::shared_ptr<const InputFile> file,
                                              uint64_t offset, size_t size,
                                              const std::shared_ptr<std::byte>& block);

// In either form. The functions below require it.
bool IsFileConstant(const Tensor& tensor);

Tensor MakeEvictable(const Tensor& tensor);

// Reads the file again only if the bytes are no longer in memory.
absl::StatusOr<Tensor> MakeResident(const Tensor& tensor);

// The elements as a plain tensor, which keeps no file open. From now on the evictable form does not
// keep them in memory, so they are freed with the result.
absl::StatusOr<Tensor> TakeFromFileConstant(Tensor tensor);

}  // namespace troupe

#endif  // TROUPE_GRAPH_BASE_FILE_CONSTANT_H_
