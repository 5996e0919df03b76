#ifndef TROUPE_EXAMPLES_SERVE_HTTP_CONNECTIONS_H_
#define TROUPE_EXAMPLES_SERVE_HTTP_CONNECTIONS_H_

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "absl/time/time.h"
#include "examples/serve/http/exchange.h"

namespace example {

// Watches a server's sockets for the two things that libmicrohttpd does not. It ignores a suspended
// connection, so it would not notice that the client has gone. And its timeout starts again with
// each byte, so a client that trickles would keep its connection for ever.
//
// Any thread may call any method. A socket must stay open from Open until Close.
class Connections {
 public:
  // A client has `timeout` to send a request's headers, and as long again for its body.
  explicit Connections(absl::Duration timeout);
  ~Connections();

  void Open(int socket);
  void Close(int socket);

  // The course of a request: its headers have come, its body has, and it is over. The last cancels
  // its run. Begin returns whether the server is draining, in which case it must start none.
  bool Begin(int socket, std::shared_ptr<Exchange> exchange);
  void MarkWhole(int socket);
  void End(int socket);

  // Returns when the requests that began before have ended. After `grace`, it ends them.
  void Drain(absl::Duration grace);

 private:
  struct Connection {
    absl::Time deadline;  // For what the client has yet to send.
    std::shared_ptr<Exchange> exchange = nullptr;
    bool delays_drain = false;
  };

  void Watch();

  const absl::Duration timeout_;
  std::mutex mutex_;  // Guards the rest.
  std::map<int, Connection> connections_;
  std::condition_variable changed_;  // For Drain and the destructor.
  int unfinished_ = 0;               // The connections that delay a drain.
  bool is_draining_ = false;
  absl::Time end_of_grace_ = absl::InfiniteFuture();
  bool is_stopping_ = false;
  std::thread watcher_;
};

}  // namespace example

#endif  // TROUPE_EXAMPLES_SERVE_HTTP_CONNECTIONS_H_
