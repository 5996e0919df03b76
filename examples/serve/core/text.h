// Names and messages come from files and clients, and may be any bytes. Protocol buffers, JSON and
// Prometheus all need UTF-8.
#ifndef TROUPE_EXAMPLES_SERVE_CORE_TEXT_H_
#define TROUPE_EXAMPLES_SERVE_CORE_TEXT_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace example {

// With U+FFFD for bytes that make no character.
std::string AsUtf8(std::string_view bytes);

// The same, quoted and escaped.
std::string AsJson(std::string_view bytes);

// An error's message, in UTF-8. It is shortened, because it may quote the request, and gRPC sends
// it in a header, whose size clients limit.
std::string MessageOf(const absl::Status& status);

}  // namespace example

#endif  // TROUPE_EXAMPLES_SERVE_CORE_TEXT_H_
