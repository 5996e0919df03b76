#include "examples/serve/core/parameters.h"

#include <algorithm>

#include "examples/serve/core/errors.h"

namespace example {
namespace {

absl::Status WrongType(std::string_view name, const char* expected) {
  return Invalid("the parameter '", std::string(name), "' must be ", expected);
}

}  // namespace

std::optional<Parameters::Value> Parameters::Take(std::string_view name) {
  const auto found = values_.find(name);
  if (found == values_.end()) return std::nullopt;
  return std::move(values_.extract(found).mapped());
}

absl::Status Parameters::Take(std::string_view name, bool& value) {
  const std::optional<Value> given = Take(name);
  if (!given) return absl::OkStatus();
  if (!std::holds_alternative<bool>(*given)) return WrongType(name, "true or false");
  value = std::get<bool>(*given);
  return absl::OkStatus();
}

absl::Status Parameters::Take(std::string_view name, uint64_t& value) {
  const std::optional<Value> given = Take(name);
  if (!given) return absl::OkStatus();
  if (const auto* small = std::get_if<int64_t>(&*given); small != nullptr && *small >= 0) {
    value = *small;
  } else if (const auto* large = std::get_if<uint64_t>(&*given)) {
    value = *large;
  } else {
    return WrongType(name, "an integer that is not negative");
  }
  return absl::OkStatus();
}

absl::Status Parameters::Take(std::string_view name, int64_t& value) {
  uint64_t wide = value;
  SERVE_RETURN_IF_ERROR(Take(name, wide));
  value = static_cast<int64_t>(std::min<uint64_t>(wide, INT64_MAX));
  return absl::OkStatus();
}

absl::Status Parameters::Take(std::string_view name, float& value) {
  const std::optional<Value> given = Take(name);
  if (!given) return absl::OkStatus();
  if (const auto* real = std::get_if<double>(&*given)) {
    value = static_cast<float>(*real);
  } else if (const auto* integer = std::get_if<int64_t>(&*given)) {
    value = static_cast<float>(*integer);
  } else {
    return WrongType(name, "a number");
  }
  return absl::OkStatus();
}

absl::Status Parameters::Take(std::string_view name, std::vector<std::string>& value) {
  std::optional<Value> given = Take(name);
  if (!given) return absl::OkStatus();
  if (auto* list = std::get_if<std::vector<std::string>>(&*given)) {
    value = std::move(*list);
  } else if (auto* one = std::get_if<std::string>(&*given)) {
    value = {std::move(*one)};
  } else {
    return WrongType(name, "a string or a list of strings");
  }
  return absl::OkStatus();
}

}  // namespace example
