#include "python/binding/arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_23_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "graph/base/tensor_access.h"
#include "graph/base/text.h"
#include "python/binding/errors.h"
#include "python/binding/records.h"

namespace troupe::python {
namespace {

struct ElementType {
  DType dtype;
  char kind;  // With the size, this is how NumPy tells its types apart.
  int number;
};
constexpr ElementType kElementTypes[] = {
    {DType::kFloat32, 'f', NPY_FLOAT32}, {DType::kInt64, 'i', NPY_INT64},
    {DType::kInt32, 'i', NPY_INT32},     {DType::kUInt8, 'u', NPY_UINT8},
    {DType::kBool, 'b', NPY_BOOL},       {DType::kInt8, 'i', NPY_INT8},
    {DType::kInt16, 'i', NPY_INT16},     {DType::kUInt16, 'u', NPY_UINT16},
    {DType::kUInt32, 'u', NPY_UINT32},   {DType::kUInt64, 'u', NPY_UINT64},
    {DType::kFloat16, 'f', NPY_FLOAT16}, {DType::kFloat64, 'f', NPY_FLOAT64},
    {DType::kString, 'O', NPY_OBJECT},   {DType::kBFloat16, 0, NPY_NOTYPE}};

// The deleter of a tensor whose elements are an array's.
struct ArrayOwner {
  void operator()(const void*) const { Release(array); }

