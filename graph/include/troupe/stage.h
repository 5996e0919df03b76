// A stage is your own C++ function as an actor: see GraphBuilder::Stage.
//
// Parameters, one for each input:
//   const T&      reads the value
//   T, T&&        takes it. The stage must be its only reader, unless T is a Tensor, a std::string
//                 or trivially copyable: those are copied.
//   const T*      reads an optional graph input; null if the run left it out
// A `Context&` may come before them, and a `Promise<Result>` after them.
//
// The result is a T, a std::tuple for several outputs, or void; or an absl::StatusOr of one of
// those, or an absl::Status. An error or exception fails only its request, and names the stage.
//
// A stage fires once in each run of its graph or subgraph, and is never folded or removed. Many
// runs call it at once, unless it is limited by StageOptions or its call operator is not const,
// which makes it serial. It must not write to an input tensor's elements. It may keep an input
// tensor that is_owned(); all are, except a state's initial value and memory that the caller of the
// run lent. A borrowed tensor that it returns is copied, unless it is part of an input.
#ifndef TROUPE_STAGE_H_
#define TROUPE_STAGE_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <tuple>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "troupe/context.h"
#include "troupe/op_data.h"

namespace troupe {

// Not for direct use: how a typed function becomes an untyped node.
namespace stage_internal {

// A firing that ends later.
class Suspension {
 public:
  virtual ~Suspension() = default;
  virtual bool stopped() const = 0;
  virtual void Finish(absl::Status status, absl::Span<OpData> outputs) = 0;
};

class Call : public KernelContext {
 public:
  OpData& argument(size_t index) { return *inputs_[index]; }
  absl::Span<OpData> results() { return outputs_; }
  virtual std::shared_ptr<Suspension> Suspend() = 0;

 protected:
  using KernelContext::KernelContext;
  ~Call() = default;
};

struct Parameter {
  const std::type_info* type;
  bool takes;
  bool optional;
};

struct Function {
  virtual ~Function() = default;
  virtual absl::Status Invoke(Call& call) = 0;

  std::vector<Parameter> parameters;
  std::vector<const std::type_info*> results;
  bool serial = false;
  bool asynchronous = false;
};

// How a result maps onto outputs. No result is one output that carries nothing.
template <class T>
struct Result {
  static constexpr size_t kCount = 1;
  static std::vector<const std::type_info*> Types() { return {&typeid(T)}; }
  static absl::Status Store(T&& value, absl::Span<OpData> outputs) {
    outputs[0].Emplace<T>(std::move(value));
    return absl::OkStatus();
  }
};
template <>
struct Result<void> {
  static constexpr size_t kCount = 1;
  static std::vector<const std::type_info*> Types() { return {&typeid(void)}; }
};
template <>
struct Result<absl::Status> : Result<void> {
  static absl::Status Store(absl::Status&& status, absl::Span<OpData>) { return std::move(status); }
};
template <class... T>
struct Result<std::tuple<T...>> {
  static constexpr size_t kCount = sizeof...(T);
  static std::vector<const std::type_info*> Types() { return {&typeid(T)...}; }
  static absl::Status Store(std::tuple<T...>&& values, absl::Span<OpData> outputs) {
    OpData* next = outputs.data();
    std::apply([&](T&... value) { (next++->Emplace<T>(std::move(value)), ...); }, values);
    return absl::OkStatus();
  }
};
template <class T>
struct Result<absl::StatusOr<T>> : Result<T> {
  static absl::Status Store(absl::StatusOr<T>&& result, absl::Span<OpData> outputs) {
    return result.ok() ? Result<T>::Store(*std::move(result), outputs) : result.status();
  }
};

}  // namespace stage_internal

// Makes a stage asynchronous. The stage returns void at once and holds no thread; its firing ends
// when Set is called, from any thread. Dropping the promise instead fails the request (kAborted).
//
// A request that is cancelled or expires does not wait for its promises, and Set is then harmless,
// even after the engine has gone. So references to inputs last only until the stage returns: move
// or copy what the later work needs. Input tensors of such a stage are always owned.
template <class T = void>
class Promise {
 public:
  using Outcome = std::conditional_t<std::is_void_v<T>, absl::Status, absl::StatusOr<T>>;

  explicit Promise(std::shared_ptr<stage_internal::Suspension> firing)
      : firing_(std::move(firing)) {}
  Promise(Promise&&) noexcept = default;
  Promise& operator=(Promise&& other) noexcept {
    Promise dropped(std::exchange(firing_, std::move(other.firing_)));
    return *this;
  }
  ~Promise() {
    if (firing_) firing_->Finish(absl::AbortedError("its promise was dropped"), {});
  }

  // Whether nobody waits for the result any longer.
  bool stopped() const { return !firing_ || firing_->stopped(); }

  // Only the first call counts.
  void Set(Outcome outcome) {
    if (!firing_) return;
    using Result = stage_internal::Result<Outcome>;
    OpData outputs[Result::kCount];
    absl::Status status = Result::Store(std::move(outcome), absl::MakeSpan(outputs));
    std::exchange(firing_, nullptr)->Finish(std::move(status), absl::MakeSpan(outputs));
  }

