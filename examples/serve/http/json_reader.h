// Requests in JSON. They are read in one pass and without a tree, so a tensor takes no more memory
// than its elements do.
#ifndef TROUPE_EXAMPLES_SERVE_HTTP_JSON_READER_H_
#define TROUPE_EXAMPLES_SERVE_HTTP_JSON_READER_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "examples/serve/core/inference.h"

namespace example {

inline constexpr size_t kMaxJsonBytes = 64 << 20;
// Of arrays and objects within each other.
inline constexpr int kMaxJsonDepth = 32;
// The parser may read so many bytes past the end of a text.
inline constexpr size_t kJsonPadding = 64;

// What a request says about the form of its response.
struct ResponseForm {
  bool IsBinary(size_t output) const {
    return output < binary_outputs.size() ? binary_outputs[output] : is_all_binary;
  }

  std::string id;
  std::vector<bool> binary_outputs;  // For each output that the request names.
  bool is_all_binary = false;
};

// The body of `infer`. The inputs may borrow from `binary`, which is what followed the JSON.
// Neither function sets the request's model, and both may raise the capacity of `json` for the
// padding.
absl::StatusOr<InferRequest> ReadInferJson(std::string& json, std::string_view binary,
                                           ResponseForm& form);

// The body of `generate`: a prompt, and parameters that may also stand beside it.
absl::StatusOr<InferRequest> ReadGenerateJson(std::string& json, ResponseForm& form);

}  // namespace example

#endif  // TROUPE_EXAMPLES_SERVE_HTTP_JSON_READER_H_
