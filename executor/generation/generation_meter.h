#ifndef TROUPE_EXECUTOR_GENERATION_GENERATION_METER_H_
#define TROUPE_EXECUTOR_GENERATION_GENERATION_METER_H_

#include <utility>

#include "executor/metrics/tally.h"
#include "troupe/generator.h"

namespace troupe {

// What a scheduler adds to the metrics of its generator's requests. Copying it allocates nothing.
struct GenerationMeter {
  GeneratorMetrics AddedTo(Metrics requests) const {
    GeneratorMetrics metrics = counts;
    static_cast<Metrics&>(metrics) = std::move(requests);
    metrics.queue_wait = queue_wait.Snapshot();
    metrics.batch_size = batch_size.Snapshot();
    metrics.time_to_first_token = time_to_first_token.Snapshot();
    metrics.time_between_tokens = time_between_tokens.Snapshot();
    metrics.steps = metrics.batch_size.count();
    metrics.generated_tokens =
        metrics.time_to_first_token.count() + metrics.time_between_tokens.count();
    return metrics;
  }

  GeneratorMetrics counts;  // Of pages, tokens and evictions. Its histograms stay empty.
  TimeTally queue_wait = {};
  SizeTally batch_size = {};
  TimeTally time_to_first_token = {};
  TimeTally time_between_tokens = {};
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_GENERATION_GENERATION_METER_H_
