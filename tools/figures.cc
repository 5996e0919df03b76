#include "tools/figures.h"

#include <sys/resource.h>

#include <cmath>
#include <fstream>
#include <string>

#include "absl/strings/str_format.h"

namespace troupe::tools {
namespace {

// getrusage comes second because Linux lets it include the process that started this one.
double PeakResidentMegabytes() {
  std::ifstream status("/proc/self/status");
  double kilobytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:" && status >> kilobytes) return kilobytes / 1024;
  }
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

}  // namespace

void Figures::Print(std::string_view speed) const {
  absl::PrintF("threads %d, in flight %d, runs %d\n%s\n", threads, in_flight, runs, speed);
  absl::PrintF("load and prepare %.2f ms, peak RSS %.1f MB\n", load_ms, PeakResidentMegabytes());
}

nlohmann::json Figures::ToJson() const {
  return {{"threads", threads},
          {"in_flight", in_flight},
          {"runs", runs},
          {"runs_per_s", RoundedFigure(runs_per_s)},
          {"p50_us", RoundedFigure(p50_us)},
          {"p99_us", RoundedFigure(p99_us)},
          {"load_ms", RoundedFigure(load_ms)},
          {"peak_rss_mb", RoundedFigure(PeakResidentMegabytes())}};
}

double RoundedFigure(double value) { return std::round(value * 1000) / 1000; }

}  // namespace troupe::tools
