// The pool of functions behind PerFiring. Not for direct use: any release may change it.
#ifndef TROUPE_INTERNAL_INSTANCES_H_
#define TROUPE_INTERNAL_INSTANCES_H_

#include <functional>
#include <memory>
#include <mutex>
#include <type_traits>
#include <utility>
#include <vector>

namespace troupe::internal {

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

}  // namespace troupe::internal

#endif  // TROUPE_INTERNAL_INSTANCES_H_
