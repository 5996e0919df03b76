// What the benchmarks of models and of generators both report.
#ifndef TROUPE_TOOLS_FIGURES_H_
#define TROUPE_TOOLS_FIGURES_H_

#include <cstdint>
#include <string_view>

#include "nlohmann/json.hpp"

namespace troupe::tools {

// Both ways of reporting add the peak memory of the process.
struct Figures {
  // `speed` is a line of the benchmark's own.
  void Print(std::string_view speed) const;
  nlohmann::json ToJson() const;

  int threads;
  int in_flight;
  int64_t runs;
  double runs_per_s;
  double p50_us;
  double p99_us;
  double load_ms;
};

// To three decimals, for JSON.
double RoundedFigure(double value);

}  // namespace troupe::tools

#endif  // TROUPE_TOOLS_FIGURES_H_
