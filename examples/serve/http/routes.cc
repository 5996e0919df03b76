#include "examples/serve/http/routes.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "examples/serve/core/errors.h"
#include "examples/serve/core/metadata.h"
#include "examples/serve/core/metrics_page.h"
#include "examples/serve/core/text.h"

namespace example {
namespace {

using Path = std::vector<std::string>;
using Destination = std::variant<Response, InferenceRoute>;

Response NoSuchPath(const Path& path) {
  return ErrorResponse(
      absl::NotFoundError(absl::StrCat("there is nothing at /", absl::StrJoin(path, "/"))));
}

// /v2/models/NAME[/versions/VERSION][/ACTION]
Destination FindInModel(const Service& service, const Path& path) {
  const std::string& name = path[2];
  const bool has_version = path.size() >= 5 && path[3] == "versions";
  const size_t action_at = has_version ? 5 : 3;
  if (path.size() > action_at + 1) return NoSuchPath(path);
  const absl::StatusOr<const Model*> model = service.Find(name, has_version ? path[4] : "");
  if (!model.ok()) return ErrorResponse(model.status());
  if (path.size() == action_at) return Response{.text = ModelMetadataJson(name, **model)};

  using enum InferenceRoute::Action;
  const std::string& action = path[action_at];
  if (action == "infer") return InferenceRoute{name, kInfer};
  if (action == "generate") return InferenceRoute{name, kGenerate};
  if (action == "generate_stream") return InferenceRoute{name, kGenerateStream};
  if (action == "config") return Response{.text = ModelConfigJson(name, **model)};
  if (action == "ready")
    return Response{.text = absl::StrCat(R"({"name":)", AsJson(name), R"(,"ready":true})")};
  return NoSuchPath(path);
}

Destination FindPath(const Service& service, const Path& path, bool is_draining) {
  if (path.size() == 3 && path == Path{"v2", "health", "live"})
    return Response{.text = R"({"live":true})"};
  if (path.size() == 1 && path[0] == "metrics") {
    return Response{.text = MetricsPage(service), .content_type = kMetricsContentType};
  }
  if (is_draining) return ErrorResponse(absl::UnavailableError("the server is shutting down"));
  if (path.size() >= 3 && path[0] == "v2" && path[1] == "models") return FindInModel(service, path);
  if (path == Path{"v2"}) return Response{.text = ServerMetadataJson()};
  // The specification names the first member, and KServe's client reads the second.
  if (path == Path{"v2", "health", "ready"})
    return Response{.text = R"({"live":true,"ready":true})"};
  return NoSuchPath(path);
}

}  // namespace

Destination Route(const Service& service, std::string_view method, const Path& path,
                  bool is_draining) {
  Destination found = FindPath(service, path, is_draining);
  const Response* const answer = std::get_if<Response>(&found);
  const bool is_allowed = answer != nullptr
                              ? answer->code != 200 || method == "GET" || method == "HEAD"
                              : method == "POST";
  if (is_allowed) return found;
  const char* const allowed = answer != nullptr ? "GET" : "POST";
  Response refusal = ErrorResponse(Invalid("the method must be ", allowed), 405);
  refusal.allowed_method = allowed;
  return refusal;
}

}  // namespace example
