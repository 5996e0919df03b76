// Between the protocol's messages and the service's requests and replies.
//
// Responses are serialised here, and not by gRPC, which would need each tensor copied into a
// message and then copy it again. Their bytes share the tensors' memory.
#ifndef TROUPE_EXAMPLES_SERVE_GRPC_MESSAGES_H_
#define TROUPE_EXAMPLES_SERVE_GRPC_MESSAGES_H_

#include "absl/status/statusor.h"
#include "examples/serve/core/inference.h"
#include "grpcpp/support/byte_buffer.h"
#include "inference.pb.h"

namespace example {

// Parses `bytes` into `message`, from which the inputs borrow, and empties it.
absl::StatusOr<InferRequest> ReadRequest(grpc::ByteBuffer& bytes,
                                         inference::ModelInferRequest& message);

// A ModelInferResponse, or the reply's error.
absl::Status WriteResponse(const inference::ModelInferRequest& request,
                           const absl::StatusOr<Reply>& reply, grpc::ByteBuffer& bytes);

// A ModelStreamInferResponse, which may carry an error.
grpc::ByteBuffer StreamResponse(const inference::ModelInferRequest& request,
                                const absl::StatusOr<Reply>& reply);

}  // namespace example

#endif  // TROUPE_EXAMPLES_SERVE_GRPC_MESSAGES_H_
