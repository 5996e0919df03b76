#ifndef TROUPE_EXAMPLES_SERVE_GRPC_GRPC_SERVER_H_
#define TROUPE_EXAMPLES_SERVE_GRPC_GRPC_SERVER_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "examples/serve/core/server.h"
#include "examples/serve/core/service.h"

namespace example {

// Port 0 picks a free one. The service must outlive the server.
absl::StatusOr<std::unique_ptr<Server>> StartGrpcServer(const Service& service,
                                                        const std::string& host, int port);

}  // namespace example

#endif  // TROUPE_EXAMPLES_SERVE_GRPC_GRPC_SERVER_H_
