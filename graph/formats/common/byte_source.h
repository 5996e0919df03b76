#ifndef TROUPE_GRAPH_FORMATS_COMMON_BYTE_SOURCE_H_
#define TROUPE_GRAPH_FORMATS_COMMON_BYTE_SOURCE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graph/formats/common/allowance.h"
#include "graph/formats/common/shared_bytes.h"
#include "troupe/tensor.h"

namespace troupe {

// The bytes of a model, or a range of them, which lie in memory or in a file. Importers read only
// the parts that they need, and each weight goes straight from the file into memory of its own. A
// read fails if the file has changed since it was opened, so an importer never mixes two versions.
// Copies and slices share the file; use them from one thread at a time.
class ByteSource {
 public:
  // Bytes in memory, which are used in place.
  ByteSource(SharedBytes bytes = {}) : memory_(std::move(bytes)), size_(memory_.bytes.size()) {}

  // A whole regular file, which may be empty. Errors do not repeat the path.
  static absl::StatusOr<ByteSource> Open(const std::string& path);

  uint64_t size() const { return size_; }
  // If so, Read gives memory that nothing else refers to.
  bool is_on_disk() const { return file_ != nullptr; }

  // Fails unless the range lies within the bytes. It reads nothing.
  absl::StatusOr<ByteSource> Slice(uint64_t offset, uint64_t size) const;

  // All the bytes, or the first `limit` if there are more.
  absl::StatusOr<SharedBytes> Read(uint64_t limit = UINT64_MAX) const;
  // The bytes from `offset` on, which must be enough to fill `to`.
  absl::Status ReadInto(uint64_t offset, absl::Span<std::byte> to) const;

  // SharedBytes::AsTensor of these bytes. Ranges may overlap in a corrupt file, so whatever has to
  // be read or copied draws on `allowance`. A range that is asked for again is shared, and is free.
  absl::StatusOr<Tensor> ReadTensor(DType dtype, Shape shape, Allowance& allowance) const;

 private:
  struct OpenFile;

  absl::StatusOr<std::shared_ptr<std::byte>> ReadBlock(size_t size) const;
  absl::StatusOr<SharedBytes> ReadWeight(size_t size, Allowance& allowance) const;

  SharedBytes memory_;  // Unless there is a file.
  std::shared_ptr<OpenFile> file_;
  uint64_t offset_ = 0;  // Within the file.
  uint64_t size_ = 0;
};

}  // namespace troupe

#endif  // TROUPE_GRAPH_FORMATS_COMMON_BYTE_SOURCE_H_
