#include "test/soak/footprint.h"

#include <malloc.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <string_view>

#include "absl/strings/str_format.h"
#include "test/soak/verdict.h"

namespace troupe::soak {
namespace {

double MeanOf(absl::Span<const Footprint> footprints, int64_t Footprint::*measure) {
  double sum = 0;
  for (const Footprint& footprint : footprints) sum += static_cast<double>(footprint.*measure);
  return sum / static_cast<double>(footprints.size());
}

}  // namespace

Footprint Footprint::Of(const Engine& engine) {
  malloc_trim(0);
  const struct mallinfo2 heap = mallinfo2();
  int64_t all_pages = 0;
  int64_t resident_pages = 0;
  if (!(std::ifstream("/proc/self/statm") >> all_pages >> resident_pages))
    Fail("cannot read /proc/self/statm");
  return {.held = engine.counters().bytes_held,
          .heap = static_cast<int64_t>(heap.uordblks + heap.hblkhd),
          .resident = resident_pages * getpagesize()};
}

std::string Footprint::Describe() const {
  return absl::StrFormat("%d KiB held, %d KiB of heap, %d KiB resident", held >> 10, heap >> 10,
                         resident >> 10);
}

void TurnOffMallocCaches(char** argv) {
  constexpr char kVariable[] = "GLIBC_TUNABLES";
  constexpr char kSetting[] = "glibc.malloc.tcache_count=0";
  const char* const setting = std::getenv(kVariable);
  if (!kCanJudgeProcess || (setting != nullptr && std::string_view(setting) == kSetting)) return;
  setenv(kVariable, kSetting, /*replace=*/1);
  execv("/proc/self/exe", argv);
  Fail("cannot start again with ", kSetting);
}

void CheckNoLeak(const Footprint& early, const Footprint& late) {
  if (kCanJudgeProcess && late.heap - early.heap > kHeapSlack)
    Fail("the heap has grown by ", late.heap - early.heap, " bytes");
}

// What is cached at any moment depends on the latest requests and replacements.
void CheckLevel(absl::Span<const Footprint> early, absl::Span<const Footprint> late) {
  const auto check = [&](const char* what, int64_t Footprint::*measure) {
    const double before = MeanOf(early, measure);
    const double after = MeanOf(late, measure);
    if (after > 1.1 * before + (4 << 20)) Fail(what, " rose from ", before, " to ", after);
  };
  check("the bytes held", &Footprint::held);
  if (kCanJudgeProcess) check("the resident bytes", &Footprint::resident);
}

}  // namespace troupe::soak
