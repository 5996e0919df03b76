#include "executor/nnapi/memory.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstring>
#include <memory>
#include <system_error>

#include "executor/nnapi/result.h"

namespace troupe::nnapi {

absl::StatusOr<Memory> Memory::Map(size_t size, int protection, int file, size_t offset) {
  struct stat info;
  if (size == 0) return Invalid("the size is 0");
  if (fstat(file, &info) != 0) return Invalid("file descriptor ", file, " is not open");
  // Mapping past the end would succeed, and reading there would end the process.
  const auto file_size = static_cast<size_t>(info.st_size);
  if (S_ISREG(info.st_mode) && (offset > file_size || size > file_size - offset)) {
    return Invalid("the file's ", file_size, " bytes do not hold ", size, " at offset ", offset);
  }
  void* const data = mmap(nullptr, size, protection, MAP_SHARED, file, static_cast<off_t>(offset));
  if (data == MAP_FAILED) {
    return Unmappable(Cat("cannot map the file: ", std::generic_category().message(errno)));
  }
  Memory memory;
  memory.whole_ = Borrow(data, size);
  memory.whole_.owner = std::shared_ptr<void>(data, [size](void* start) { munmap(start, size); });
  memory.protection_ = protection;
  return memory;
}

absl::StatusOr<Memory> Memory::Allocate(const OperandType& type) {
  const std::optional<Shape> shape = type.shape();
  if (!shape) return OpFailed(Cat("memory for ", type, " needs all its sizes"));
  TROUPE_ASSIGN_OR_RETURN(const Tensor zeros, Tensor::Zeros(type.dtype, *shape));
  Memory memory;
  memory.whole_ = Borrow(zeros.data(), zeros.size_bytes());
  memory.whole_.owner = std::make_shared<Tensor>(zeros);
  memory.protection_ = PROT_READ | PROT_WRITE;
  memory.type_ = type;
  return memory;
}

absl::Status Memory::CheckAccess(int access) const {
  if ((protection_ & access) != 0) return absl::OkStatus();
  return Invalid("the memory is not ", access == PROT_READ ? "readable" : "writable");
}

absl::StatusOr<SharedBytes> Memory::Region(size_t offset, size_t length, int access) const {
  TROUPE_RETURN_IF_ERROR(CheckAccess(access));
  if (!type_) return whole_.Slice(offset, length);
  if (offset == 0 && length == 0) return whole_;
  return Invalid("memory from a descriptor takes an offset and a length of 0");
}

absl::Status Memory::CopyTo(const Memory& to) const {
  TROUPE_RETURN_IF_ERROR(CheckAccess(PROT_READ));
  TROUPE_RETURN_IF_ERROR(to.CheckAccess(PROT_WRITE));
  if (type_ && to.type_ && *type_ != *to.type_) {
    return Invalid("cannot copy ", *type_, " to ", *to.type_);
  }
  const size_t size = whole_.bytes.size();
  if (size != to.whole_.bytes.size()) {
    return Invalid("cannot copy ", size, " bytes to ", to.whole_.bytes.size());
  }
  Overwrite(to.whole_, whole_.bytes.data(), size);
  return absl::OkStatus();
}

void Overwrite(const SharedBytes& region, const void* data, size_t length) {
  if (length == 0 || data == region.bytes.data()) return;
  std::memmove(const_cast<std::byte*>(region.bytes.data()), data, length);
}

}  // namespace troupe::nnapi
