#ifndef TROUPE_EXAMPLES_SERVE_HTTP_EXCHANGE_H_
#define TROUPE_EXAMPLES_SERVE_HTTP_EXCHANGE_H_

#include <microhttpd.h>

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

#include "examples/serve/core/service.h"
#include "examples/serve/http/body.h"
#include "examples/serve/http/response.h"
#include "examples/serve/http/routes.h"

namespace example {

// One HTTP request and its response. While the model works, the connection is suspended and holds
// no thread; a reply resumes it. libmicrohttpd leaves a suspended connection alone, so it is valid
// for as long as `is_suspended_` is set. The run keeps the exchange alive, and with it the inputs.
//
// The methods that begin with On are for the connection's own thread. Those that return false have
// failed, and the connection must then be closed.
class Exchange : public std::enable_shared_from_this<Exchange> {
 public:
  Exchange(const Service& service, MHD_Connection* connection, Body::Total total)
      : service_(service), connection_(connection), body_(std::move(total)) {}

  bool OnHeaders(std::variant<Response, InferenceRoute> destination);
  void OnData(std::string_view bytes);
  // Called once the body is whole, and again when the connection has been resumed.
  bool OnWholeBody();

  // Stops the run, if there is one. Any thread may call this.
  void Cancel();

 private:
  void Start();
  void Deliver(const absl::StatusOr<Reply>& reply);
  absl::StatusOr<Response> ResponseTo(const absl::StatusOr<Reply>& reply) const;
  bool SendEvents();
  ssize_t ReadEvents(char* buffer, size_t size);

  const Service& service_;
  MHD_Connection* const connection_;
  InferenceRoute route_ = {};
  Body body_;
  ResponseForm form_;
  bool has_started_ = false;
  std::optional<Response> early_response_;  // One that needs no run.

  std::mutex mutex_;  // Guards the rest.
  troupe::Request run_;
  std::optional<Response> response_;
  // A streamed response's server-sent events, of which the first bytes may have been sent.
  std::string events_;
  size_t sent_ = 0;
  bool is_streaming_ = false;
  bool has_ended_ = false;
  bool is_cancelled_ = false;
  bool is_suspended_ = false;
};

}  // namespace example

#endif  // TROUPE_EXAMPLES_SERVE_HTTP_EXCHANGE_H_
