#include "python/binding/options.h"

#include <algorithm>

#include "graph/base/text.h"
#include "python/binding/arrays.h"

namespace troupe::python {

void ThrowWrongValue(nb::handle value) {
  ThrowTypeError(Cat(nb::repr(value).c_str(), " is not a valid value"));
}

nb::dict AsDict(nb::handle mapping) {
  if (nb::isinstance<nb::dict>(mapping)) return nb::borrow<nb::dict>(mapping);
  nb::dict dict;
  if (PyDict_Update(dict.ptr(), mapping.ptr()) < 0) throw nb::python_error();
  return dict;
}

void Assign(std::string& field, nb::handle value) { field = BytesOfText(value); }

void Assign(absl::Duration& field, nb::handle seconds) {
  field = absl::Seconds(As<double>(seconds));
}

void Assign(DType& field, nb::handle value) {
  field = value.is_none() ? DType::kUnknown : DTypeOf(value);
}

void Assign(Dim& field, nb::handle value) {
  if (value.is_none()) return;
  field = nb::isinstance<nb::str>(value) ? Dim(BytesOfText(value)) : Dim(As<int64_t>(value));
}

void Assign(Tensor& field, nb::handle value) { field = TensorOf(value); }

void Assign(TensorType& field, nb::handle value) {
  if (!nb::isinstance(value, RecordClass("TensorType"))) return Assign(field.dtype, value);
  Assign(field.dtype, value.attr("dtype"));
  Assign(field.dims, value.attr("shape"));
  if (const nb::object given = value.attr("quantization"); !given.is_none()) {
    Quantization& quantization = field.quantization.emplace();
    Assign(quantization.scales, given.attr("scales"));
    Assign(quantization.zero_points, given.attr("zero_points"));
    Assign(quantization.axis, given.attr("axis"));
  }
}

void Assign(Precision& field, nb::handle bits) {
  const int count = As<int>(bits);
  if (count != 32 && count != 16 && count != 8) ThrowTypeError("it must be 32, 16 or 8");
  field = static_cast<Precision>(count);
}

void Assign(Limits& field, nb::handle value) {
  const nb::dict given = AsDict(value);
  Keywords(given)
      .Read("max_rank", field.max_rank)
      .Read("max_nodes", field.max_nodes)
      .Read("max_nesting", field.max_nesting)
      .Read("max_tensor_bytes", field.max_tensor_bytes)
      .Read("max_folded_bytes", field.max_folded_bytes)
      .Finish();
}

Keywords::Keywords(const nb::dict& given) {
  for (const auto [name, value] : given) unread_.emplace_back(As<std::string_view>(name), value);
}

nb::handle Keywords::Take(std::string_view name) {
  auto* const found = std::ranges::find(unread_, name, &decltype(unread_)::value_type::first);
  if (found == unread_.end()) return {};
  const nb::handle value = found->second;
  unread_.erase(found);
  return value.is_none() ? nb::handle() : value;
}

Keywords& Keywords::With(std::string_view name, absl::FunctionRef<void(nb::handle)> use) {
  try {
    if (const nb::handle value = Take(name)) use(value);
  } catch (const nb::builtin_exception& mistake) {
    ThrowTypeError(Cat(name, ": ", mistake.what()));
  }
  return *this;
}

void Keywords::Finish() const {
  if (!unread_.empty()) ThrowTypeError(Cat("there is no option '", unread_.front().first, "'"));
}

size_t Keywords::IndexOf(nb::handle word, std::initializer_list<std::string_view> words) {
  const auto* const found = std::ranges::find(words, BytesOfText(word));
  if (found == words.end()) ThrowWrongValue(word);
  return found - words.begin();
}

}  // namespace troupe::python
