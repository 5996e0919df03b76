// Statuses as exceptions, and exceptions as statuses.
#ifndef TROUPE_PYTHON_BINDING_ERRORS_H_
#define TROUPE_PYTHON_BINDING_ERRORS_H_

#include <optional>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "python/binding/interpreter.h"

namespace troupe::python {

// One of troupe.errors. If the status came from CallUsersCode, that exception is its cause.
nb::object ExceptionOf(const absl::Status& status);

// Throws unless the status is OK.
void Check(const absl::Status& status);

template <class T>
T Checked(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

[[noreturn]] void ThrowTypeError(std::string_view message);

// Calls `work`, and gives whatever it throws as a Python exception. It is for where nanobind does
// not translate them: in code that the engine calls.
std::optional<nb::python_error> ErrorFrom(absl::FunctionRef<void()> work);

// InPython, for `work` that may throw a Python exception. The status then carries that.
absl::Status CallUsersCode(absl::FunctionRef<void()> work);

// From now on, a daemon thread whose request is cancelled ends without a traceback.
void NoteExit();

}  // namespace troupe::python

#endif  // TROUPE_PYTHON_BINDING_ERRORS_H_
