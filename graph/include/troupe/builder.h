#ifndef TROUPE_BUILDER_H_
#define TROUPE_BUILDER_H_

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "troupe/attributes.h"
#include "troupe/custom_op.h"
#include "troupe/graph.h"
#include "troupe/internal/listing.h"
#include "troupe/limits.h"
#include "troupe/node_options.h"
#include "troupe/stage.h"
#include "troupe/tensor.h"
#include "troupe/value.h"

namespace troupe {

// A plain value.
struct BuilderOptions {
  OpRegistry custom_ops = {};
  Limits limits = {};
};

// Makes a Graph, and validates it. The builder keeps its first error and returns it from Finish, so
// no other call needs a check. Use it from one thread at a time. docs/operators.md lists the
// operators.
class GraphBuilder {
 public:
  explicit GraphBuilder(BuilderOptions options = {});
  // A builder that was moved from may only be assigned to or destroyed.
  GraphBuilder(GraphBuilder&&) noexcept;
  GraphBuilder& operator=(GraphBuilder&&) noexcept;
  ~GraphBuilder();

  // Inputs and outputs take their positions in the order of these calls. Any value may be an
  // output, once; an input or a constant too.
  Value Input(std::string name, TensorType type);
  Value Input(std::string name, DType dtype, Dims dims);
  template <class T>
  Value Input(std::string name) {
    return AddInput(std::move(name), typeid(T));
  }
  void Output(std::string name, Value value);

  // Lets a run leave `input` out. It then has the value `fallback`. Without one it is missing, so
  // only optional operands and a stage's pointer parameters may read it.
  void MakeOptional(Value input, Tensor fallback = {});

  // Adds a constant without copying its elements. The graph keeps an owned tensor alive. A borrowed
  // tensor's memory must stay alive and unchanged while the graph is in use; an executor prepared
  // from the graph no longer needs it. Pass a Clone() to avoid that duty.
  Value Constant(Tensor tensor);
  Value Constant(float scalar) { return Constant(Tensor::Scalar(scalar)); }
  // An int64 vector, as operators take for shapes and axes.
  Value Ints(std::vector<int64_t> values) {
    return Constant(Tensor::FromVector(std::move(values)));
  }

  // Any built-in or registered operator.
  Values Op(std::string_view op, absl::Span<const Value> inputs, Attributes attributes = {});

  Value Add(Value a, Value b) { return Op("Add", {a, b}); }
  Value Sub(Value a, Value b) { return Op("Sub", {a, b}); }
  Value Mul(Value a, Value b) { return Op("Mul", {a, b}); }
  Value Div(Value a, Value b) { return Op("Div", {a, b}); }
  Value MatMul(Value a, Value b) { return Op("MatMul", {a, b}); }
  Value Relu(Value x) { return Op("Relu", {x}); }
  Value Softmax(Value x, int axis = -1) { return Op("Softmax", {x}, {{"axis", axis}}); }
  Value Mean(Value x, int axis) { return Op("ReduceMean", {x, Ints({axis})}); }
  Value Cast(Value x, DType to) { return Op("Cast", {x}, {{"to", to}}); }
  Value Reshape(Value x, std::vector<int64_t> shape) {
    return Op("Reshape", {x, Ints(std::move(shape))});
  }
  Value Transpose(Value x, std::vector<int64_t> perm) {
    return Op("Transpose", {x}, {{"perm", std::move(perm)}});
  }
  Value Concat(absl::Span<const Value> parts, int axis) {
    return Op("Concat", parts, {{"axis", axis}});
  }

  // Your own function as an actor; troupe/stage.h has the rules. `inputs` are Values.
  template <class Function, class... Inputs>
  Values Stage(const StageOptions& options, Function function, const Inputs&... inputs) {
    return AddStage(options, std::make_unique<internal::Typed<Function>>(std::move(function)),
                    std::vector<Value>{Value(inputs)...});
  }
  template <std::convertible_to<std::string_view> Name, class Function, class... Inputs>
  Values Stage(const Name& name, Function function, const Inputs&... inputs) {
    return Stage(StageOptions{.name = std::string(name)}, std::move(function), inputs...);
  }

  // Copies `graph` into this one, with its inputs given by position, and returns its outputs. Its
  // nodes are named "name/node" in errors and traces. An argument that is floating-point or
  // quantised is converted to the input's type.
  Values Call(const Graph& graph, absl::Span<const Value> inputs, const CallOptions& options = {});
  Values Call(const Graph& graph, absl::Span<const Value> inputs, std::string_view name) {
    return Call(graph, inputs, CallOptions{.name = std::string(name)});
  }

