#include "executor/admission/sharing_trial.h"

#include "test/support/check.h"

namespace troupe::test {
namespace {

// The share of requests that work alone, if each way takes so long. Now and then one is
// interrupted.
double ShareAlone(SharingTrial& trial, int64_t shared_ns, int64_t alone_ns) {
  constexpr int kRequests = 4 * 4096;
  int alone = 0;
  for (int i = 0; i < kRequests; ++i) {
    const SharingTrial::Choice choice = trial.Next();
    const int64_t interruption_ns = i % 64 == 40 ? 1'000'000 : 0;
    if (choice.is_timed)
      trial.Record(choice, (choice.works_alone ? alone_ns : shared_ns) + interruption_ns);
    alone += choice.works_alone ? 1 : 0;
  }
  return static_cast<double>(alone) / kRequests;
}

TEST_CASE("small requests take the faster way, and change with the machine") {
  SharingTrial trial;
  CHECK(ShareAlone(trial, 10'000, 10'000) < 0.01);
  CHECK(ShareAlone(trial, 15'000, 6'000) > 0.99);
  CHECK(ShareAlone(trial, 6'100, 6'200) > 0.99);
  CHECK(ShareAlone(trial, 4'000, 6'000) < 0.01);
}

}  // namespace
}  // namespace troupe::test
