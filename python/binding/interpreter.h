// How the engine's threads and Python's interpreter keep out of each other's way.
//
// A thread that holds the GIL never waits in the engine, so every call that may wait goes through
// WithoutGil or Interruptibly. The engine's threads reach Python only through InPython.
#ifndef TROUPE_PYTHON_BINDING_INTERPRETER_H_
#define TROUPE_PYTHON_BINDING_INTERPRETER_H_

#include <nanobind/nanobind.h>

#include <memory>
#include <optional>
#include <utility>

#include "absl/functional/function_ref.h"
#include "actor/base/interrupt_check.h"

namespace troupe::python {

namespace nb = nanobind;

// Call it once, when the module is imported.
void AttachToInterpreter();

bool IsMainThread();
// Whether this thread is within InPython, and so perhaps in a stage or a callback.
bool IsCalledByEngine();

[[noreturn]] void SleepForEver();

// For a call of Python's C API that may take the GIL. Before 3.14, an interpreter that is exiting
// ends any other thread that asks for it, by unwinding that thread's stack, and C++ frames turn
// that into an abort. So the thread sleeps here instead, until the process ends.
template <class Function>
auto OrSleep(Function function) noexcept {
  try {
    return function();
  } catch (...) {
    SleepForEver();
  }
}

// Takes over the result of a call of the C API, or throws that call's exception.
nb::object Owned(PyObject* result);

// `function(*arguments)`, under OrSleep.
nb::object Call(nb::handle function, const nb::tuple& arguments);

// Keeps a Python object alive. Any thread may copy or drop it, with or without the GIL and under
// any lock: without the GIL, the object is released a little later.
using Reference = std::shared_ptr<PyObject>;
Reference Keep(nb::handle object);
// What the last copy of a Reference does.
void Release(PyObject* object);

class GilRelease {
 public:
  GilRelease() : state_(PyEval_SaveThread()) {}
  GilRelease(const GilRelease&) = delete;
  ~GilRelease();

 private:
  PyThreadState* const state_;
};

template <class Work>
auto WithoutGil(Work work) {
  const GilRelease release;
  return work();
}

// Calls `work` with the GIL, from any thread. False if the interpreter is gone.
bool InPython(absl::FunctionRef<void()> work);

// Looks for reasons to break off a call: an exception from a signal's handler, as on Ctrl-C, or a
// true result of `should_stop`, unless that is null.
class Interruption {
 public:
  explicit Interruption(nb::handle should_stop) : should_stop_(should_stop) {}

  bool is_possible() const { return should_stop_.is_valid() || IsMainThread(); }
  // Without the GIL.
  bool Check();
  // With the GIL.
  void RethrowAny();

 private:
  const nb::handle should_stop_;
  std::optional<nb::python_error> exception_;
};

// WithoutGil, for work that an actor::InterruptCheck can break off.
template <class Work>
auto Interruptibly(Work work, nb::handle should_stop = {}) {
  Interruption interruption(should_stop);
  if (!interruption.is_possible()) return WithoutGil(work);
  const auto is_interrupted = [&] { return interruption.Check(); };
  auto result = WithoutGil([&] {
    const actor::InterruptCheck check(is_interrupted);
    return work();
  });
  interruption.RethrowAny();
  return result;
}

// Calls `wait_for` with short times until it returns true, `timeout` seconds have passed, or a
// signal's handler throws. The result is its last.
bool WaitInterruptibly(absl::FunctionRef<bool(double seconds)> wait_for,
                       std::optional<double> timeout = std::nullopt);

}  // namespace troupe::python

#endif  // TROUPE_PYTHON_BINDING_INTERPRETER_H_
