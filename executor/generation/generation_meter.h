#ifndef TROUPE_EXECUTOR_GENERATION_GENERATION_METER_H_
#define TROUPE_EXECUTOR_GENERATION_GENERATION_METER_H_

#include <cstdint>

#include "executor/metrics/tally.h"
#include "troupe/generator.h"

namespace troupe {

// What a scheduler adds to the metrics of its generator's requests. Copying it allocates nothing.
struct GenerationMeter {
  void CopyTo(GeneratorMetrics& metrics) const {
    metrics.queue_wait = queue_wait.Snapshot();
    metrics.batch_size = batch_size.Snapshot();
    metrics.time_to_first_token = time_to_first_token.Snapshot();
    metrics.time_between_tokens = time_between_tokens.Snapshot();
    metrics.used_pages = used_pages;
    metrics.kept_pages = kept_pages;
    metrics.max_pages = max_pages;
    metrics.steps = metrics.batch_size.count();
    metrics.prompt_tokens = prompt_tokens;
    metrics.generated_tokens =
        metrics.time_to_first_token.count() + metrics.time_between_tokens.count();
    metrics.computed_tokens = computed_tokens;
    metrics.shared_tokens = shared_tokens;
    metrics.evictions = evictions;
  }

  int64_t max_pages = 0;
  int64_t used_pages = 0;
  int64_t kept_pages = 0;
  int64_t prompt_tokens = 0;
  int64_t computed_tokens = 0;
  int64_t shared_tokens = 0;
  int64_t evictions = 0;
  TimeTally queue_wait = {};
  SizeTally batch_size = {};
  TimeTally time_to_first_token = {};
  TimeTally time_between_tokens = {};
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_GENERATION_GENERATION_METER_H_
