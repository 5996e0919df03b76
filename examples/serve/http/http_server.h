#ifndef TROUPE_EXAMPLES_SERVE_HTTP_HTTP_SERVER_H_
#define TROUPE_EXAMPLES_SERVE_HTTP_HTTP_SERVER_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "examples/serve/core/server.h"
#include "examples/serve/core/service.h"

namespace example {

// Port 0 picks a free one. A client that is idle or slow for `timeout` is disconnected. The service
// must outlive the server, and the server must be drained before it is destroyed.
absl::StatusOr<std::unique_ptr<Server>> StartHttpServer(const Service& service,
                                                        const std::string& host, int port,
                                                        absl::Duration timeout);

}  // namespace example

#endif  // TROUPE_EXAMPLES_SERVE_HTTP_HTTP_SERVER_H_
