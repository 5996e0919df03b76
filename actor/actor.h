// An actor is behaviour, shared by all runs. An activation is one firing of it, and lives with the
// state that the firing works on.
#ifndef TROUPE_ACTOR_ACTOR_H_
#define TROUPE_ACTOR_ACTOR_H_

#include <cstddef>
#include <cstdint>
#include <utility>

namespace troupe::actor {

class Job;
class Worker;
struct Activation;

class Actor {
 public:
  virtual ~Actor() = default;

  // Never throws, and blocks only within a BlockingScope. It makes other activations ready through
  // `worker`. To *suspend*, it parks the activation with a Waiter and returns.
  virtual void Fire(Activation& activation, Worker& worker) const = 0;
};

// A firing whose cost is not known counts as a long one.
inline constexpr uint32_t kUnknownCost = UINT32_MAX;

// What handing work to another core costs, by measurement, decides what is worth handing over.
inline constexpr uint32_t kHandOffNs = 400;  // To a thread that is spinning.
inline constexpr uint32_t kWakeNs = 10'000;  // To one that must be woken.

// Permits are numbered from 0. See Permits.
inline constexpr int kNoPermit = -1;

// Its owner keeps it alive from when it is made ready until it fires, and may then use it again.
struct Activation {
  const Actor* actor = nullptr;
  Job* job = nullptr;
  Activation* next = nullptr;  // In whichever list holds it.
  uint32_t cost_ns = kUnknownCost;
  bool may_block = false;          // It runs users' code, which might sleep.
  bool is_permit_request = false;  // Only the pool sets this, for a thread that waits for a permit.
};

// First in, first out. It never allocates, and passes on all its contents in constant time.
class ActivationList {
 public:
  ActivationList() = default;
  explicit ActivationList(Activation& only) { PushBack(only); }
  ActivationList(ActivationList&& other) noexcept { Append(std::move(other)); }

  bool empty() const { return size_ == 0; }
  size_t size() const { return size_; }
  Activation& front() const { return *front_; }
  Activation& back() const { return *back_; }

  void PushBack(Activation& activation) {
    (empty() ? front_ : back_->next) = &activation;
    back_ = &activation;
    ++size_;
  }

  Activation& PopFront() {
    --size_;
    return *std::exchange(front_, front_->next);
  }

  void Append(ActivationList&& other) {
    if (other.empty()) return;
    (empty() ? front_ : back_->next) = other.front_;
    back_ = other.back_;
    size_ += std::exchange(other.size_, 0);
  }

  ActivationList TakeFront(size_t count) {
    ActivationList taken;
    while (taken.size() < count) taken.PushBack(PopFront());
    return taken;
  }

 private:
  // The links of the last activation, and all of these in an empty list, mean nothing.
  Activation* front_ = nullptr;
  Activation* back_ = nullptr;
  size_t size_ = 0;
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_ACTOR_H_
