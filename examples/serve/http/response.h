// What the server sends over HTTP.
#ifndef TROUPE_EXAMPLES_SERVE_HTTP_RESPONSE_H_
#define TROUPE_EXAMPLES_SERVE_HTTP_RESPONSE_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "examples/serve/core/inference.h"
#include "examples/serve/http/json_reader.h"
#include "troupe/tensor.h"

namespace example {

// Gives the size of the JSON in a body that goes on with binary data.
inline constexpr char kJsonLengthHeader[] = "Inference-Header-Content-Length";

struct Response {
  int code = 200;
  std::string text;
  const char* content_type = "application/json";
  std::vector<troupe::Tensor> binary = {};  // Their bytes follow the text, and are not copied.
  const char* allowed_method = nullptr;     // For code 405.
};

// {"error": ...}, with the nearest HTTP code to the status's unless one is given.
Response ErrorResponse(const absl::Status& status, std::optional<int> code = {});

// The answers to `infer` and to `generate`. The second has each output as a member of its object.
absl::StatusOr<Response> InferResponse(const std::string& model, const ResponseForm& form,
                                       const Reply& reply);
absl::StatusOr<Response> GenerateResponse(const std::string& model, const ResponseForm& form,
                                          const Reply& reply);

}  // namespace example

#endif  // TROUPE_EXAMPLES_SERVE_HTTP_RESPONSE_H_
