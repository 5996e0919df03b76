// Converts statuses to the C interface's result codes. Invalid and Unsupported both give BAD_DATA,
// and the functions below make the statuses for other codes.
#ifndef TROUPE_EXECUTOR_NNAPI_RESULT_H_
#define TROUPE_EXECUTOR_NNAPI_RESULT_H_

#include <initializer_list>

#include "absl/functional/function_ref.h"
#include "graph/base/status.h"

namespace troupe::nnapi {

inline absl::Status BadState(const std::string& why) { return absl::FailedPreconditionError(why); }
inline absl::Status InsufficientSize(const std::string& why) { return absl::OutOfRangeError(why); }
inline absl::Status OpFailed(const std::string& why) { return absl::InternalError(why); }
inline absl::Status Unmappable(const std::string& why) { return absl::UnavailableError(why); }

// Refuses an `index` that is not below `count`. `what` is a noun.
absl::Status CheckIndex(int64_t index, size_t count, std::string_view what);

// A pointer argument that must not be null.
struct Required {
  Required(const void* pointer) : is_missing(pointer == nullptr) {}
  // An empty array or buffer may be null.
  Required(const void* array, size_t size) : is_missing(array == nullptr && size > 0) {}

  bool is_missing;
};

// Every C function goes through this. It checks the pointers, calls `body`, catches any exception,
// keeps the message of a failure for TroupeNnapi_getLastError, and returns the result code.
int Answer(const char* function, std::initializer_list<Required> pointers,
           absl::FunctionRef<absl::Status()> body);

}  // namespace troupe::nnapi

#endif  // TROUPE_EXECUTOR_NNAPI_RESULT_H_
