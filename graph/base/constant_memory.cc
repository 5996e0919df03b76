#include "graph/base/constant_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "graph/base/status.h"
#include "graph/base/tensor_access.h"

namespace troupe {
namespace {

// Less is not worth a call to the system.
constexpr size_t kLargeConstantBytes = size_t{256} << 10;

struct Unmapper {
  void operator()(void* start) const { munmap(start, size); }

  size_t size;
  bool is_file;
};

const Unmapper* MappingOf(const Tensor& tensor) {
  return std::get_deleter<Unmapper>(TensorAccess::Owner(tensor));
}

void ReleaseRange(const Tensor& tensor, size_t offset, size_t size) {
  const Unmapper* mapping = MappingOf(tensor);
  if (mapping == nullptr || !mapping->is_file || size < kLargeConstantBytes) return;
  const uintptr_t start = reinterpret_cast<uintptr_t>(tensor.data()) + offset;
  const uintptr_t before = start % getpagesize();
  madvise(reinterpret_cast<void*>(start - before), before + size, MADV_DONTNEED);  // Only a hint.
}

}  // namespace

std::shared_ptr<const void> OwnMappedFile(void* start, size_t size) {
  return std::shared_ptr<void>(start, Unmapper{size, /*is_file=*/true});
}

void ReleaseFilePages(const Tensor& tensor) { ReleaseRange(tensor, 0, tensor.size_bytes()); }

void CopyOutOfFile(const Tensor& tensor, std::byte* to) {
  constexpr size_t kPieceBytes = size_t{2} << 20;
  for (size_t done = 0; done < tensor.size_bytes(); done += kPieceBytes) {
    const size_t size = std::min(kPieceBytes, tensor.size_bytes() - done);
    std::memcpy(to + done, static_cast<const std::byte*>(tensor.data()) + done, size);
    ReleaseRange(tensor, done, size);
  }
}

absl::StatusOr<Tensor> SealedCopy(const Tensor& tensor) {
  const size_t size = tensor.size_bytes();
  if (size < kLargeConstantBytes) return tensor.Clone();
  void* const data =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) {
    return absl::ResourceExhaustedError(Cat("out of memory for ", size, " bytes"));
  }
  std::shared_ptr<void> owner(data, Unmapper{size, /*is_file=*/false});
  madvise(data, size, MADV_HUGEPAGE);  // Only a hint.
  CopyOutOfFile(tensor, static_cast<std::byte*>(data));
  return Tensor::Wrap(tensor.dtype(), tensor.shape(), data, std::move(owner));
}

bool IsSealedCopy(const Tensor& tensor) {
  const Unmapper* mapping = MappingOf(tensor);
  return mapping != nullptr && !mapping->is_file;
}

}  // namespace troupe