  PyObject* array;
  bool is_writable;
};

void ImportNumPy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

PyArrayObject* AsArray(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

// A new reference, which NumPy's functions take over.
PyArray_Descr* DescriptorOf(nb::handle dtype) {
  PyArray_Descr* descriptor = nullptr;
  if (PyArray_DescrConverter(dtype.ptr(), &descriptor) == 0) throw nb::python_error();
  return descriptor;
}

PyArray_Descr* DescriptorOf(DType dtype) {
  if (dtype == DType::kBFloat16)
    return DescriptorOf(nb::module_::import_("ml_dtypes").attr("bfloat16"));
  return PyArray_DescrFromType(
      std::ranges::find(kElementTypes, dtype, &ElementType::dtype)->number);
}

DType DTypeOf(PyArray_Descr* descriptor) {
  for (const ElementType& type : kElementTypes) {
    if (type.kind == descriptor->kind &&
        std::cmp_equal(SizeOf(type.dtype), PyDataType_ELSIZE(descriptor)))
      return type.dtype;
  }
  if (std::string_view("OSTU").find(descriptor->kind) != std::string_view::npos)
    return DType::kString;
  const nb::str name(nb::handle(reinterpret_cast<PyObject*>(descriptor)));
  if (std::string_view(name.c_str()) == "bfloat16") return DType::kBFloat16;
  ThrowTypeError(Cat("no tensor has elements of type ", name.c_str()));
}

// `value` itself, if it is an array that meets the requirements. A null `descriptor` allows any.
nb::object Convert(nb::handle value, PyArray_Descr* descriptor, int requirements) {
  return Owned(OrSleep(
      [&] { return PyArray_FromAny(value.ptr(), descriptor, 0, 0, requirements, nullptr); }));
}

// NumPy's cast would wrap around: it checks only Python's own integers, and only since version 2.
// `Wide` is the 64-bit type that holds any of `integers`.
template <class Wide>
void CheckRange(nb::handle integers, DType expected, bool is_signed) {
  const uint64_t max = UINT64_MAX >> (64 - 8 * SizeOf(expected) + (is_signed ? 1 : 0));
  const int64_t min = is_signed ? -static_cast<int64_t>(max) - 1 : 0;
  const DType wide_dtype = std::is_signed_v<Wide> ? DType::kInt64 : DType::kUInt64;
  const nb::object wide = Convert(integers, DescriptorOf(wide_dtype), NPY_ARRAY_CARRAY_RO);
  const auto* const elements = static_cast<const Wide*>(PyArray_DATA(AsArray(wide)));
  for (const Wide value : absl::MakeSpan(elements, PyArray_SIZE(AsArray(wide)))) {
    if (std::cmp_less(value, min) || std::cmp_greater(value, max)) {
      PyErr_SetString(PyExc_OverflowError,
                      Cat(value, " is out of range for ", ToString(expected)).c_str());
      throw nb::python_error();
    }
  }
}

// Floats are never truncated to integers, and integers never wrap around.
nb::object ArrayOfPlainValues(nb::handle value, DType expected) {
  if (expected == DType::kString) return Convert(value, DescriptorOf(expected), 0);
  const nb::object natural = Convert(value, nullptr, 0);
  if (expected == DType::kUnknown) return natural;
  const char from = PyArray_DESCR(AsArray(natural))->kind;
  const char to = std::ranges::find(kElementTypes, expected, &ElementType::dtype)->kind;
  const bool fits = from == 'b' || ((from == 'i' || from == 'u') && to != 'b') ||
                    (from == 'f' && (to == 'f' || expected == DType::kBFloat16));
  if (!fits && PyArray_SIZE(AsArray(natural)) > 0) return natural;
  if (to == 'i' || to == 'u') {
    if (from == 'i') CheckRange<int64_t>(natural, expected, to == 'i');
    if (from == 'u') CheckRange<uint64_t>(natural, expected, to == 'i');
  }
  return Convert(value, DescriptorOf(expected), NPY_ARRAY_FORCECAST);
}

nb::object AnyArrayOf(nb::handle value, DType expected) {
  PyObject* const object = value.ptr();
  if (PyArray_Check(object)) return nb::borrow(value);
  const bool is_plain = PyList_Check(object) || PyTuple_Check(object) || PyLong_Check(object) ||
                        PyFloat_CheckExact(object) || PyUnicode_Check(object);
  return is_plain ? ArrayOfPlainValues(value, expected) : Convert(value, nullptr, 0);
}

nb::object NewArray(const Tensor& tensor, const void* elements, int flags) {
  const absl::InlinedVector<npy_intp, 6> shape(tensor.shape().begin(), tensor.shape().end());
  return Owned(PyArray_NewFromDescr(&PyArray_Type, DescriptorOf(tensor.dtype()), tensor.rank(),
                                    shape.data(), nullptr, const_cast<void*>(elements), flags,
                                    nullptr));
}

nb::object CopyOf(const Tensor& tensor) {
  nb::object array = NewArray(tensor, nullptr, 0);
  void* const elements = PyArray_DATA(AsArray(array));
  if (tensor.dtype() == DType::kString) {
    auto* next = static_cast<PyObject**>(elements);
    for (const std::string& text : tensor.values<std::string>())
      Py_XDECREF(std::exchange(*next++, TextOf(text).release().ptr()));
  } else {
    std::copy_n(tensor.data<char>(), tensor.size_bytes(), static_cast<char*>(elements));
  }
  return array;
}

bool CanBeViewed(const Tensor& tensor) {
  return tensor.is_owned() && tensor.size() > 0 && tensor.dtype() != DType::kString;
}

nb::object ViewOf(const Tensor& tensor, int flags) {
  using Owner = std::shared_ptr<const void>;
  nb::object array = NewArray(tensor, tensor.data(), flags);
  nb::capsule base(new Owner(TensorAccess::Owner(tensor)),
                   [](void* owner) noexcept { delete static_cast<Owner*>(owner); });
  if (PyArray_SetBaseObject(AsArray(array), base.release().ptr()) < 0) throw nb::python_error();
  return array;
}

}  // namespace

DType DTypeOf(nb::handle dtype) {
  if (std::string_view name; nb::try_cast(dtype, name)) {
    for (const ElementType& type : kElementTypes) {
      if (ToString(type.dtype) == name) return type.dtype;
    }
  }
  ImportNumPy();
  PyArray_Descr* const descriptor = DescriptorOf(dtype);
  const nb::object kept = nb::steal(reinterpret_cast<PyObject*>(descriptor));
  return DTypeOf(descriptor);
}

Tensor TensorOf(nb::handle value, DType expected) {
  ImportNumPy();
  nb::object array = AnyArrayOf(value, expected);
  const DType dtype = DTypeOf(PyArray_DESCR(AsArray(array)));
  if (PyArray_ISOBJECT(AsArray(array)) && expected != dtype && expected != DType::kUnknown)
    ThrowTypeError(Cat("expected ", ToString(expected), " but got an array of objects"));
  if (dtype == DType::kString || !PyArray_ISCARRAY_RO(AsArray(array)))
    array = Convert(array, DescriptorOf(dtype), NPY_ARRAY_CARRAY_RO);

  PyArrayObject* const dense = AsArray(array);
  Shape shape(PyArray_DIMS(dense), PyArray_DIMS(dense) + PyArray_NDIM(dense));
  void* const elements = PyArray_DATA(dense);
  if (dtype != DType::kString) {
    const ArrayOwner owner = {array.release().ptr(), PyArray_ISWRITEABLE(dense) != 0};
    return Tensor::Wrap(dtype, std::move(shape), elements, {elements, owner});
  }
  std::vector<std::string> texts;
  texts.reserve(PyArray_SIZE(dense));
  for (PyObject* text : absl::MakeSpan(static_cast<PyObject**>(elements), PyArray_SIZE(dense)))
    texts.push_back(BytesOfText(text != nullptr ? text : Py_None));
  return Checked(Tensor::FromVector(std::move(shape), std::move(texts)));
}

nb::object ReadOnlyArrayOf(const Tensor& tensor) {
  ImportNumPy();
  return CanBeViewed(tensor) ? ViewOf(tensor, NPY_ARRAY_CARRAY_RO) : CopyOf(tensor);
}

nb::object ArrayOf(Tensor tensor) {
  ImportNumPy();
  const Tensor own = std::move(tensor);
  const std::shared_ptr<const void>& owner = TensorAccess::Owner(own);
  const ArrayOwner* const source = std::get_deleter<ArrayOwner>(owner);
  const bool is_ours = owner.use_count() == 1 && (source == nullptr || source->is_writable);
  return is_ours && CanBeViewed(own) ? ViewOf(own, NPY_ARRAY_CARRAY) : CopyOf(own);
}

}  // namespace troupe::python
