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

#include <memory>
#include <type_traits>
#include <utility>

#include "absl/status/statusor.h"
#include "troupe/context.h"
#include "troupe/internal/function.h"
#include "troupe/internal/instances.h"
#include "troupe/op_data.h"

namespace troupe {

// Makes a stage asynchronous. The stage returns void at once and holds no thread; its firing ends
// when Set is called, from any thread. Dropping the promise instead fails the request (kAborted).
//
// A request that is cancelled or expires does not wait for its promises, and Set is then harmless,
// even after the engine has gone. So references to inputs last only until the stage returns: move
// or copy what the later work needs. Input tensors of such a stage are always owned.
// One thread at a time may use a promise.
template <class T = void>
class Promise {
 public:
  using Outcome = std::conditional_t<std::is_void_v<T>, absl::Status, absl::StatusOr<T>>;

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
    using Result = internal::Result<Outcome>;
    OpData outputs[Result::kCount];
    absl::Status status = Result::Store(std::move(outcome), absl::MakeSpan(outputs));
    std::exchange(firing_, nullptr)->Finish(std::move(status), absl::MakeSpan(outputs));
  }

 private:
  template <class, class>
  friend struct internal::Argument;

  explicit Promise(std::shared_ptr<internal::Suspension> firing) : firing_(std::move(firing)) {}

  std::shared_ptr<internal::Suspension> firing_;
};

// A stage for code that is not thread-safe, yet need not be serial. `make()` returns the stage's
// function; it is called, from any thread, whenever a firing finds all earlier ones in use.
template <class Make>
auto PerFiring(Make make) {
  return internal::Instances<Make>(std::move(make));
}

}  // namespace troupe

#endif  // TROUPE_STAGE_H_
