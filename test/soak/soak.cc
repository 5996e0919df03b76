// soak SECONDS [MODEL...]: keeps one engine busy from several threads with built-in graphs and the
// given models, and fails unless every request ends once and rightly, and memory stays level.
#include <chrono>
#include <cstdio>
#include <deque>
#include <future>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "test/soak/client.h"
#include "test/soak/footprint.h"
#include "test/soak/verdict.h"

namespace troupe::soak {
namespace {

using absl::StatusCode;

constexpr int kClients = 4;

// The time is cut into windows, after each of which all requests are left to end. Trim is called
// only in the first few, since it would hide a cache that grows without bound.
constexpr int kWindows = 15;
constexpr int kWarmUpWindows = 3;
constexpr int kTrimmedWindows = 5;
constexpr int kComparedWindows = 4;  // The last so many, with as many before them.
// In less time, caches and pools are still filling at the end.
constexpr absl::Duration kLeastToLevelOff = absl::Minutes(1);

class Soak {
 public:
  explicit Soak(const std::vector<std::string>& paths) {
    for (Workload& workload : BuiltInWorkloads())
      models_.emplace_back(engine_, std::move(workload));
    for (const std::string& path : paths) models_.emplace_back(engine_, WorkloadOfFile(path));
    engine_.Trim();
    weight_bytes_ = engine_.counters().bytes_held;
  }

  void Run(absl::Duration length) {
    std::vector<Footprint> footprints;
    Footprint warm = {};
    int64_t warm_requests = 0;
    const absl::Time start = absl::Now();
    for (int window = 1; window <= kWindows; ++window) {
      const absl::Duration elapsed = length * window / kWindows;
      Drive(start + elapsed, /*may_trim=*/window <= kTrimmedWindows);
      footprints.push_back(Footprint::Of(engine_));
      const absl::Duration minute = absl::Minutes(1);
      if (window == kWindows || elapsed / minute > (elapsed - length / kWindows) / minute)
        Report(elapsed, footprints.back());
      if (window != kWarmUpWindows) continue;
      warm = Trimmed();
      warm_requests = ledger_.requests();
    }
    const Footprint last = Trimmed();
    absl::PrintF("trimmed when warm: %s\ntrimmed at the end: %s\n", warm.Describe(),
                 last.Describe());
    CheckNoLeak(warm, last);
    if (length >= kLeastToLevelOff) {
      const auto compared = absl::MakeConstSpan(footprints).last(2 * kComparedWindows);
      CheckLevel(compared.first(kComparedWindows), compared.last(kComparedWindows));
    }
    if (kCanJudgeProcess) {
      absl::PrintF("a leak of %.2f bytes a request would have shown\n",
                   1.0 * kHeapSlack / static_cast<double>(ledger_.requests() - warm_requests));
    }
    CheckCoverage();
  }

 private:
  void Drive(absl::Time end, bool may_trim) {
    std::vector<std::future<void>> clients;
    clients.reserve(kClients);
    for (int i = 0; i < kClients; ++i) {
      clients.push_back(std::async(std::launch::async, [=, this, seed = seeds_++] {
        Client(engine_, models_, storyteller_, ledger_, seed).ActUntil(end, may_trim);
      }));
    }
    for (const std::future<void>& client : clients) {
      if (client.wait_until(absl::ToChronoTime(end + kPatience)) != std::future_status::ready)
        Fail("a client is stuck");
    }
    storyteller_.CheckAtRest();
    ledger_.Audit(engine_);
  }

  // Only the weights remain, once late promises and the callbacks' threads have let go.
  Footprint Trimmed() {
    const auto has_only_weights = [&] {
      engine_.Trim();
      return engine_.counters().bytes_held == weight_bytes_;
    };
    if (!Eventually(has_only_weights)) {
      Fail("the trimmed engine holds ", engine_.counters().bytes_held, " bytes, for weights of ",
           weight_bytes_);
    }
    return Footprint::Of(engine_);
  }

  int64_t Replacements() const {
    int64_t replacements = 0;
    for (const Model& model : models_) replacements += model.generation();
    return replacements;
  }

  void Report(absl::Duration elapsed, const Footprint& footprint) const {
    const Counters counters = engine_.counters();
    absl::PrintF(
        "%4d s: %d succeeded, %d failed, %d cancelled, %d expired, %d refused, %d replacements; "
        "%s\n",
        absl::ToInt64Seconds(elapsed), counters.succeeded, counters.failed, counters.cancelled,
        counters.expired, counters.refused, Replacements(), footprint.Describe());
    std::fflush(stdout);
  }

  void CheckCoverage() const {
    if (storyteller_.evictions() == 0) Fail("no sequence lost its pages");
    for (const Model& model : models_) {
      if (model.executor().counters().succeeded == 0) Fail(model.name(), " never succeeded");
    }
    for (const StatusCode code :
         {StatusCode::kInvalidArgument, StatusCode::kUnknown, StatusCode::kAborted,
          StatusCode::kCancelled, StatusCode::kDeadlineExceeded, StatusCode::kResourceExhausted,
          StatusCode::kFailedPrecondition}) {
      if (ledger_.ended_with(code) == 0) Fail("nothing ended in ", absl::StatusCodeToString(code));
    }
  }

  Ledger ledger_;
  // On any machine, requests overlap and the pool soon fills.
  Engine engine_{{.threads = 3, .max_pooled_bytes = 2 << 20}};
  std::deque<Model> models_;
  const Storyteller storyteller_{engine_, ledger_};
  int64_t weight_bytes_ = 0;
  uint64_t seeds_ = 0;
};

}  // namespace
}  // namespace troupe::soak

int main(int argc, char** argv) {
  int seconds = 0;
  if (argc < 2 || !absl::SimpleAtoi(argv[1], &seconds) || seconds <= 0) {
    std::fputs("usage: soak SECONDS [MODEL...]\n", stderr);
    return 2;
  }
  troupe::soak::TurnOffMallocCaches(argv);
  troupe::soak::Soak({argv + 2, argv + argc}).Run(absl::Seconds(seconds));
  std::puts("soak: passed");
}
