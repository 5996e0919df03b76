// The packaged Abseil is not instrumented, so ThreadSanitizer does not see a Status count down.
extern "C" const char* __tsan_default_suppressions() {  // NOLINT(bugprone-reserved-identifier)
  return "race:absl::*Status::Unref\n";
}
