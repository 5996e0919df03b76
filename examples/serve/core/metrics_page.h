#ifndef TROUPE_EXAMPLES_SERVE_CORE_METRICS_PAGE_H_
#define TROUPE_EXAMPLES_SERVE_CORE_METRICS_PAGE_H_

#include <string>

#include "examples/serve/core/service.h"

namespace example {

inline constexpr char kMetricsContentType[] = "text/plain; version=0.0.4; charset=utf-8";

// The metrics of the engine and of each model, in Prometheus's text format. docs/serve.md lists
// them.
std::string MetricsPage(const Service& service);

}  // namespace example

#endif  // TROUPE_EXAMPLES_SERVE_CORE_METRICS_PAGE_H_
