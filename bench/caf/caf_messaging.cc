#include <memory>

#include "bench/scheduling/messaging.h"
#include "caf/all.hpp"

namespace troupe::bench {
namespace {

struct System {
  explicit System(int threads) : actors(config.set("scheduler.max-threads", threads)) {}

  caf::actor_system_config config;
  caf::actor_system actors;
};

caf::behavior Player(caf::event_based_actor* self) {
  return {[self](int hits_left) {
    if (hits_left > 0)
      self->send(caf::actor_cast<caf::actor>(self->current_sender()), hits_left - 1);
    if (hits_left <= 1) self->quit();
  }};
}

caf::behavior Counter(caf::event_based_actor* self, int expected) {
  return {[self, left = std::make_shared<int>(expected)](int) {
    if (--*left == 0) self->quit();
  }};
}

}  // namespace

std::function<void()> CafPingPong(int messages, int threads) {
  return [messages, system = std::make_shared<System>(threads)] {
    caf::send_as(system->actors.spawn(Player), system->actors.spawn(Player), messages);
    system->actors.await_all_actors_done();
  };
}

std::function<void()> CafFanIn(int messages, int senders, int threads) {
  return [each = messages / senders, senders, system = std::make_shared<System>(threads)] {
    const caf::actor counter = system->actors.spawn(Counter, each * senders);
    for (int i = 0; i < senders; ++i) {
      system->actors.spawn([counter, each](caf::event_based_actor* self) {
        for (int message = 0; message < each; ++message) self->send(counter, message);
      });
    }
    system->actors.await_all_actors_done();
  };
}

}  // namespace troupe::bench
