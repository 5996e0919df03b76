#ifndef TROUPE_ACTOR_QUEUE_MAILBOX_H_
#define TROUPE_ACTOR_QUEUE_MAILBOX_H_

#include "actor/actor.h"
#include "actor/base/spin.h"

namespace troupe::actor {

// The mailbox of an actor that only so many activations may be inside at once. The activations are
// the messages: one that finds no turn free waits here, holding no thread, by priority and then
// age.
//
// A turn serves one message, so each request's work is done at its own priority. And a turn is
// never reserved for an activation that is not running, which a firing that waits for a nested job
// could starve: the next in line is woken, and posts itself again.
class QueueMailbox {
 public:
  enum class Answer {
    kTurn,     // The caller must call EndTurn.
    kQueued,   // The activation will fire again; the caller must not touch it.
    kStopped,  // No turn was free, and a stopped job does not wait.
  };

  explicit QueueMailbox(int turns) : free_turns_(turns) {}

  Answer Post(Activation& activation);

  // From any thread.
  void EndTurn();

  // Wakes the activations of a job that has been stopped.
  void Release(const Job& job);

 private:
  BriefMutex mutex_;
  int free_turns_;
  ActivationList waiting_;
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_QUEUE_MAILBOX_H_
