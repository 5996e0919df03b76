#include "tools/latencies.h"

#include <chrono>
#include <cmath>

#include "test/support/check.h"

namespace troupe::test {
namespace {

TEST_CASE("Percentiles are right to a thousandth at every scale") {
  for (const int64_t unit : {20, 1'000, 777'777, 1'000'000'000}) {
    tools::Latencies latencies;
    for (int i = 100; i >= 1; --i) latencies.Record(std::chrono::nanoseconds(i * unit));
    CHECK(latencies.count() == 100);
    CHECK(std::abs(latencies.PercentileMicroseconds(0.5) * 1000 / (50 * unit) - 1) < 1e-3);
    CHECK(std::abs(latencies.PercentileMicroseconds(0.99) * 1000 / (99 * unit) - 1) < 1e-3);
  }
}

TEST_CASE("A latency past the last bucket is counted in it") {
  tools::Latencies latencies;
  latencies.Record(std::chrono::hours(100));
  CHECK(latencies.PercentileMicroseconds(0.5) > 3600e6);
}

}  // namespace
}  // namespace troupe::test
