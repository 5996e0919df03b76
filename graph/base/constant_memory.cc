#include "graph/base/constant_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <utility>

#include "graph/base/size_limits.h"
#include "graph/base/status.h"
#include "graph/base/tensor_access.h"

namespace troupe {
namespace {

struct Unmapper {
  void operator()(void* start) const { munmap(start, size); }

  size_t size;
};

}  // namespace

absl::StatusOr<std::shared_ptr<std::byte>> AllocateConstantBlock(size_t size) {
  if (size < kLargeConstantBytes) {
    return std::shared_ptr<std::byte>(new std::byte[size], std::default_delete<std::byte[]>());
  }
  void* const data =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) {
    return absl::ResourceExhaustedError(Cat("out of memory for ", size, " bytes"));
  }
  // Both calls are hints that save page faults while the block is filled.
  madvise(data, size, MADV_HUGEPAGE);
#ifdef MADV_POPULATE_WRITE
  madvise(data, size, MADV_POPULATE_WRITE);
#endif
  return std::shared_ptr<std::byte>(static_cast<std::byte*>(data), Unmapper{size});
}

absl::StatusOr<Tensor> ZerosForConstant(DType dtype, Shape shape) {
  TROUPE_ASSIGN_OR_RETURN(const int64_t size, CheckedSize(dtype, shape));
  if (dtype == DType::kString || size * SizeOf(dtype) < kLargeConstantBytes)
    return Tensor::Zeros(dtype, std::move(shape));
  TROUPE_ASSIGN_OR_RETURN(const auto block, AllocateConstantBlock(size * SizeOf(dtype)));
  const auto owner = std::make_shared<std::shared_ptr<std::byte>>(block);
  return Tensor::Wrap(dtype, std::move(shape), block.get(), owner);
}

void DiscardPages(absl::Span<const std::byte> part) {
  // A smaller part may lie on the heap, and is not worth a system call.
  if (part.size() < kLargeConstantBytes) return;
  const uintptr_t page = getpagesize();
  const auto start = reinterpret_cast<uintptr_t>(part.data());
  const uintptr_t first = (start + page - 1) / page * page;
  const uintptr_t end = (start + part.size()) / page * page;
  madvise(reinterpret_cast<void*>(first), end - first, MADV_DONTNEED);
}

bool FillsConstantBlock(const Tensor& tensor) {
  const Unmapper* const block = std::get_deleter<Unmapper>(TensorAccess::Owner(tensor));
  return block != nullptr && block->size == tensor.size_bytes();
}

}  // namespace troupe