  // A value that a Stream carries from each request to the next: a recurrent layer's memory, or a
  // stage's own. The first request of a stream, and every plain run, gets `initial` or the result
  // of `make()`. A tensor's `type` is by default that of `initial`; give it for free sizes or
  // quantisation.
  Value State(std::string name, const Tensor& initial, TensorType type = {});
  template <class Make, class T = std::invoke_result_t<Make>>
  Value State(const std::string& name, Make make) {
    const auto keep = [](T next) { return next; };
    return AddState(name, {}, std::make_unique<internal::Typed<Make>>(std::move(make)),
                    std::make_unique<internal::Typed<decltype(keep)>>(keep));
  }
  // Gives the state's value for the next request. Each state needs exactly one.
  void Update(Value state, Value next);

  // Runs one of two branches, and returns its results. Each function is called once, during this
  // call, to add its branch's nodes. A branch may read any outer value except an input that a run
  // may leave out. The values that it makes can be used outside only through its results.
  using Branch = absl::FunctionRef<std::vector<Value>()>;
  Values If(Value condition, Branch then_branch, Branch else_branch);

  // Applies `body` to a state, starting from `initial`, for as long as `condition` holds, and
  // returns the final state. The state must keep its dtypes and ranks, but its sizes may change.
  // `condition` is called twice during this call: to add its nodes before the loop, and again at
  // the end of the body.
  Values While(absl::Span<const Value> initial,
               absl::FunctionRef<Value(const Values& state)> condition,
               absl::FunctionRef<std::vector<Value>(const Values& state)> body);

  // Runs a subgraph for each of any number of items, in parallel. `body` is called once, now, with
  // one item, and returns a Value or a std::vector of them; it may read outer values as a branch
  // does. Each of its results becomes one of the Map's, with an entry for each item, in their
  // order.
  //
  // `Items` and `Results` are the containers: a Tensor, whose rows are the entries and so have one
  // shape, or a std::vector. Results that are not listed are tensors. The elements of `items` are
  // copied, or taken if they cannot be.
  template <class Items = Tensor, class... Results, class Body>
  Values Map(Value items, Body body, const MapOptions& options = {}) {
    const auto results = [&](Value item) {
      const auto given = body(item);
      if constexpr (std::is_same_v<decltype(given), const Value>) {
        return std::vector<Value>{given};
      } else {
        return std::vector<Value>(given.begin(), given.end());
      }
    };
    return AddMap(items, results, options, internal::ListingOf<Items, false>(),
                  {internal::ListingOf<Results, true>()...});
  }

  // The name that errors and traces give to the nodes added from now on. If it is empty, as at
  // first, they are numbered.
  void NameNodes(std::string name);

  // Building piece by piece: declare tensors, then give each exactly one source, in any order. The
  // declared type may be vaguer than the inferred one, but must not contradict it.
  Value Declare(std::string name, TensorType type);
  void MarkInput(Value declared);
  void SetConstant(Value declared, Tensor tensor);
  void AddOp(std::string_view op, absl::Span<const Value> inputs, absl::Span<const Value> declared,
             Attributes attributes = {});

  // TypeOf gives what is known so far of a tensor. ConstantOf is null unless the value is a
  // constant, and its pointer is valid until Finish.
  TensorType TypeOf(Value value) const;
  const Tensor* ConstantOf(Value value) const;

  // The first error so far.
  const absl::Status& status() const;

  // Any change after this is an error, which status() reports; the graph is not affected.
  absl::StatusOr<Graph> Finish();

 private:
  class Impl;

  Value AddInput(std::string name, const std::type_info& type);
  Value AddState(std::string name, TensorType type, std::unique_ptr<internal::Function> read,
                 std::unique_ptr<internal::Function> update);
  Values AddStage(StageOptions options, std::unique_ptr<internal::Function> function,
                  const std::vector<Value>& inputs);
  Values AddMap(Value items, absl::FunctionRef<std::vector<Value>(Value)> body,
                const MapOptions& options, internal::Listing item_listing,
                std::vector<internal::Listing> result_listings);

  std::unique_ptr<Impl> impl_;
};

}  // namespace troupe

#endif  // TROUPE_BUILDER_H_
