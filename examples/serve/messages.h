// From an inference request to a run's inputs, and from its outputs to the response.
#ifndef TROUPE_EXAMPLES_SERVE_MESSAGES_H_
#define TROUPE_EXAMPLES_SERVE_MESSAGES_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "inference.pb.h"
#include "troupe/executor.h"

namespace example {

// The limit on both requests and responses.
inline constexpr int kMaxMessageBytes = 256 << 20;

// The inputs borrow from `request`. Parameters are refused: each belongs to an extension, such as
// sequences or shared memory, and ignoring one would silently give the client something other than
// it asked for.
absl::StatusOr<troupe::Inputs> ReadInputs(const inference::ModelInferRequest& request);

// The outputs that the request names, in its order, or all of them if it names none.
std::vector<std::string> WantedOutputs(const inference::ModelInferRequest& request,
                                       const troupe::Executor& model);

absl::Status WriteOutputs(const troupe::Outputs& outputs, const std::vector<std::string>& names,
                          inference::ModelInferResponse& response);

}  // namespace example

#endif  // TROUPE_EXAMPLES_SERVE_MESSAGES_H_
