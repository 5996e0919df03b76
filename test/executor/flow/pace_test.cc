#include "executor/flow/pace.h"

#include <cmath>

#include "test/support/check.h"

namespace troupe::flow_internal {
namespace {

TEST_CASE("a step that faults its results' memory in makes fewer at once, for a while") {
  Pace pace;
  const auto fire = [&](int times) {
    for (int i = 0; i < times; ++i)
      pace.Record(pace.grain(), pace.grain(), 12'000 * pace.grain(), Pace::kMaxGrain);
  };
  fire(10);
  CHECK(std::isinf(pace.suspect_ns()));
  pace.Shorten();
  fire(10);
  CHECK(pace.grain() == 2);
  CHECK(pace.suspect_ns() > 2 * 12'000);
  CHECK(pace.suspect_ns() < 4 * 12'000);
  pace.BackOff();
  fire(1000);
  CHECK(pace.grain() == 1);
  CHECK(std::isinf(pace.suspect_ns()));
  fire(10'000);
  CHECK(pace.grain() == 2);
}

}  // namespace
}  // namespace troupe::flow_internal
