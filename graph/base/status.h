// Making and passing on errors.
#ifndef TROUPE_GRAPH_BASE_STATUS_H_
#define TROUPE_GRAPH_BASE_STATUS_H_

#include <concepts>
#include <exception>
#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "troupe/type.h"

#define TROUPE_RETURN_IF_ERROR(...)                                        \
  do {                                                                     \
    if (absl::Status troupe_status = (__VA_ARGS__); !troupe_status.ok()) { \
      return troupe_status;                                                \
    }                                                                      \
  } while (false)

// TROUPE_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(...));
#define TROUPE_ASSIGN_OR_RETURN(target, ...) \
  TROUPE_ASSIGN_OR_RETURN_VIA(TROUPE_JOIN(troupe_result_, __LINE__), target, __VA_ARGS__)
#define TROUPE_ASSIGN_OR_RETURN_VIA(result, target, ...) \
  auto result = (__VA_ARGS__);                           \
  if (!result.ok()) return std::move(result).status();   \
  target = *std::move(result)
#define TROUPE_JOIN(a, b) TROUPE_JOIN_EXPANDED(a, b)
#define TROUPE_JOIN_EXPANDED(a, b) a##b

namespace troupe {

// Anything that can stand in a message. Unlike absl::AlphaNum it knows Troupe's types, and accepts
// std::string_view with every version of Abseil.
class Text {
 public:
  Text(const char* text);
  Text(const std::string& text);
  Text(std::string_view text);
  template <std::integral Int>
  Text(Int number) : text_(std::to_string(number)) {}
  Text(double number);
  Text(DType dtype);
  Text(const Dim& dim);
  Text(const Dims& dims);
  Text(const Shape& shape);
  Text(const std::vector<int64_t>& list);
  Text(absl::Span<const int64_t> list);
  Text(const TensorType& type);
  Text(const std::type_info& type);
  Text(const absl::Status& status);  // Its message.
  ~Text();

  static std::string Join(std::initializer_list<Text> pieces);

 private:
  std::string text_;
};

template <class... Pieces>
std::string Cat(const Pieces&... pieces) {
  return Text::Join({Text(pieces)...});
}

// The caller's graph, file or input is wrong.
template <class... Pieces>
[[gnu::cold, gnu::noinline]] absl::Status Invalid(const Pieces&... pieces) {
  return absl::InvalidArgumentError(Cat(pieces...));
}

// It is right, but needs something that Troupe lacks.
template <class... Pieces>
[[gnu::cold, gnu::noinline]] absl::Status Unsupported(const Pieces&... pieces) {
  return absl::UnimplementedError(Cat(pieces...));
}

// `status` with "where: " before its message, and its code and payloads kept. OK stays OK.
absl::Status Annotate(const absl::Status& status, std::string_view where);

// The exception being handled, as a status.
absl::Status CurrentExceptionAsStatus();

// Calls `function`, which returns a Status, a StatusOr or nothing, and lets no exception out.
template <class Function, class Result = std::invoke_result_t<Function>>
std::conditional_t<std::is_void_v<Result>, absl::Status, Result> Guarded(Function&& function) {
  try {
    if constexpr (std::is_void_v<Result>) {
      function();
      return absl::OkStatus();
    } else {
      return function();
    }
  } catch (...) {
    return CurrentExceptionAsStatus();
  }
}

}  // namespace troupe

#endif  // TROUPE_GRAPH_BASE_STATUS_H_
