#include "examples/serve/http/body.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "examples/serve/core/errors.h"
#include "examples/serve/http/json_reader.h"

namespace example {
namespace {

constexpr size_t kMaxTotalBytes = size_t{1} << 30;

Response TooLarge(const char* what, size_t limit) {
  return ErrorResponse(Invalid(what, " is past the limit of ", limit, " bytes"), 413);
}

Response ShorterThanItsJson() {
  return ErrorResponse(Invalid("the body is shorter than its ", kJsonLengthHeader));
}

}  // namespace

std::optional<Response> Body::Expect(const char* length, const char* json_length,
                                     const char* encoding) {
  if (encoding != nullptr && !absl::EqualsIgnoreCase(encoding, "identity")) {
    return ErrorResponse(Invalid("the Content-Encoding '", encoding, "' is not supported"), 415);
  }
  if (json_length != nullptr &&
      (!absl::SimpleAtoi(json_length, &json_size_.emplace()) || json_size_ == 0)) {
    return ErrorResponse(Invalid(kJsonLengthHeader, " must be a positive integer"));
  }
  size_t size = 0;
  // A body that comes in chunks has no length, and is checked as it grows.
  if (length == nullptr || !absl::SimpleAtoi(length, &size)) return CheckSize(0);
  if (std::optional<Response> refusal = CheckSize(size)) return refusal;
  const size_t json_size = json_size_.value_or(size);
  if (json_size > size) return ShorterThanItsJson();
  // This takes only addresses. Memory follows as the bytes come.
  json_.reserve(json_size + kJsonPadding);
  binary_.reserve(size - json_size);
  return std::nullopt;
}

std::optional<Response> Body::CheckSize(size_t size) const {
  if (size > kMaxMessageBytes) return TooLarge("the body", kMaxMessageBytes);
  if (json_size_.value_or(size) > kMaxJsonBytes) return TooLarge("the JSON", kMaxJsonBytes);
  return std::nullopt;
}

std::optional<Response> Body::Append(std::string_view bytes) {
  size_ += bytes.size();
  const size_t total = *total_ += bytes.size();
  if (std::optional<Response> refusal = CheckSize(size_)) return refusal;
  if (total > kMaxTotalBytes) {
    return ErrorResponse(absl::ResourceExhaustedError(absl::StrCat(
        "the bodies of all requests are past the limit of ", kMaxTotalBytes, " bytes")));
  }
  const size_t for_json = std::min(bytes.size(), json_size_.value_or(SIZE_MAX) - json_.size());
  json_.append(bytes.substr(0, for_json));
  binary_.append(bytes.substr(for_json));
  return std::nullopt;
}

std::optional<Response> Body::Finish() const {
  if (json_.size() < json_size_.value_or(0)) return ShorterThanItsJson();
  return std::nullopt;
}

void Body::Clear() {
  std::string().swap(json_);
  std::string().swap(binary_);
  *total_ -= std::exchange(size_, 0);
}

}  // namespace example
