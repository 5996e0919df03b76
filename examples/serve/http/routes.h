#ifndef TROUPE_EXAMPLES_SERVE_HTTP_ROUTES_H_
#define TROUPE_EXAMPLES_SERVE_HTTP_ROUTES_H_

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "examples/serve/core/service.h"
#include "examples/serve/http/response.h"

namespace example {

// A request that has a body and runs a model.
struct InferenceRoute {
  enum class Action { kInfer, kGenerate, kGenerateStream };

  std::string model;
  Action action;
};

// Finds what a request is for, from its method and the segments of its path. All but inference is
// answered at once. While the server drains, it only says that it is alive, and gives its metrics.
std::variant<Response, InferenceRoute> Route(const Service& service, std::string_view method,
                                             const std::vector<std::string>& path,
                                             bool is_draining);

}  // namespace example

#endif  // TROUPE_EXAMPLES_SERVE_HTTP_ROUTES_H_
