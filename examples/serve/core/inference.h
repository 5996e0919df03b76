// A request for inference and its replies, apart from how they travel.
#ifndef TROUPE_EXAMPLES_SERVE_CORE_INFERENCE_H_
#define TROUPE_EXAMPLES_SERVE_CORE_INFERENCE_H_

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "examples/serve/core/parameters.h"
#include "troupe/tensor.h"

namespace example {

// The limit on both requests and responses.
inline constexpr size_t kMaxMessageBytes = 256 << 20;

// The protocol gives models versions. Here each model has only this one.
inline constexpr char kModelVersion[] = "1";

struct NamedTensor {
  std::string name;
  troupe::Tensor tensor;
};

struct RequestedOutput {
  std::string name;
  Parameters parameters = {};
};

struct InferRequest {
  std::string model;
  std::string version;  // Empty for any.
  size_t id_bytes = 0;  // The transport keeps the id, and repeats it in each response.
  Parameters parameters;
  // They may borrow from the transport's message, which must then last until the last reply.
  std::vector<NamedTensor> inputs;
  std::vector<RequestedOutput> outputs;  // None means all.
  absl::Time deadline = absl::InfiniteFuture();
  bool allows_many_replies = false;
};

struct Reply {
  std::vector<NamedTensor> outputs;  // In the request's order.
  bool is_last = true;
};

// Gets a request's replies, one at a time, on any thread. The last call has an error or the last
// reply. It must neither block nor throw.
using Responder = std::function<void(absl::StatusOr<Reply>)>;

inline bool EndsRequest(const absl::StatusOr<Reply>& reply) {
  return !reply.ok() || reply->is_last;
}

}  // namespace example

#endif  // TROUPE_EXAMPLES_SERVE_CORE_INFERENCE_H_
