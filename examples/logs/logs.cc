// Finds the clients that misbehave in a web server's access log, minute by minute, as one flow.
//
//   logs [ACCESS_LOG]
//
// The log may be a pipe, such as /dev/stdin. Without one, a million lines are made up.
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "examples/common/or_exit.h"
#include "examples/logs/access_log.h"
#include "troupe/builder.h"
#include "troupe/flow.h"

namespace example {
namespace {

using troupe::Tensor;

// What one client has done in one minute.
struct Visit {
  std::string client;
  absl::Time minute;
  size_t hits;
  size_t refused;
  size_t missing;
  float score = 0;
};
using Visits = std::vector<Visit>;

bool IsPage(const Hit& hit) {
  return !hit.path.ends_with(".png") && !hit.path.ends_with(".css") && !hit.path.ends_with(".js");
}

Visit Summarise(const troupe::Window<Hit, std::string>& window) {
  const auto count = [&](int status) -> size_t {
    return std::ranges::count(window.items, status, &Hit::status);
  };
  return {window.key, window.start, window.items.size(), count(401) + count(403), count(404)};
}

// A logistic regression, which stands in for a trained model.
troupe::Graph BuildScorer() {
  troupe::GraphBuilder b;
  const troupe::Value features = b.Input("features", troupe::DType::kFloat32, {"visits", 3});
  const troupe::Value weights = b.Constant(*Tensor::FromVector<float>({3, 1}, {0.5f, 2, 2}));
  const troupe::Value bias = b.Constant(Tensor::Scalar(-7.0f));
  b.Output("scores", b.Op("Sigmoid", {b.Add(b.MatMul(features, weights), bias)}));
  return OrExit(b.Finish());
}

absl::StatusOr<Tensor> FeaturesOf(const Visits& visits) {
  std::vector<float> features;
  for (const Visit& visit : visits) {
    for (const size_t count : {visit.hits, visit.refused, visit.missing})
      features.push_back(std::log1p(static_cast<float>(count)));
  }
  return Tensor::FromVector({std::ssize(visits), 3}, std::move(features));
}

Visits Alerts(Visits visits, const troupe::Outputs& outputs) {
  const Tensor scores = outputs["scores"];
  for (size_t i = 0; i < visits.size(); ++i) visits[i].score = scores.values<float>()[i];
  std::erase_if(visits, [](const Visit& visit) { return visit.score < 0.5f; });
  return visits;
}

// Alerts go to the standard output. The rest goes to the standard error, where a terminal shows one
// line of progress, which each new line overwrites.
class Console {
 public:
  void CountLine() {
    if (++lines_ % 50'000 == 0 && is_terminal_) absl::FPrintF(stderr, "%s\r", Progress());
  }
  void Alert(const Visits& visits) {
    for (const Visit& visit : visits) {
      absl::PrintF("%s  %-15s  score %.2f: %d pages, %d refused, %d missing\n",
                   absl::FormatTime("%F %H:%M", visit.minute, absl::UTCTimeZone()), visit.client,
                   visit.score, visit.hits, visit.refused, visit.missing);
      std::fflush(stdout);
      ++alerts_;
    }
  }
  std::string Progress() const {
    const double seconds = absl::ToDoubleSeconds(absl::Now() - start_);
    return absl::StrFormat("%d lines in %.2f s, %d alerts", lines_, seconds, alerts_.load());
  }

 private:
  const bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  const absl::Time start_ = absl::Now();
  int64_t lines_ = 0;
  std::atomic<int64_t> alerts_ = 0;
};

absl::Status Watch(const std::string& path) {
  troupe::Engine engine;
  const troupe::Executor scorer = OrExit(engine.Prepare(BuildScorer()));
  Console console;
  // A filter that keeps every line lets the console see them go by.
  const auto count = [&](const std::string&) {
    console.CountLine();
    return true;
  };
  const auto skip = [](const absl::Status& error) {
    absl::FPrintF(stderr, "skipped: %s\n", error.message());
  };

  const absl::Status status =
      troupe::From(troupe::ReadLines(path))
          .Filter({.name = "count", .max_concurrency = 1}, count)
          .Map("parse", ParseHit)
          .Filter(IsPage)
          .KeyBy(&Hit::client)
          .Window(absl::Minutes(1), &Hit::time, Summarise, {.lateness = absl::Seconds(10)})
          .Batch(256, absl::Milliseconds(5))
          .Call(scorer, FeaturesOf, Alerts)
          .Into([&](const Visits& alerts) { console.Alert(alerts); })
          .Run(engine, {.on_error = skip});

  absl::FPrintF(stderr, "%s\n", console.Progress());
  return status;
}

absl::Status WatchSample() {
  std::error_code left_to_the_writer;
  std::string path = std::filesystem::temp_directory_path(left_to_the_writer) / "access-XXXXXX";
  if (const int file = mkstemp(path.data()); file >= 0) close(file);
  absl::Status status = WriteSampleLog(path, 1'000'000);
  if (status.ok()) status = Watch(path);
  std::remove(path.c_str());
  return status;
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) {
  if (argc > 2) {
    std::fputs("usage: logs [ACCESS_LOG]\n", stderr);
    return 2;
  }
  example::OrExit(argc == 2 ? example::Watch(argv[1]) : example::WatchSample());
}
