// The library never throws. Exceptions from users' code, or from running out of memory, become
// statuses here.
#ifndef TROUPE_GRAPH_BASE_GUARDED_H_
#define TROUPE_GRAPH_BASE_GUARDED_H_

#include <string>
#include <type_traits>

#include "absl/status/status.h"

namespace troupe {

// Thrown where Troupe finds a mistake of its own and has no status to return. Guarded turns it
// into an internal error, so it never reaches users' code.
struct LibraryBug {
  std::string message;
};

// Converts the current exception to a status. Call it only inside a catch block.
absl::Status CurrentExceptionAsStatus();

// Calls `function`, which returns a Status, a StatusOr or nothing. If it throws, the exception is
// returned as an error instead.
template <class Function, class Result = std::invoke_result_t<Function>>
std::conditional_t<std::is_void_v<Result>, absl::Status, Result> Guarded(Function&& function) {
  try {
    if constexpr (std::is_void_v<Result>) {
      function();
      return absl::OkStatus();
    } else {
      return function();
    }
  } catch (...) {
    return CurrentExceptionAsStatus();
  }
}

}  // namespace troupe

#endif  // TROUPE_GRAPH_BASE_GUARDED_H_
