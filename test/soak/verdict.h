// The soak stops at the first thing that is wrong, from whichever thread sees it.
#ifndef TROUPE_TEST_SOAK_VERDICT_H_
#define TROUPE_TEST_SOAK_VERDICT_H_

#include <cstdio>
#include <cstdlib>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

namespace troupe::soak {

// Nothing takes this long unless it is stuck.
inline constexpr absl::Duration kPatience = absl::Seconds(60);

template <class... Pieces>
[[noreturn]] void Fail(const Pieces&... pieces) {
  std::fflush(stdout);
  std::fprintf(stderr, "soak: FAILED: %s\n", absl::StrCat(pieces...).c_str());
  std::_Exit(EXIT_FAILURE);
}

template <class T>
T OrFail(absl::StatusOr<T> result, const std::string& what) {
  if (!result.ok()) Fail(what, ": ", result.status().ToString());
  return *std::move(result);
}

inline bool Eventually(absl::FunctionRef<bool()> condition) {
  for (const absl::Time end = absl::Now() + kPatience; !condition();) {
    if (absl::Now() > end) return false;
    absl::SleepFor(absl::Milliseconds(1));
  }
  return true;
}

}  // namespace troupe::soak

#endif  // TROUPE_TEST_SOAK_VERDICT_H_
