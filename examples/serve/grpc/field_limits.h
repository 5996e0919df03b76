#ifndef TROUPE_EXAMPLES_SERVE_GRPC_FIELD_LIMITS_H_
#define TROUPE_EXAMPLES_SERVE_GRPC_FIELD_LIMITS_H_

#include "absl/status/status.h"
#include "grpcpp/support/byte_buffer.h"

namespace example {

// Counts the fields of a ModelInferRequest before it is parsed. One that takes two bytes to send
// may take over a hundred in memory, so the limit on a message's size is not enough.
absl::Status CheckFieldLimits(grpc::ByteBuffer& request);

// The error for bytes that are no such message.
absl::Status MalformedRequest();

}  // namespace example

#endif  // TROUPE_EXAMPLES_SERVE_GRPC_FIELD_LIMITS_H_
