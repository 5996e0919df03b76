#include "python/binding/stages.h"

#include <stdexcept>
#include <string>
#include <utility>

#include "graph/base/status.h"
#include "python/binding/options.h"
#include "troupe/generator.h"

namespace troupe::python {
namespace {

nb::object CallWeakly(const Reference& function, const nb::tuple& arguments) {
  return Call(Call(function.get(), nb::tuple()), arguments);
}

class PythonStage final : public internal::Function {
 public:
  PythonStage(const nb::weakref& function, const std::vector<internal::CppType>& parameter_types,
              const std::vector<Kind>& kinds)
      : function_(Keep(function)), kinds_(kinds) {
    for (const internal::CppType& type : parameter_types)
      parameters.push_back({.type = type.info, .takes = false, .optional = true});
    for (const Kind& kind : kinds) results.push_back(kind.type);
    if (kinds.empty()) results = internal::Result<void>::Types();
  }

  absl::Status Invoke(internal::Call& call) override {
    return CallUsersCode([&] {
      nb::list arguments;
      for (size_t i = 0; i < parameters.size(); ++i)
        arguments.append(ReadOnlyValueOf(call.argument(i)));
      const nb::object returned = CallWeakly(function_, nb::tuple(arguments));
      if (kinds_.empty()) return;
      const nb::tuple values = kinds_.size() == 1 ? nb::make_tuple(returned) : nb::tuple(returned);
      if (values.size() != kinds_.size())
        ThrowTypeError(Cat("it returned ", values.size(), " values, not ", kinds_.size()));
      for (size_t i = 0; i < kinds_.size(); ++i)
        call.results()[i] = DataOf(values[i], *kinds_[i].type.info, kinds_[i].tensor.dtype);
    });
  }

 private:
  const Reference function_;
  const std::vector<Kind> kinds_;
};

absl::StatusOr<internal::List> ScatterItems(const Object& items) {
  internal::List list;
  TROUPE_RETURN_IF_ERROR(CallUsersCode([&] {
    for (const nb::handle item : nb::handle(items.reference.get()))
      list.emplace_back(Object{Keep(item)});
  }));
  return list;
}

absl::StatusOr<Object> GatherResults(internal::List&& results) {
  Object list;
  TROUPE_RETURN_IF_ERROR(CallUsersCode([&] { list = {Keep(ListOf(results, ReadOnlyValueOf))}; }));
  return list;
}

template <auto kConvert>
internal::Listing ListingBy() {
  return {internal::CppType::Of<Object>(), []() -> std::unique_ptr<internal::Function> {
            return std::make_unique<internal::Typed<decltype(kConvert)>>(kConvert);
          }};
}

}  // namespace

void Assign(Kind& field, nb::handle value) {
  if (value.is(RecordClass("Prompt"))) {
    field.type = internal::CppType::Of<Prompt>();
  } else if (value.is_type()) {
    field.type = internal::CppType::Of<Object>();
  } else {
    field = {internal::CppType::Of<Tensor>(), As<TensorType>(value)};
  }
}

std::unique_ptr<internal::Function> MakeStage(const nb::weakref& function,
                                              const std::vector<internal::CppType>& parameters,
                                              const std::vector<Kind>& results) {
  return std::make_unique<PythonStage>(function, parameters, results);
}

// The engine makes a status of the exception.
std::function<Object()> MakeStateFactory(const nb::weakref& function) {
  return [make = Keep(function)] {
    Object state;
    const absl::Status status =
        CallUsersCode([&] { state = {Keep(CallWeakly(make, nb::tuple()))}; });
    if (!status.ok()) throw std::runtime_error(std::string(status.message()));
    return state;
  };
}

internal::Listing ListingOfItems() { return ListingBy<&ScatterItems>(); }

internal::Listing ListingOfResults() { return ListingBy<&GatherResults>(); }

}  // namespace troupe::python
