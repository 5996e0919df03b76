#include "examples/serve/core/text.h"

#include <algorithm>

#include "nlohmann/json.hpp"

namespace example {
namespace {

bool NeedsNoEscapes(std::string_view bytes) {
  return std::ranges::all_of(bytes,
                             [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; });
}

}  // namespace

std::string AsJson(std::string_view bytes) {
  if (NeedsNoEscapes(bytes)) return std::string(1, '"').append(bytes).append(1, '"');
  return nlohmann::json(bytes).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string AsUtf8(std::string_view bytes) {
  if (NeedsNoEscapes(bytes)) return std::string(bytes);
  return nlohmann::json::parse(AsJson(bytes)).get<std::string>();
}

std::string MessageOf(const absl::Status& status) {
  constexpr size_t kMaxBytes = 2000;
  const auto shortened = [](std::string_view text) { return AsUtf8(text.substr(0, kMaxBytes)); };
  // Twice, because each U+FFFD is three times as long as the byte that it stands for.
  return shortened(shortened({status.message().data(), status.message().size()}));
}

}  // namespace example
