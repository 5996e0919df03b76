#include <cstdint>
#include <optional>
#include <utility>

#include "test/executor/allocation/heap.h"
#include "test/support/check.h"
#include "troupe/flow.h"

namespace troupe::test {
namespace {

TEST_CASE("a warm flow allocates nothing for plain items") {
  constexpr int kItems = 200'000;
  Engine engine({.threads = 1});
  int64_t when_warm = 0;
  int64_t at_the_end = 0;
  const auto note = [&](int item) {
    if (item == kItems / 2) when_warm = heap::allocations;
    at_the_end = heap::allocations;
  };
  // Without a bound, chunks could grow at any time, as their measured cost falls.
  CHECK_OK(
      From([next = 0]() mutable { return next < kItems ? std::optional(next++) : std::nullopt; })
          .Map([](int item) { return item + 1; })
          .Filter([](int item) { return item % 2 == 0; })
          .Into(note)
          .Run(engine, {.max_queued = 8}));
  CHECK(when_warm > 0);
  CHECK(at_the_end == when_warm);
}

TEST_CASE("a flow that runs out of memory as it starts closes its channels") {
  Engine engine({.threads = 1});
  int failures = 0;
  for (bool has_failed = true; has_failed; ++failures) {
    const Channel<int> from;
    const Channel<int> into;
    const Pipeline pipeline = From(from).Map([](int item) { return item; }).Into(into);
    heap::failing_new = failures;
    const FlowHandle flow = pipeline.Start(engine);
    has_failed = std::exchange(heap::failing_new, -1) < 0;
    flow.Drain();
    const absl::Status status = flow.Wait();
    CAPTURE(failures);
    CHECK((status.ok() || (has_failed && absl::IsResourceExhausted(status))));
    CHECK((from.closed() && into.closed()));
  }
  CHECK(failures > 10);
}

}  // namespace
}  // namespace troupe::test