 private:
  std::shared_ptr<stage_internal::Suspension> firing_;
};

namespace stage_internal {

// How one parameter of the function is filled.
template <class P, class T = std::remove_cvref_t<P>>
struct Argument {
  static_assert(!std::is_same_v<P, T&>, "take an input as const T&, T or T&&");
  static constexpr bool kReads = std::is_lvalue_reference_v<P>;
  static constexpr bool kCopies =
      std::is_same_v<T, Tensor> || std::is_same_v<T, std::string> ||
      (std::is_trivially_copyable_v<T> && std::is_copy_constructible_v<T>);

  static void Describe(Function& function) {
    function.parameters.push_back({&typeid(T), !kReads && !kCopies, false});
  }
  static decltype(auto) Get(Call& call, size_t index) {
    T& value = *call.argument(index).Get<T>();
    if constexpr (kReads) {
      return std::as_const(value);
    } else if constexpr (kCopies) {
      return T(value);
    } else {
      return std::move(value);
    }
  }
};
template <class P, class T>
struct Argument<P, const T*> {
  static void Describe(Function& function) {
    function.parameters.push_back({&typeid(T), false, true});
  }
  static const T* Get(Call& call, size_t index) { return call.argument(index).Get<T>(); }
};
template <class P>
struct Argument<P, Context> {
  static void Describe(Function&) {}
  static Context& Get(Call& call, size_t) { return call; }
};
template <class P, class T>
struct Argument<P, Promise<T>> {
  static void Describe(Function& function) {
    function.asynchronous = true;
    function.results = Result<T>::Types();
  }
  static Promise<T> Get(Call& call, size_t) { return Promise<T>(call.Suspend()); }
};

template <class F, class Signature = decltype(std::function(std::declval<F>()))>
class Typed;

template <class F, class R, class... P>
class Typed<F, std::function<R(P...)>> final : public Function {
 public:
  explicit Typed(F function) : function_(std::move(function)) {
    results = Result<R>::Types();
    serial = !std::is_invocable_v<const F&, P...>;
    (Argument<P>::Describe(*this), ...);
  }

  absl::Status Invoke(Call& call) override { return Invoke(call, std::index_sequence_for<P...>()); }

 private:
  static constexpr size_t kContexts = (0 + ... + std::is_same_v<std::remove_cvref_t<P>, Context>);
  using First = std::remove_cvref_t<std::tuple_element_t<0, std::tuple<P..., int>>>;
  static_assert(kContexts == std::is_same_v<First, Context>, "the Context must come first");

  template <size_t... kIndex>
  absl::Status Invoke(Call& call, std::index_sequence<kIndex...>) {
    if constexpr (std::is_void_v<R>) {
      function_(Argument<P>::Get(call, kIndex - kContexts)...);
      return absl::OkStatus();
    } else {
      return Result<R>::Store(function_(Argument<P>::Get(call, kIndex - kContexts)...),
                              call.results());
    }
  }

  F function_;
};

template <class Make, class F = std::invoke_result_t<Make&>,
          class Signature = decltype(std::function(std::declval<F>()))>
class Instances;

template <class Make, class F, class R, class... P>
class Instances<Make, F, std::function<R(P...)>> {
 public:
  explicit Instances(Make make) : shared_(new Shared{std::move(make)}) {}

  // An instance that throws is not used again.
  R operator()(P... arguments) const {
    std::unique_ptr<F> instance = Take();
    if constexpr (std::is_void_v<R>) {
      (*instance)(std::forward<P>(arguments)...);
      Return(std::move(instance));
    } else {
      R result = (*instance)(std::forward<P>(arguments)...);
      Return(std::move(instance));
      return result;
    }
  }

 private:
  struct Shared {
    Make make;
    std::mutex mutex;
    std::vector<std::unique_ptr<F>> idle;
  };

  std::unique_ptr<F> Take() const {
    std::unique_lock lock(shared_->mutex);
    if (shared_->idle.empty()) {
      lock.unlock();
      return std::unique_ptr<F>(new F(std::as_const(shared_->make)()));
    }
    std::unique_ptr<F> instance = std::move(shared_->idle.back());
    shared_->idle.pop_back();
    return instance;
  }
  void Return(std::unique_ptr<F> instance) const {
    std::lock_guard lock(shared_->mutex);
    shared_->idle.push_back(std::move(instance));
  }

  std::unique_ptr<Shared> shared_;
};

}  // namespace stage_internal

// A stage for code that is not thread-safe, yet need not be serial. `make()` returns the stage's
// function; it is called, from any thread, whenever a firing finds all earlier ones in use.
template <class Make>
auto PerFiring(Make make) {
  return stage_internal::Instances<Make>(std::move(make));
}

}  // namespace troupe

#endif  // TROUPE_STAGE_H_
