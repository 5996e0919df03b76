// Building messages from strings, numbers, shapes and types.
#ifndef TROUPE_GRAPH_BASE_TEXT_H_
#define TROUPE_GRAPH_BASE_TEXT_H_

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <typeinfo>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"

namespace troupe {

// Declared only, so that code which reports errors does not depend on tensors.
enum class DType : uint8_t;
class Dim;
struct TensorType;

// One piece of a message. Unlike absl::AlphaNum it can print Troupe's types, and it accepts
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
  Text(const std::vector<Dim>& dims);
  template <std::convertible_to<absl::Span<const int64_t>> List>
  Text(const List& list) : Text(absl::Span<const int64_t>(list)) {}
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

}  // namespace troupe

#endif  // TROUPE_GRAPH_BASE_TEXT_H_
