// Plain C++ stages with no model: a deadline, and backpressure.
#include <cinttypes>
#include <cstdio>
#include <string>
#include <vector>

#include "absl/time/clock.h"
#include "examples/common/or_exit.h"
#include "troupe/builder.h"
#include "troupe/engine.h"

// Slow for a large prime, so it looks out for its deadline.
uint64_t SmallestFactor(troupe::Context& context, uint64_t number) {
  for (uint64_t factor = 2; factor <= number / factor && !context.stopped(); ++factor) {
    if (number % factor == 0) return factor;
  }
  return number;
}

int main() {
  troupe::GraphBuilder b;
  auto text = b.Input<std::string>("text");
  auto number = b.Stage(
      "parse", [](const std::string& s) -> uint64_t { return std::stoull(s); }, text);
  auto factor = b.Stage("factor", SmallestFactor, number);
  // A mutable lambda is serial, so its state needs no lock.
  auto report = [count = 0](uint64_t n, uint64_t f) mutable {
    std::printf("answer %d: %" PRIu64 " divides %" PRIu64 "\n", ++count, f, n);
  };
  b.Stage("report", report, number, factor);

  troupe::Engine engine;
  const troupe::Executor executor =
      example::OrExit(engine.Prepare(example::OrExit(b.Finish()), {.max_requests = 2}));

  // With two requests in flight, Submit waits: the producer cannot outrun the pipeline.
  std::vector<troupe::Request> requests;
  for (const std::string line : {"91", "18446744073709551557", "seven", "1000003", "4294967297"}) {
    const troupe::RunOptions options = {.deadline = absl::Now() + absl::Milliseconds(200),
                                        .when_full = troupe::WhenFull::kWait};
    requests.push_back(executor.Submit({line}, options, [line](const auto& result) {
      if (!result.ok()) std::printf("%s: %s\n", line.c_str(), result.status().ToString().c_str());
    }));
  }
  for (const troupe::Request& request : requests) request.Wait();
}
