// Running the real `troupe` program.
#ifndef TROUPE_TEST_TOOLS_PROGRAM_H_
#define TROUPE_TEST_TOOLS_PROGRAM_H_

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "test/support/files.h"
#include "test/support/tensors.h"

// CHECK_EXIT(result, status, "words", ...): that exit status, with each of the words on standard
// output if it is 0, and otherwise within one line on standard error.
#define CHECK_EXIT(result, status, ...) \
  TROUPE_EXPECT_NO_PROBLEM(Check, ::troupe::test::NotExit(result, status, {__VA_ARGS__}))

namespace troupe::test {

struct ProgramResult {
  int status;  // Negative if a signal ended it.
  std::string out;
  std::string err;
};

// With `out_path`, standard output goes there, and not to the result.
ProgramResult Troupe(std::vector<std::string> arguments, const char* out_path = nullptr);

// Describes what is wrong, or returns nothing.
std::string NotExit(const ProgramResult& result, int status,
                    std::initializer_list<std::string_view> words);

}  // namespace troupe::test

#endif  // TROUPE_TEST_TOOLS_PROGRAM_H_
