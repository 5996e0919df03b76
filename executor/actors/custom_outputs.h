// A custom operator can assign to an output, which would leave it in bytes that the plan reuses.
#ifndef TROUPE_EXECUTOR_ACTORS_CUSTOM_OUTPUTS_H_
#define TROUPE_EXECUTOR_ACTORS_CUSTOM_OUTPUTS_H_

#include "absl/status/status.h"
#include "executor/run/op_context.h"

namespace troupe {

bool OutputsAreInPlace(const Firing& firing);

// Puts back the outputs that the plan gave it, and returns the error for its request.
absl::Status RestoreOutputs(const Firing& firing);

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_ACTORS_CUSTOM_OUTPUTS_H_
