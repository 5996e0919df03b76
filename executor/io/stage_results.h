#ifndef TROUPE_EXECUTOR_IO_STAGE_RESULTS_H_
#define TROUPE_EXECUTOR_IO_STAGE_RESULTS_H_

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "troupe/op_data.h"

namespace troupe {

// Makes the borrowed tensors among a stage's results safe to pass on. A part of an input comes to
// share that input's owner, if it has one; any other is copied.
absl::Status SecureResults(absl::Span<OpData* const> inputs, absl::Span<OpData> results,
                           absl::FunctionRef<absl::StatusOr<Tensor>(const Tensor&)> copy);

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_IO_STAGE_RESULTS_H_
