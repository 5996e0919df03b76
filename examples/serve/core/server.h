#ifndef TROUPE_EXAMPLES_SERVE_CORE_SERVER_H_
#define TROUPE_EXAMPLES_SERVE_CORE_SERVER_H_

#include "absl/time/time.h"

namespace example {

// Answers the protocol on one port, on its own threads and the engine's. It is abstract to keep
// each transport's headers, which are slow to compile, in one folder.
class Server {
 public:
  virtual ~Server() = default;

  virtual int port() const = 0;

  // Takes no more calls, and returns when those in flight have ended. Any that outlast `grace` are
  // cancelled.
  virtual void Drain(absl::Duration grace) = 0;
};

}  // namespace example

#endif  // TROUPE_EXAMPLES_SERVE_CORE_SERVER_H_
