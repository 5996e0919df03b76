// Catch2, in version 2 or 3, and assertions on statuses.
#ifndef TROUPE_TEST_SUPPORT_CHECK_H_
#define TROUPE_TEST_SUPPORT_CHECK_H_

#if __has_include(<catch2/catch_test_macros.hpp>)
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"

#define CHECK_OK(...) TROUPE_EXPECT_NO_PROBLEM(Check, ::troupe::test::NotOk(__VA_ARGS__))
#define REQUIRE_OK(...) TROUPE_EXPECT_NO_PROBLEM(Require, ::troupe::test::NotOk(__VA_ARGS__))
// CHECK_ERROR(result, "words", "more words"): an error whose message has each of them.
#define CHECK_ERROR(result, ...) \
  TROUPE_EXPECT_NO_PROBLEM(Check, ::troupe::test::NotError(result, {__VA_ARGS__}))

// The assertion itself is out of line, because Catch's macros are slow to compile.
#define TROUPE_EXPECT_NO_PROBLEM(severity, ...) \
  ::troupe::test::Report##severity(__FILE__, __LINE__, __VA_ARGS__)

namespace troupe::test {

// These describe what is wrong, or return nothing.
std::string NotOk(const absl::Status& status);
std::string NotError(const absl::Status& status, std::initializer_list<std::string_view> words);
template <class T>
std::string NotOk(const absl::StatusOr<T>& result) {
  return NotOk(result.status());
}
template <class T>
std::string NotError(const absl::StatusOr<T>& result,
                     std::initializer_list<std::string_view> words) {
  return NotError(result.status(), words);
}

void ReportCheck(const char* file, int line, const std::string& problem);
void ReportRequire(const char* file, int line, const std::string& problem);

// The value; an error ends the test.
template <class T>
T Must(absl::StatusOr<T> result, const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  ReportRequire(file, line, NotOk(result));
  return *std::move(result);
}

// The path of `name` in the folder of outside models and cases, which users do not have. If it is
// absent this says that the test was skipped, and returns nothing.
std::string SharedPathOrSkip(std::string_view name);

// Prints the line that tells a skipped test from a passed one.
void SaySkipped(std::string_view reason);
// The same for something that this machine or this build cannot run.
void SayUntested(std::string_view what);

}  // namespace troupe::test

#endif  // TROUPE_TEST_SUPPORT_CHECK_H_
