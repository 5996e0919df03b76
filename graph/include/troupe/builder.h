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
#include "troupe/batching.h"
#include "troupe/custom_op.h"
#include "troupe/graph.h"
#include "troupe/map.h"
#include "troupe/stage.h"
#include "troupe/tensor.h"

namespace troupe {

// Names a tensor or C++ value within the builder that made it. `Value()` leaves an operand out.
class Value {
 public:
  Value() = default;

  bool is_left_out() const { return id_ == kLeftOut; }
  friend bool operator==(Value, Value) = default;

 private:
  friend class GraphBuilder;
  friend class Values;
  static constexpr int32_t kLeftOut = -1;
  static constexpr int32_t kInvalid = -2;

  Value(const void* builder, int32_t id) : builder_(builder), id_(id) {}

  const void* builder_ = nullptr;
  int32_t id_ = kLeftOut;
};

// The outputs of a node. Where there is exactly one, it serves as a Value. Using an output that
// does not exist is an error of the builder, not undefined behaviour.
class Values {
 public:
  using value_type = Value;

  Values() = default;
  explicit Values(std::vector<Value> values) : values_(std::move(values)) {}

  operator Value() const { return (*this)[size() == 1 ? 0 : size()]; }
  Value operator[](size_t index) const {
    return index < size() ? values_[index] : Value(nullptr, Value::kInvalid);
  }

  size_t size() const { return values_.size(); }
  const Value* data() const { return values_.data(); }
  const Value* begin() const { return data(); }
  const Value* end() const { return data() + size(); }

 private:
  std::vector<Value> values_;
};

struct StageOptions {
  std::string name;
  // How many firings may be under way at once, over all runs and executors: 1 is serial and 0 is no
  // limit. An asynchronous firing counts until its promise is set. No thread waits for a turn.
  int max_concurrency = 0;
  // The types of the first outputs, checked in each run. An operator needs at least the dtype of a
  // tensor that it reads; Call takes it from the called graph. Known shapes let memory be planned.
  std::vector<TensorType> output_types;
  // Values that must exist before the stage fires, though it does not read them.
  std::vector<Value> after;
};

// Makes a Graph, and validates it. The builder keeps its first error and returns it from Finish, so
// no other call needs a check. Use it from one thread at a time. docs/operators.md lists the
// operators.
class GraphBuilder {
 public:
  explicit GraphBuilder(OpRegistry custom_ops = {});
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

  // An owned tensor is shared. A borrowed one is referenced: its memory must stay alive and
  // unchanged while the graph is in use, but not for an executor prepared from it. Clone() gives a
  // copy.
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
    return AddStage(options, std::make_unique<stage_internal::Typed<Function>>(std::move(function)),
                    std::vector<Value>{Value(inputs)...});
  }
  template <std::convertible_to<std::string_view> Name, class Function, class... Inputs>
  Values Stage(const Name& name, Function function, const Inputs&... inputs) {
    return Stage(StageOptions{.name = std::string(name)}, std::move(function), inputs...);
  }

  // Copies `graph` into this one, with its inputs given by position, and returns its outputs. Its
  // nodes are named "name/node" in errors and traces. An argument that is floating-point or
  // quantised is converted to the input's type.
  Values Call(const Graph& graph, absl::Span<const Value> inputs, std::string_view name = "");
  // The same, where concurrent requests, and the items of a Map, share runs of `graph`.
  Values Call(const Graph& graph, absl::Span<const Value> inputs, std::string_view name,
              const Batching& batching);

  // A value that a Stream carries from each request to the next: a recurrent layer's memory, or a
  // stage's own. The first request of a stream, and every plain run, gets `initial` or the result
  // of `make()`. A tensor's `type` is by default that of `initial`; give it for free sizes or
  // quantisation.
  Value State(std::string name, const Tensor& initial, TensorType type = {});
  template <class Make, class T = std::invoke_result_t<Make>>
  Value State(const std::string& name, Make make) {
    const auto keep = [](T next) { return next; };
    return AddState(name, {}, std::make_unique<stage_internal::Typed<Make>>(std::move(make)),
                    std::make_unique<stage_internal::Typed<decltype(keep)>>(keep));
  }
  // Gives the state's value for the next request. Each state needs exactly one.
  void Update(Value state, Value next);

  // The results of one of two branches, of which only that one runs. Each function is called once,
  // now, to add its nodes; it may read any value from outside that every run has, and its own exist
  // only as its results.
  using Branch = absl::FunctionRef<std::vector<Value>()>;
  Values If(Value condition, Branch then_branch, Branch else_branch);

  // The state that comes of applying `body` to `initial` for as long as `condition` holds. The
  // state keeps its dtypes and ranks, and may change its sizes. `condition` is called twice, to add
  // its nodes before the loop and at the end of the body.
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
    return AddMap(items, results, options, stage_internal::ListingOf<Items, false>(),
                  {stage_internal::ListingOf<Results, true>()...});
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

  // What is known so far of a tensor. The constant is null unless the value is one; the
  // pointer lasts until Finish.
  TensorType TypeOf(Value value) const;
  const Tensor* ConstantOf(Value value) const;

  // The first error so far.
  const absl::Status& status() const;

  // Any change after this is an error, which status() reports; the graph is not affected.
  absl::StatusOr<Graph> Finish();

 private:
  class Impl;

  Value AddInput(std::string name, const std::type_info& type);
  Value AddState(std::string name, TensorType type, std::unique_ptr<stage_internal::Function> read,
                 std::unique_ptr<stage_internal::Function> update);
  Values AddStage(StageOptions options, std::unique_ptr<stage_internal::Function> function,
                  const std::vector<Value>& inputs);
  Values AddMap(Value items, absl::FunctionRef<std::vector<Value>(Value)> body,
                const MapOptions& options, stage_internal::Listing item_listing,
                std::vector<stage_internal::Listing> result_listings);

  std::unique_ptr<Impl> impl_;
};

}  // namespace troupe

#endif  // TROUPE_BUILDER_H_
