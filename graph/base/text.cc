#include "graph/base/text.h"

#include <cxxabi.h>

#include <cstdlib>
#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "troupe/tensor.h"

namespace troupe {
namespace {

std::string DimText(const Dim& dim) {
  if (dim.is_constant()) return std::to_string(dim.size());
  return dim.is_named() ? dim.name() : "?";
}

std::string TypeName(const std::type_info& type) {
  if (type == typeid(Tensor)) return "a tensor";
  if (type == typeid(void)) return "nothing";
  if (type == typeid(std::string)) return "std::string";
  const std::unique_ptr<char, void (*)(void*)> name(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), std::free);
  return name ? name.get() : type.name();
}

}  // namespace

Text::Text(const char* text) : text_(text) {}
Text::Text(const std::string& text) : Text(std::string_view(text)) {}
Text::Text(std::string_view text) : text_(text) {}
Text::Text(double number) : text_(absl::StrCat(number)) {}
Text::Text(DType dtype) : text_(ToString(dtype)) {}
Text::Text(const Dim& dim) : text_(DimText(dim)) {}
Text::Text(const Dims& dims)
    : text_(
          "[" +
          absl::StrJoin(dims, ",", [](std::string* out, const Dim& dim) { *out += DimText(dim); }) +
          "]") {}
Text::Text(absl::Span<const int64_t> list) : text_("[" + absl::StrJoin(list, ",") + "]") {}
Text::Text(const TensorType& type) : text_(ToString(type)) {}
Text::Text(const std::type_info& type) : text_(TypeName(type)) {}
Text::Text(const absl::Status& status) : text_(status.message()) {}
Text::~Text() = default;

std::string Text::Join(std::initializer_list<Text> pieces) {
  std::string joined;
  for (const Text& piece : pieces) joined += piece.text_;
  return joined;
}

}  // namespace troupe
