#include "graph/formats/common/shared_bytes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "graph/base/constant_memory.h"
#include "graph/base/size_limits.h"
#include "graph/base/status.h"

namespace troupe {
namespace {

static_assert(std::endian::native == std::endian::little, "model files are little-endian");

absl::Status FileError(std::string_view action) {
  const int error = errno;
  if (error == ENOENT) return absl::NotFoundError("no such file");
  const std::string message =
      Cat("cannot ", action, " the file: ", std::generic_category().message(error));
  return error == EACCES ? absl::PermissionDeniedError(message) : Invalid(message);
}

absl::StatusOr<Tensor> CopyAsBools(absl::Span<const std::byte> bytes, Shape shape) {
  TROUPE_ASSIGN_OR_RETURN(Tensor copy, Tensor::Zeros(DType::kBool, std::move(shape)));
  std::ranges::transform(bytes, copy.mutable_data<bool>(),
                         [](std::byte byte) { return byte != std::byte{0}; });
  return copy;
}

}  // namespace

absl::StatusOr<SharedBytes> SharedBytes::MapFile(const std::string& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return FileError("open");
  const absl::Cleanup close_file = [file] { close(file); };

  struct stat info;
  if (fstat(file, &info) != 0) return FileError("examine");
  if (S_ISDIR(info.st_mode)) return Invalid("this is a folder, not a file");
  if (!S_ISREG(info.st_mode)) return Invalid("this is not a regular file");
  const auto size = static_cast<size_t>(info.st_size);
  if (size == 0) return SharedBytes{};

  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (data == MAP_FAILED) return FileError("map");
  return SharedBytes{{static_cast<const std::byte*>(data), size}, OwnMappedFile(data, size)};
}

SharedBytes SharedBytes::Aligned() const {
  if (reinterpret_cast<uintptr_t>(bytes.data()) % alignof(uint64_t) == 0) return *this;
  const auto copy = std::make_shared<std::vector<std::byte>>(bytes.begin(), bytes.end());
  return {*copy, copy};
}

absl::StatusOr<SharedBytes> SharedBytes::Slice(uint64_t offset, uint64_t size) const {
  if (offset > bytes.size() || size > bytes.size() - offset) {
    return Invalid(size, " bytes at offset ", offset, " do not fit in the ", bytes.size(),
                   " that there are; the file may be truncated");
  }
  return SharedBytes{bytes.subspan(offset, size), owner};
}

absl::StatusOr<Tensor> SharedBytes::AsTensor(DType dtype, Shape shape) const {
  if (dtype == DType::kUnknown || dtype == DType::kString) {
    return Invalid("raw bytes cannot hold elements of type ", dtype);
  }
  TROUPE_ASSIGN_OR_RETURN(const int64_t count, CheckedSize(dtype, shape));
  const size_t needed = static_cast<size_t>(count) * SizeOf(dtype);
  if (bytes.size() < needed) {
    return Invalid(dtype, shape, " needs ", needed, " bytes, but has ", bytes.size());
  }
  if (count == 0) return Tensor::Zeros(dtype, std::move(shape));

  const absl::Span<const std::byte> used = bytes.first(needed);
  if (dtype == DType::kBool && std::ranges::max(used) > std::byte{1}) {
    return CopyAsBools(used, std::move(shape));
  }
  const Tensor in_place = Tensor::Wrap(dtype, std::move(shape), used.data(), owner);
  const bool aligned = reinterpret_cast<uintptr_t>(used.data()) % SizeOf(dtype) == 0;
  return aligned ? in_place : SealedCopy(in_place);
}

}  // namespace troupe
