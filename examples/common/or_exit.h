#ifndef TROUPE_EXAMPLES_COMMON_OR_EXIT_H_
#define TROUPE_EXAMPLES_COMMON_OR_EXIT_H_

#include <cstdio>
#include <cstdlib>
#include <string>
#include <utility>

#include "absl/status/statusor.h"

namespace example {

// An example has nothing better to do with an error than to show it.
inline void OrExit(const absl::Status& status) {
  if (status.ok()) return;
  std::fprintf(stderr, "error: %s\n", std::string(status.message()).c_str());
  std::exit(1);
}

template <class T>
T OrExit(absl::StatusOr<T> result) {
  OrExit(result.status());
  return *std::move(result);
}

}  // namespace example

#endif  // TROUPE_EXAMPLES_COMMON_OR_EXIT_H_
