// From an inference request to a run's inputs, and from its outputs to the response.
#ifndef TROUPE_EXAMPLES_SERVE_MESSAGES_H_
#define TROUPE_EXAMPLES_SERVE_MESSAGES_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "inference.pb.h"
#include "troupe/executor.h"

namespace example {

// In either direction.
inline constexpr int kMaxMessageBytes = 256 << 20;

// The inputs borrow from `request`. Parameters are refused: each belongs to an extension, such as
// sequences or shared memory, and to ignore one would be to answer another question.
absl::StatusOr<troupe::Inputs> ReadInputs(const inference::ModelInferRequest& request);

// Those that the request names, in its order, or else all.
std::vector<std::string> WantedOutputs(const inference::ModelInferRequest& request,
                                       const troupe::Executor& model);

absl::Status WriteOutputs(const troupe::Outputs& outputs, const std::vector<std::string>& names,
                          inference::ModelInferResponse& response);

}  // namespace example

#endif  // TROUPE_EXAMPLES_SERVE_MESSAGES_H_
