// From statuses to the C interface's result codes. Whatever is Invalid or Unsupported is BAD_DATA.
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

// A pointer that a function cannot do without.
struct Required {
  Required(const void* pointer) : is_missing(pointer == nullptr) {}
  // An empty array or buffer may be null.
  Required(const void* array, size_t size) : is_missing(array == nullptr && size > 0) {}

  bool is_missing;
};

// The whole of a C function: checks the pointers, runs `body`, lets no exception out, and keeps the
// message of a failure.
int Answer(const char* function, std::initializer_list<Required> pointers,
           absl::FunctionRef<absl::Status()> body);

}  // namespace troupe::nnapi

#endif  // TROUPE_EXECUTOR_NNAPI_RESULT_H_
