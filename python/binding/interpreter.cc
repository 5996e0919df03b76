#include "python/binding/interpreter.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <new>

#include "absl/cleanup/cleanup.h"
#include "actor/base/clock.h"

namespace troupe::python {
namespace {

unsigned long main_thread = 0;
constinit thread_local int calls_by_engine = 0;

// The objects that threads without the GIL have dropped. It takes no lock, since a child of fork
// could find that held.
struct Dropped {
  PyObject* object;
  Dropped* earlier;
};
constinit std::atomic<Dropped*> dropped = nullptr;

void ReleaseDropped() {
  if (dropped.load(std::memory_order_relaxed) == nullptr) return;
  for (Dropped* next = dropped.exchange(nullptr); next != nullptr;) {
    const std::unique_ptr<Dropped> entry(next);
    next = entry->earlier;
    Release(entry->object);
  }
}

PyGILState_STATE TakeGil() { return OrSleep(PyGILState_Ensure); }

// Python's state for one of the engine's threads. Without this, each stage or callback would make
// and destroy one, which takes microseconds and forgets every threading.local.
class ThreadState {
 public:
  ThreadState() {
    TakeGil();
    PyEval_SaveThread();
  }
  ThreadState(const ThreadState&) = delete;
  ~ThreadState() {
    if (!Py_IsInitialized()) return;
    TakeGil();
    PyGILState_Release(PyGILState_LOCKED);
    OrSleep([] { PyGILState_Release(PyGILState_UNLOCKED); });
  }
};

}  // namespace

void AttachToInterpreter() {
  const nb::object thread = nb::module_::import_("threading").attr("main_thread")();
  main_thread = nb::cast<unsigned long>(thread.attr("ident"));
  pthread_atfork(nullptr, nullptr, [] { main_thread = PyThread_get_thread_ident(); });
}

bool IsMainThread() { return PyThread_get_thread_ident() == main_thread; }

bool IsCalledByEngine() { return calls_by_engine > 0; }

void SleepForEver() {
  while (true) pause();
}

nb::object Owned(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

nb::object Call(nb::handle function, const nb::tuple& arguments) {
  return Owned(OrSleep([&] { return PyObject_Call(function.ptr(), arguments.ptr(), nullptr); }));
}

Reference Keep(nb::handle object) { return {object.inc_ref().ptr(), Release}; }

void Release(PyObject* object) {
  if (!Py_IsInitialized()) return;
  if (PyGILState_Check() != 0) return OrSleep([&] { Py_DECREF(object); });
  auto* const entry = new (std::nothrow) Dropped{object, nullptr};
  if (entry == nullptr) return;
  Dropped* earlier = dropped.load();
  do {
    entry->earlier = earlier;
  } while (!dropped.compare_exchange_weak(earlier, entry));
  // Whoever next returns from the engine releases them. This is for when nobody does.
  const auto release = [](void*) {
    ReleaseDropped();
    return 0;
  };
  if (earlier == nullptr) Py_AddPendingCall(release, nullptr);
}

GilRelease::~GilRelease() {
  OrSleep([&] { PyEval_RestoreThread(state_); });
  ReleaseDropped();
}

bool InPython(absl::FunctionRef<void()> work) {
  if (!Py_IsInitialized()) return false;
  if (PyGILState_GetThisThreadState() == nullptr) {
    static thread_local const ThreadState kState;
  }
  const PyGILState_STATE before = TakeGil();
  ++calls_by_engine;
  const absl::Cleanup leave = [&] {
    --calls_by_engine;
    PyGILState_Release(before);
  };
  ReleaseDropped();
  work();
  return true;
}

bool Interruption::Check() {
  bool stops = false;
  InPython([&] {
    try {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      stops = should_stop_.is_valid() && Call(should_stop_, nb::tuple()).is(nb::bool_(true));
    } catch (nb::python_error& exception) {
      exception_.emplace(std::move(exception));
      stops = true;
    }
  });
  return stops;
}

void Interruption::RethrowAny() {
  if (exception_) throw nb::python_error(*std::move(exception_));
}

// A wait must last for over 50 ms before the engine looks for a deadlock.
bool WaitInterruptibly(absl::FunctionRef<bool(double seconds)> wait_for,
                       std::optional<double> timeout) {
  constexpr double kSlice = 0.06;
  const auto now = [] { return 1e-9 * static_cast<double>(actor::NowNs()); };
  const double end = now() + timeout.value_or(INFINITY);
  while (!WithoutGil([&] { return wait_for(std::clamp(end - now(), 0.0, kSlice)); })) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (now() >= end) return false;
  }
  return true;
}

}  // namespace troupe::python
