// How a typed function becomes an untyped node. Not for direct use: any release may change it.
#ifndef TROUPE_INTERNAL_FUNCTION_H_
#define TROUPE_INTERNAL_FUNCTION_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <tuple>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "troupe/context.h"
#include "troupe/internal/element_type_check.h"
#include "troupe/op_data.h"

namespace troupe {

template <class T>
class Promise;

namespace internal {

// The engine's side of a Promise: a firing that has returned, but ends only when Finish is called.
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

// How a function's result is stored in a node's outputs. A function without a result still has one
// output, which carries nothing, so that other stages can be ordered after it.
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

template <class T>
inline constexpr bool kIsPromise = false;
template <class T>
inline constexpr bool kIsPromise<Promise<T>> = true;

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

  absl::Status Invoke(Call& call) override {
    ElementTypeCheck check;
    return check.MistakeOr(Invoke(call, std::index_sequence_for<P...>()));
  }

 private:
  static constexpr size_t kContexts = (0 + ... + std::is_same_v<std::remove_cvref_t<P>, Context>);
  using First = std::remove_cvref_t<std::tuple_element_t<0, std::tuple<P..., int>>>;
  static_assert(kContexts == std::is_same_v<First, Context>, "the Context must come first");
  static constexpr size_t kPromises = (0 + ... + kIsPromise<std::remove_cvref_t<P>>);
  using Last = std::remove_cvref_t<std::tuple_element_t<sizeof...(P), std::tuple<int, P...>>>;
  static_assert(kPromises == kIsPromise<Last>, "the Promise must come last");
  static_assert(kPromises == 0 || std::is_void_v<R>, "a stage with a Promise returns void");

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

}  // namespace internal
}  // namespace troupe

#endif  // TROUPE_INTERNAL_FUNCTION_H_
