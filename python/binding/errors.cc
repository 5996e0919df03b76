#include "python/binding/errors.h"

#include <cstring>
#include <exception>
#include <new>
#include <string>

#include "absl/strings/cord.h"
#include "executor/scope/user_code_frame.h"
#include "python/binding/records.h"

namespace troupe::python {
namespace {

// The payload's bytes are the exception's address, and its buffer keeps the exception alive.
constexpr char kExceptionUrl[] = "troupe.python/exception";

bool is_exiting = false;

nb::module_ Errors() { return nb::module_::import_("troupe.errors"); }

absl::Status StatusOf(const nb::python_error& error) {
  absl::Status status = absl::UnknownError(
      BytesOfText(Call(Errors().attr("_describe"), nb::make_tuple(error.value()))));
  const auto kept =
      std::make_shared<std::pair<PyObject*, Reference>>(error.value().ptr(), Keep(error.value()));
  const absl::string_view address(reinterpret_cast<const char*>(&kept->first), sizeof(PyObject*));
  status.SetPayload(kExceptionUrl, absl::MakeCordFromExternal(address, [kept] {}));
  return status;
}

nb::object CauseOf(const absl::Status& status) {
  const auto payload = status.GetPayload(kExceptionUrl);
  if (!payload) return nb::none();
  PyObject* exception = nullptr;
  std::memcpy(&exception, std::string(*payload).data(), sizeof(PyObject*));
  return nb::borrow(exception);
}

}  // namespace

nb::object ExceptionOf(const absl::Status& status) {
  const absl::string_view message = status.message();
  return Call(Errors().attr("_from_status"),
              nb::make_tuple(TextOf(absl::StatusCodeToString(status.code())),
                             TextOf({message.data(), message.size()}, "replace"), CauseOf(status)));
}

void Check(const absl::Status& status) {
  if (status.ok()) return;
  if (is_exiting && !IsMainThread() && (absl::IsCancelled(status) || absl::IsUnavailable(status))) {
    PyErr_SetNone(PyExc_SystemExit);
  } else {
    const nb::object exception = ExceptionOf(status);
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
  }
  throw nb::python_error();
}

void ThrowTypeError(std::string_view message) {
  throw nb::type_error(std::string(message).c_str());
}

std::optional<nb::python_error> ErrorFrom(absl::FunctionRef<void()> work) {
  try {
    work();
    return std::nullopt;
  } catch (nb::python_error& error) {
    return std::move(error);
  } catch (const nb::builtin_exception& mistake) {  // From ThrowTypeError.
    PyErr_SetString(PyExc_TypeError, mistake.what());
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nb::python_error();
}

absl::Status CallUsersCode(absl::FunctionRef<void()> work) {
  absl::Status status;
  bool ends_request = false;
  const bool was_called = InPython([&] {
    if (const std::optional<nb::python_error> error = ErrorFrom(work)) {
      status = StatusOf(*error);
      ends_request = !error->matches(PyExc_Exception);
    }
  });
  if (!was_called) return absl::CancelledError("the interpreter is exiting");
  // No Try may catch a KeyboardInterrupt or a SystemExit.
  if (RequestScope* const request = UserCodeFrame::StageRequest(); request && ends_request)
    request->whole().Stop(status);
  return status;
}

void NoteExit() { is_exiting = true; }

}  // namespace troupe::python
