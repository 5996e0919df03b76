#ifndef TROUPE_BUILDER_H_
#define TROUPE_BUILDER_H_

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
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

// The settings of a GraphBuilder. A plain value.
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
    const internal::CppType type = internal::CppType::Of<T>();
    return AddInput(std::move(name), type);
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

  // Shorthands for Op.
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
    constexpr bool kIsTyped = internal::HasOneSignature<Function>;
    constexpr bool kGetsValues = (std::is_constructible_v<Value, const Inputs&> && ...);
    static_assert(kIsTyped, "a stage's function must name its parameters' types, and not use auto");
    static_assert(kGetsValues, "a stage's inputs must be Values; capture a literal in its lambda");
    if constexpr (kIsTyped && kGetsValues) {
      return AddStage(options, std::make_unique<internal::Typed<Function>>(std::move(function)),
                      std::vector<Value>{Value(inputs)...});
    } else {
      return {};  // So that the message above is the only one.
    }
  }
  template <std::convertible_to<std::string_view> Name, class Function, class... Inputs>
  Values Stage(const Name& name, Function function, const Inputs&... inputs) {
    return Stage(StageOptions{.name = std::string(name)}, std::move(function), inputs...);
  }

  // Sends `value` to the caller as a partial result called `name`, each time that it fires: see
  // RunOptions::on_partial and Future::Next. It is copied, or taken if it cannot be. While the
  // caller is behind, the node waits without a thread. In a Map, an item's results go after those
  // of the items before it. The result carries nothing, and is for the `after` of other nodes.
  template <class T = Tensor>
  Value Emit(const std::string& name, Value value, const std::vector<Value>& after = {}) {
    return AddEmit({.name = name, .after = after}, std::make_unique<internal::Emission<T>>(),
                   value);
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

  // If, While, Try and Map have subgraphs. A function that stands for one is called once, during
  // the call, to add its nodes, and returns its results: a Value, several, or nothing. They may be
  // tensors of known dtype or any C++ values, and are the only way out for what it makes. Without
  // results, the node has one output that carries nothing, for the `after` of others.
  //
  // A subgraph may read any outer value except an input that a run may leave out, and may return
  // one that is a Tensor, a std::string or trivially copyable. Other outer values are *moved* into
  // a branch or a fallback that takes or returns them, and into a While that starts from them. As
  // in C++, nodes that were added earlier read such a value first, and no later one may use it.

  // Runs one of two branches, and returns its results. A condition is a bool, or a tensor of one.
  template <class Then, class Else>
  Values If(Value condition, Then&& then_branch, Else&& else_branch) {
    return AddIf(condition, Listed(then_branch), Listed(else_branch));
  }
  template <class Then>
  Values If(Value condition, Then&& then_branch) {
    return If(condition, then_branch, [] {});
  }

  // Applies `body` to a state, starting from `initial`, for as long as `condition` holds, and
  // returns the final state. The state must keep its types and ranks, but its sizes may change.
  // `condition` is called twice during this call: to add its nodes before the loop, and again at
  // the end of the body.
  template <class Body>
  Values While(absl::Span<const Value> initial,
               absl::FunctionRef<Value(const Values& state)> condition, Body&& body) {
    return AddWhile(initial, condition, Listed<const Values&>(body));
  }

  // Runs `body` so that its failure or timeout stops only that attempt, and returns the results of
  // the first attempt that succeeds. If none does, it returns those of `fallback`, or without one
  // fails as the last attempt did. `fallback` may take a Value, which is that attempt's
  // absl::Status. No thread waits for a timeout or a backoff.
  template <class Body>
  Values Try(const TryOptions& options, Body&& body) {
    return AddTry(options, Listed(body), std::nullopt, /*reads_error=*/false);
  }
  template <class Body, class Fallback>
  Values Try(const TryOptions& options, Body&& body, Fallback&& fallback) {
    if constexpr (std::is_invocable_v<Fallback&, Value>) {
      return AddTry(options, Listed(body), Recovery(Listed<Value>(fallback)), /*reads_error=*/true);
    } else {
      const auto ignoring = [&](Value) { return Listed(fallback)(); };
      return AddTry(options, Listed(body), Recovery(ignoring), /*reads_error=*/false);
    }
  }

  // Runs a subgraph for each of any number of items, in parallel. `body` is called with one item.
  // Each of its results becomes one of the Map's, with an entry for each item, in their order.
  //
  // `Items` and `Results` are the containers: a Tensor, whose rows are the entries and so have one
  // shape, or a std::vector. Results that are not listed are tensors. The elements of `items` are
  // copied, or taken if they cannot be.
  template <class Items = Tensor, class... Results, class Body>
  Values Map(Value items, Body body, const MapOptions& options = {}) {
    return AddMap(items, Listed<Value>(body), options, internal::ListingOf<Items, false>(),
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

  // The graph, or the first error. Any change after this is an error, which status() reports; the
  // graph is not affected.
  absl::StatusOr<Graph> Finish();

 private:
  friend struct BuilderAccess;
  class Impl;

  // `body` as a function that returns a vector, whichever way it gives its results.
  template <class... Arguments, class Body>
  static auto Listed(Body& body) {
    return [&body](Arguments... arguments) {
      using Given = std::remove_cvref_t<decltype(body(arguments...))>;
      if constexpr (std::is_void_v<Given>) {
        body(arguments...);
        return std::vector<Value>();
      } else if constexpr (std::is_same_v<Given, Value>) {
        return std::vector<Value>{body(arguments...)};
      } else {
        const Given given = body(arguments...);
        return std::vector<Value>(given.begin(), given.end());
      }
    };
  }

  using Branch = absl::FunctionRef<std::vector<Value>()>;
  using Recovery = absl::FunctionRef<std::vector<Value>(Value error)>;

  Value AddInput(std::string name, internal::CppType type);
  Value AddEmit(const StageOptions& options, std::unique_ptr<internal::Function> function,
                Value value);
  Values AddIf(Value condition, Branch then_branch, Branch else_branch);
  Values AddWhile(absl::Span<const Value> initial,
                  absl::FunctionRef<Value(const Values&)> condition,
                  absl::FunctionRef<std::vector<Value>(const Values&)> body);
  Values AddTry(const TryOptions& options, Branch body, std::optional<Recovery> fallback,
                bool reads_error);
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
