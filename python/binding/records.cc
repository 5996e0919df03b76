#include "python/binding/records.h"

#include "graph/base/text.h"

namespace troupe::python {
namespace {

nb::object SizeOrName(const Dim& dim) {
  if (dim.is_constant()) return nb::int_(dim.size());
  return dim.is_named() ? TextOf(dim.name()) : nb::none();
}

}  // namespace

nb::object TextOf(std::string_view bytes, const char* errors) {
  return Owned(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), errors));
}

std::string BytesOfText(nb::handle text) {
  if (nb::bytes bytes; nb::try_cast(text, bytes)) return {bytes.c_str(), bytes.size()};
  if (!nb::isinstance<nb::str>(text)) {
    throw nb::type_error(
        Cat("expected str or bytes but got ", nb::inst_name(text).c_str()).c_str());
  }
  return BytesOfText(Owned(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape")));
}

nb::object RecordClass(const char* name) {
  static constinit PyObject* records = nullptr;  // The GIL guards it.
  if (records == nullptr) records = nb::module_::import_("troupe.records").release().ptr();
  return nb::handle(records).attr(name);
}

nb::object RecordOf(const TensorType& type) {
  const auto& quantization = type.quantization;
  return Record(
      "TensorType", type.dtype == DType::kUnknown ? nb::none() : TextOf(ToString(type.dtype)),
      type.dims ? nb::object(nb::tuple(ListOf(*type.dims, SizeOrName))) : nb::none(),
      quantization ? Record("Quantization", nb::tuple(ListOf(quantization->scales)),
                            nb::tuple(ListOf(quantization->zero_points)), quantization->axis)
                   : nb::none());
}

nb::list RecordsOf(absl::Span<const Port> ports) {
  return ListOf(ports, [](const Port& port) {
    return Record("Port", TextOf(port.name), port.is_tensor() ? RecordOf(port.type) : nb::none(),
                  port.optional);
  });
}

}  // namespace troupe::python
