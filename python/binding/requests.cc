// The three ways to make a request: to run it, to submit it with a callback, and to start it and
// read its partial results.
#include <nanobind/stl/optional.h>

#include <optional>
#include <utility>

#include "python/binding/metrics.h"
#include "python/binding/module.h"
#include "python/binding/options.h"
#include "python/binding/target.h"
#include "python/binding/values.h"

namespace troupe::python {
namespace {

// For a callback of the package's, whose exception nobody can catch.
void CallBack(const Reference& callback, absl::FunctionRef<nb::tuple()> arguments) {
  InPython([&] {
    if (auto error = ErrorFrom([&] { Call(callback.get(), arguments()); }))
      error->discard_as_unraisable(callback.get());
  });
}

nb::list Run(const Target& target, nb::handle inputs, nb::handle names, const nb::dict& keywords) {
  Target::Arguments given;
  const Target::Reader reader = target.Convert(inputs, names, keywords, given);
  const auto run = [&](const auto& on) { return on.Run(std::move(given.inputs), given.options); };
  return reader.Read(Checked(Interruptibly([&] { return target.Visit(run); }, given.should_stop)));
}

// The outputs and None, or None and an exception.
nb::tuple OutcomeOf(const Target::Reader& reader, absl::StatusOr<Outputs> result) {
  nb::tuple outcome;
  const auto error = ErrorFrom([&] {
    outcome = result.ok() ? nb::make_tuple(reader.Read(*std::move(result)), nb::none())
                          : nb::make_tuple(nb::none(), ExceptionOf(result.status()));
  });
  return error ? nb::make_tuple(nb::none(), error->value()) : outcome;
}

Request Submit(const Target& target, nb::handle inputs, nb::handle names, const nb::dict& keywords,
               nb::handle callback) {
  Target::Arguments given;
  auto done = [reader = target.Convert(inputs, names, keywords, given),
               callback = Keep(callback)](absl::StatusOr<Outputs> result) mutable {
    CallBack(callback, [&] {
      const Target::Reader last = std::move(reader);  // The inputs go before the caller hears.
      return OutcomeOf(last, std::move(result));
    });
  };
  const auto submit = [&](const auto& on) {
    return on.Submit(std::move(given.inputs), std::move(given.options), std::move(done));
  };
  return Interruptibly([&] { return target.Visit(submit); }, given.should_stop);
}

// A request whose partial results are read one by one. Dropping it cancels the request.
class Reading {
 public:
  Reading(const Target& target, nb::handle inputs, nb::handle names, const nb::dict& keywords) {
    Target::Arguments given;
    reader_ = target.Convert(inputs, names, keywords, given);
    const auto start = [&](const auto& on) {
      return on.RunAsync(std::move(given.inputs), std::move(given.options));
    };
    future_ = Interruptibly([&] { return target.Visit(start); });
  }
  Reading(const Reading&) = delete;
  ~Reading() {
    WithoutGil([&] { future_ = {}; });
  }

  // The next partial result's name and value, or None after the last.
  nb::object Next() {
    const Use use(is_in_use_);
    WaitInterruptibly([&](double seconds) { return future_.WaitForNext(absl::Seconds(seconds)); });
    const std::optional<Partial> partial = WithoutGil([&] { return future_.Next(); });
    if (!partial) return nb::none();
    return Record("Partial", TextOf(partial->name), ReadOnlyValueOf(partial->value));
  }

  // False if Next would not wait. Otherwise `ready` is called when that is so.
  bool NotifyOnNext(nb::handle callback) {
    const Use use(is_in_use_);
    auto ready = [ready = Keep(callback)] { CallBack(ready, [] { return nb::tuple(); }); };
    return WithoutGil([&] { return future_.NotifyOnNext(std::move(ready)); });
  }

  // Call it once, after Next has given None.
  nb::tuple Outcome() {
    const Use use(is_in_use_);
    return OutcomeOf(reader_, WithoutGil([&] { return future_.Get(); }));
  }

  void Cancel() const {
    WithoutGil([&] { future_.Cancel(); });
  }

 private:
  // A Future is for one thread at a time. The GIL guards the flag.
  class Use {
   public:
    explicit Use(bool& is_in_use) : is_in_use_(is_in_use) {
      if (std::exchange(is_in_use_, true))
        Check(absl::FailedPreconditionError("another thread is reading these partial results"));
    }
    Use(const Use&) = delete;
    ~Use() { is_in_use_ = false; }

   private:
    bool& is_in_use_;
  };

  Target::Reader reader_;
  Future future_;
  bool is_in_use_ = false;
};

Target OpenStream(const Target& target, const nb::dict& keywords) {
  StreamOptions options;
  Keywords(keywords)
      .Read("max_requests", options.max_requests)
      .Read("max_running", options.max_running)
      .Read("drop_oldest", options.drop_oldest)
      .Finish();
  return target.OpenStream(options);
}

}  // namespace

void BindRequests(nb::module_& module) {
  module.def("is_called_by_engine", IsCalledByEngine);
  nb::class_<Request>(module, "Request")
      .def("cancel", [](const Request& request) { WithoutGil([&] { request.Cancel(); }); })
      .def(
          "wait",
          [](const Request& request, std::optional<double> timeout) {
            return WaitInterruptibly(
                [&](double seconds) { return request.WaitFor(absl::Seconds(seconds)); }, timeout);
          },
          nb::arg().none());
  nb::class_<Target>(module, "Target")
      .def("inputs", [](const Target& target) { return RecordsOf(target.executor().inputs()); })
      .def("outputs", [](const Target& target) { return RecordsOf(target.executor().outputs()); })
      .def("run", Run)
      .def("submit", Submit)
      .def("replace",
           [](const Target& target, const Graph& graph) {
             Check(Interruptibly([&] { return target.executor().Replace(graph); }));
           })
      .def("metrics", [](const Target& target) { return RecordOf(target.executor().metrics()); })
      .def("trim", [](const Target& target) { WithoutGil([&] { target.executor().Trim(); }); })
      .def("open_stream", OpenStream)
      .def("reset", [](const Target& target) { WithoutGil([&] { target.stream().Reset(); }); })
      .def("close", [](const Target& target) { WithoutGil([&] { target.stream().Close(); }); });
  nb::class_<Reading>(module, "Reading")
      .def(nb::init<const Target&, nb::handle, nb::handle, const nb::dict&>())
      .def("next", &Reading::Next)
      .def("notify_on_next", &Reading::NotifyOnNext)
      .def("outcome", &Reading::Outcome)
      .def("cancel", &Reading::Cancel);
}

}  // namespace troupe::python
