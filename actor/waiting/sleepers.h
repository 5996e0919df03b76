#ifndef TROUPE_ACTOR_WAITING_SLEEPERS_H_
#define TROUPE_ACTOR_WAITING_SLEEPERS_H_

#include "actor/base/event.h"
#include "actor/base/intrusive_list.h"

namespace troupe::actor {

struct Sleeper {
  Event event;
  ListLinks<Sleeper> links;
};

// Threads that sleep until the same thing happens. Each adds and removes itself. The owner's mutex
// guards the list.
class Sleepers : public IntrusiveList<Sleeper, &Sleeper::links> {
 public:
  void WakeAll() const {
    ForEach([](Sleeper& sleeper) { sleeper.event.Signal(); });
  }
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_WAITING_SLEEPERS_H_
