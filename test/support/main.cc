// Catch2 3 ships its main() as a library; version 2 makes one here.
#if !__has_include(<catch2/catch_test_macros.hpp>)
#define CATCH_CONFIG_MAIN
#include <catch2/catch.hpp>
#endif

// The packaged Abseil is not instrumented, so ThreadSanitizer does not see a Status count down.
extern "C" const char* __tsan_default_suppressions() {  // NOLINT(bugprone-reserved-identifier)
  return "race:absl::*Status::Unref\n";
}
