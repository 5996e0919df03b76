#ifndef TROUPE_ACTOR_JOIN_MAILBOX_H_
#define TROUPE_ACTOR_JOIN_MAILBOX_H_

#include <atomic>
#include <cstdint>

namespace troupe::actor {

// Counts down until all the senders of one run have been, and then is ready for the next run.
class Countdown {
 public:
  explicit Countdown(uint32_t count = 0) : left_(count), count_(count) {}

  // True for the last, who then sees all that the others wrote before they came. The others must
  // assume that the countdown is gone. `alone` promises that no other thread can come meanwhile.
  bool Arrive(bool alone = false) {
    // Whoever reads 1 is alone, so the last to come, and an only one, needs no atomic write.
    if (const uint32_t left = left_.load(std::memory_order_acquire); left != 1) {
      if (alone) {
        left_.store(left - 1, std::memory_order_relaxed);
        return false;
      }
      if (left_.fetch_sub(1, std::memory_order_acq_rel) != 1) return false;
    }
    left_.store(count_, std::memory_order_relaxed);
    return true;
  }

 private:
  std::atomic<uint32_t> left_;
  const uint32_t count_;
};

// The mailbox of an actor that fires once in a run, when each of its senders has sent one message.
// Each sender has a slot of its own, so there is no queue and no lock.
class JoinMailbox {
 public:
  explicit JoinMailbox(uint32_t senders) : missing_(senders) {}

  // True if this message was the last, and so the sender must activate the actor.
  template <class Message>
  bool Post(Message& slot, Message message, bool alone = false) {
    slot = message;
    return missing_.Arrive(alone);
  }

 private:
  Countdown missing_;
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_JOIN_MAILBOX_H_
