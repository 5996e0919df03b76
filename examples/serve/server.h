#ifndef TROUPE_EXAMPLES_SERVE_SERVER_H_
#define TROUPE_EXAMPLES_SERVE_SERVER_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "examples/serve/models.h"

namespace example {

// Answers the KServe v2 protocol over gRPC, on gRPC's threads and the engine's. It is abstract only
// to keep gRPC's headers, which are slow to compile, in one file.
class Server {
 public:
  // Port 0 picks a free one.
  static absl::StatusOr<std::unique_ptr<Server>> Start(Models models, const std::string& host,
                                                       int port);
  virtual ~Server() = default;

  virtual int port() const = 0;

  // Takes no more calls, and returns when those in flight have ended. Any that outlast `grace` are
  // cancelled.
  virtual void Drain(absl::Duration grace) = 0;
};

}  // namespace example

#endif  // TROUPE_EXAMPLES_SERVE_SERVER_H_
