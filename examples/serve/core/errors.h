#ifndef TROUPE_EXAMPLES_SERVE_CORE_ERRORS_H_
#define TROUPE_EXAMPLES_SERVE_CORE_ERRORS_H_

#include <new>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

#define SERVE_RETURN_IF_ERROR(...)                                           \
  do {                                                                       \
    if (absl::Status failure = (__VA_ARGS__); !failure.ok()) return failure; \
  } while (false)

namespace example {

template <class... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// Says where an error arose.
inline absl::Status Within(const std::string& place, const absl::Status& status) {
  return status.ok() ? status
                     : absl::Status(status.code(), absl::StrCat(place, ": ", status.message()));
}

// Calls a function that returns a Status or a StatusOr, and makes running out of memory its error.
// Troupe drops an exception from a callback, which would leave a call unanswered, and the servers'
// libraries would end the process.
template <class Function>
auto CatchingBadAlloc(Function&& function) -> decltype(function()) {
  try {
    return std::forward<Function>(function)();
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory");
  }
}

}  // namespace example

#endif  // TROUPE_EXAMPLES_SERVE_CORE_ERRORS_H_
