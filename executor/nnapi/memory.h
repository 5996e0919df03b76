#ifndef TROUPE_EXECUTOR_NNAPI_MEMORY_H_
#define TROUPE_EXECUTOR_NNAPI_MEMORY_H_

#include <cstddef>
#include <optional>

#include "executor/nnapi/operand_type.h"
#include "graph/formats/common/shared_bytes.h"

namespace troupe::nnapi {

// Bytes for constants, inputs or outputs. Whatever uses them keeps them alive.
class Memory {
 public:
  static absl::StatusOr<Memory> Map(size_t size, int protection, int file, size_t offset);
  // Zeroed memory that can hold only one tensor of this type.
  static absl::StatusOr<Memory> Allocate(const OperandType& type);

  // The type given to Allocate. It is empty for mapped memory.
  const std::optional<OperandType>& type() const { return type_; }

  // `access` is PROT_READ or PROT_WRITE. Memory from Allocate can only be used whole, which the
  // caller asks for with an offset and a length of 0.
  absl::StatusOr<SharedBytes> Region(size_t offset, size_t length, int access) const;

  absl::Status CopyTo(const Memory& to) const;

 private:
  absl::Status CheckAccess(int access) const;

  SharedBytes whole_;
  int protection_ = 0;
  std::optional<OperandType> type_;
};

// Refers to the caller's memory, without keeping it alive.
inline SharedBytes Borrow(const void* data, size_t length) {
  return {{static_cast<const std::byte*>(data), length}};
}

// Overwrites the first bytes of a region that is known to be writable and long enough.
void Overwrite(const SharedBytes& region, const void* data, size_t length);

}  // namespace troupe::nnapi

#endif  // TROUPE_EXECUTOR_NNAPI_MEMORY_H_
