#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "troupe/metrics.h"

namespace troupe {

int64_t Histogram::count() const { return std::reduce(counts.begin(), counts.end()); }

double Histogram::Quantile(double q) const {
  const int64_t total = count();
  if (total == 0 || bounds.empty() || std::isnan(q))
    return std::numeric_limits<double>::quiet_NaN();
  double rank = std::clamp(q, 0.0, 1.0) * static_cast<double>(total);
  for (size_t i = 0; i < std::min(bounds.size(), counts.size()); ++i) {
    const auto inside = static_cast<double>(counts[i]);
    if (inside > 0 && rank <= inside)
      return std::lerp(i > 0 ? bounds[i - 1] : 0, bounds[i], rank / inside);
    rank -= inside;
  }
  return bounds.back();
}

Histogram Histogram::Since(const Histogram& earlier) const {
  Histogram recent = *this;
  recent.sum -= earlier.sum;
  for (size_t i = 0; i < std::min(counts.size(), earlier.counts.size()); ++i)
    recent.counts[i] -= earlier.counts[i];
  return recent;
}

}  // namespace troupe
