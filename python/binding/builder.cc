// GraphBuilder. It keeps its first error, which the package asks for after each call.
#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "graph/builder/builder_access.h"
#include "python/binding/arrays.h"
#include "python/binding/module.h"
#include "python/binding/options.h"
#include "python/binding/stages.h"

namespace troupe::python {
namespace {

using ValueList = std::vector<Value>;

bool IsObject(const GraphBuilder& builder, Value value) {
  return *BuilderAccess::CppTypeOf(builder, value).info == typeid(Object);
}

// The graph must not change with the caller's array.
Tensor CloneOf(nb::handle array, DType dtype = DType::kUnknown) {
  return Checked(TensorOf(array, dtype).Clone());
}

// The package has made a TensorType of each dtype, and a list of each sequence.
Attribute::Value AttributeOf(nb::handle value) {
  if (nb::isinstance<nb::str>(value)) return As<std::string>(value);
  if (nb::isinstance<nb::int_>(value)) return As<int64_t>(nb::int_(value));
  if (nb::isinstance<nb::float_>(value)) return As<float>(value);
  if (nb::isinstance(value, RecordClass("TensorType"))) return As<TensorType>(value).dtype;
  if (!nb::isinstance<nb::list>(value)) return CloneOf(value);
  const auto has = [&](auto is_of_type) {
    for (const nb::handle item : value) {
      if (is_of_type(item)) return true;
    }
    return false;
  };
  if (has(nb::isinstance<nb::str>)) return As<Attribute::Strings>(value);
  if (has(nb::isinstance<nb::float_>)) return As<Attribute::Floats>(value);
  return As<Attribute::Ints>(value);
}

nb::list AddOp(GraphBuilder& builder, const std::string& op, const nb::list& inputs,
               const nb::dict& keywords) {
  Attributes attributes;
  for (const auto [name, value] : keywords) attributes.Set({BytesOfText(name), AttributeOf(value)});
  return ListOf(builder.Op(op, As<ValueList>(inputs), std::move(attributes)));
}

Value AddInput(GraphBuilder& builder, const std::string& name, nb::handle given) {
  const auto kind = As<Kind>(given);
  return *kind.type.info == typeid(Tensor) ? builder.Input(name, kind.tensor)
                                           : BuilderAccess::Input(builder, name, kind.type);
}

nb::list AddStage(GraphBuilder& builder, const nb::weakref& function, const nb::list& inputs,
                  const nb::list& results, const nb::dict& keywords) {
  StageOptions options;
  Keywords(keywords)
      .Read("name", options.name)
      .Read("max_concurrency", options.max_concurrency)
      .Read("after", options.after)
      .Finish();
  const auto values = As<ValueList>(inputs);
  const auto kinds = As<std::vector<Kind>>(results);
  std::vector<internal::CppType> parameters;
  parameters.reserve(values.size());
  for (const Value value : values) parameters.push_back(BuilderAccess::CppTypeOf(builder, value));
  for (const Kind& kind : kinds) options.output_types.push_back(kind.tensor);
  return ListOf(BuilderAccess::Stage(builder, std::move(options),
                                     MakeStage(function, parameters, kinds), values));
}

Batching BatchingOf(nb::handle value) {
  const nb::dict given = AsDict(value);
  Batching batching;
  Keywords(given)
      .Read("max_rows", batching.max_rows)
      .Read("max_delay", batching.max_delay)
      .Read("pad_axis", batching.pad_axis)
      .Read("buckets", batching.buckets)
      .Read("pad_values", batching.pad_values)
      .Finish();
  return batching;
}

nb::list AddCall(GraphBuilder& builder, const Graph& graph, const nb::list& inputs,
                 const nb::dict& keywords) {
  CallOptions options;
  Keywords(keywords)
      .Read("name", options.name)
      .With("batching", [&](nb::handle value) { options.batching = BatchingOf(value); })
      .Finish();
  return ListOf(builder.Call(graph, As<ValueList>(inputs), options));
}

Value AddEmit(GraphBuilder& builder, const std::string& name, Value value, const nb::list& after) {
  return IsObject(builder, value) ? builder.Emit<Object>(name, value, As<ValueList>(after))
                                  : builder.Emit(name, value, As<ValueList>(after));
}

// A function of the package's that adds a subgraph's nodes. It takes and returns a list of values,
// and keeps its exceptions to itself.
ValueList Subgraph(nb::handle body, absl::Span<const Value> parameters = {}) {
  return As<ValueList>(Call(body, nb::make_tuple(ListOf(parameters))));
}

nb::list AddIf(GraphBuilder& builder, Value condition, nb::handle then, nb::handle otherwise) {
  return ListOf(builder.If(
      condition, [&] { return Subgraph(then); }, [&] { return Subgraph(otherwise); }));
}

nb::list AddWhile(GraphBuilder& builder, const nb::list& initial, nb::handle condition,
                  nb::handle body) {
  return ListOf(builder.While(
      As<ValueList>(initial),
      [&](const Values& state) -> Value { return Values(Subgraph(condition, state)); },
      [&](const Values& state) { return Subgraph(body, state); }));
}

nb::list AddTry(GraphBuilder& builder, const nb::list& bodies, const nb::dict& keywords) {
  TryOptions options;
  Keywords(keywords)
      .Read("name", options.name)
      .Read("timeout", options.timeout)
      .Read("attempts", options.attempts)
      .Read("backoff", options.backoff)
      .Finish();
  const auto attempt = [&] { return Subgraph(bodies[0]); };
  const auto fallback = [&](Value error) { return Subgraph(bodies[1], {error}); };
  return ListOf(bodies.size() == 1 ? builder.Try(options, attempt)
                                   : builder.Try(options, attempt, fallback));
}

nb::list AddMap(GraphBuilder& builder, Value items, nb::handle body, const nb::list& results,
                const nb::dict& keywords) {
  MapOptions options;
  Keywords(keywords)
      .Read("name", options.name)
      .Read("max_concurrency", options.max_concurrency)
      .Finish();
  std::vector<internal::Listing> listings;
  for (const Kind& kind : As<std::vector<Kind>>(results))
    listings.push_back(*kind.type.info == typeid(Tensor) ? internal::Listing()
                                                         : ListingOfResults());
  return ListOf(BuilderAccess::Map(
      builder, items, [&](Value item) { return Subgraph(body, {item}); }, options,
      IsObject(builder, items) ? ListingOfItems() : internal::Listing(), std::move(listings)));
}

}  // namespace

void BindBuilder(nb::module_& module) {
  nb::class_<Value>(module, "Value").def(nb::init<>());
  nb::class_<GraphBuilder>(module, "Builder")
      .def("__init__",
           [](GraphBuilder* builder, const nb::dict& limits) {
             new (builder) GraphBuilder({.limits = As<Limits>(limits)});
           })
      .def("input", AddInput)
      .def("output", &GraphBuilder::Output)
      .def(
          "make_optional",
          [](GraphBuilder& builder, Value input, nb::handle fallback) {
            const DType dtype = builder.TypeOf(input).dtype;
            builder.MakeOptional(input, fallback.is_none() ? Tensor() : CloneOf(fallback, dtype));
          },
          nb::arg(), nb::arg().none())
      .def("constant",
           [](GraphBuilder& builder, nb::handle value, nb::handle type) {
             return builder.Constant(CloneOf(value, As<TensorType>(type).dtype));
           })
      .def("op", AddOp)
      .def("stage", AddStage)
      .def("call", AddCall)
      .def("emit", AddEmit)
      .def("tensor_state",
           [](GraphBuilder& builder, const std::string& name, nb::handle initial, nb::handle type) {
             const auto stated = As<TensorType>(type);
             return builder.State(name, TensorOf(initial, stated.dtype), stated);
           })
      .def("object_state",
           [](GraphBuilder& builder, const std::string& name, const nb::weakref& make) {
             return builder.State(name, MakeStateFactory(make));
           })
      .def("update", &GraphBuilder::Update)
      .def("if_", AddIf)
      .def("while_", AddWhile)
      .def("try_", AddTry)
      .def("map", AddMap)
      .def("type_of",
           [](const GraphBuilder& builder, Value value) { return RecordOf(builder.TypeOf(value)); })
      .def("check", [](const GraphBuilder& builder) { Check(builder.status()); })
      .def("finish", [](GraphBuilder& builder) { return Checked(builder.Finish()); });
}

}  // namespace troupe::python
