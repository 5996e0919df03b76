// On actor/ alone. Every message goes through a queue mailbox.
#include "bench/scheduling/messaging.h"

#include <memory>
#include <vector>

#include "actor/pool.h"
#include "actor/waiting/queue_mailbox.h"

namespace troupe::bench {
namespace {

using actor::Activation;
using actor::QueueMailbox;

struct Message : Activation {
  actor::QueuedWaiter waiter;
};

struct Ball : Message {
  int hits_left;
};

class Player final : public actor::Actor {
 public:
  void Fire(Activation& activation, actor::Worker& worker) const override {
    if (mailbox_.Enter(static_cast<Message&>(activation).waiter, activation) !=
        QueueMailbox::Answer::kEntered)
      return;
    const int hits_left = --static_cast<Ball&>(activation).hits_left;
    mailbox_.Leave();
    if (hits_left == 0) return actor::Pool::Finish(*activation.job);
    activation.actor = opponent;
    worker.Ready(activation);
  }

  const Player* opponent = nullptr;

 private:
  mutable QueueMailbox mailbox_{1};
};

class Counter final : public actor::Actor {
 public:
  explicit Counter(size_t expected) : left_(expected) {}

  void Fire(Activation& activation, actor::Worker&) const override {
    if (mailbox_.Enter(static_cast<Message&>(activation).waiter, activation) !=
        QueueMailbox::Answer::kEntered)
      return;
    const bool is_last = --left_ == 0;
    mailbox_.Leave();
    if (is_last) actor::Pool::Finish(*activation.job);
  }

 private:
  mutable QueueMailbox mailbox_{1};
  mutable size_t left_;
};

// Sends `count` messages to one actor.
class Sender final : public actor::Actor {
 public:
  Sender(const actor::Actor& receiver, int count, Message*& unused)
      : receiver_(receiver), count_(count), messages_(std::exchange(unused, unused + count)) {}

  void Fire(Activation& activation, actor::Worker& worker) const override {
    for (int i = 0; i < count_; ++i)
      worker.Ready(
          static_cast<Activation&>(messages_[i]) = {&receiver_, activation.job, nullptr, 0});
  }

 private:
  const actor::Actor& receiver_;
  int count_;
  Message* messages_;
};

class Starter final : public actor::Actor {
 public:
  explicit Starter(std::vector<Activation>& senders) : senders_(senders) {}

  void Fire(Activation&, actor::Worker& worker) const override {
    for (Activation& sender : senders_) worker.Ready(sender);
  }

 private:
  std::vector<Activation>& senders_;
};

std::shared_ptr<actor::Pool> MakePool(int threads) {
  return std::make_shared<actor::Pool>(threads, actor::Topology::OfThisProcess(),
                                       actor::MakeTbbScheduler(threads));
}

}  // namespace

std::function<void()> TroupePingPong(int messages, int threads) {
  return [messages, pool = MakePool(threads)] {
    Player ping;
    Player pong;
    ping.opponent = &pong;
    pong.opponent = &ping;
    actor::Job job(*pool, 0, 0);
    Ball ball{{{.actor = &ping, .job = &job, .cost_ns = 0}, {}}, messages};
    pool->Run(ball);
  };
}

std::function<void()> TroupeFanIn(int messages, int senders, int threads) {
  return [each = messages / senders, senders, pool = MakePool(threads),
          letters = std::make_shared<std::vector<Message>>(messages / senders * senders)] {
    Message* unused = letters->data();
    const Counter counter(letters->size());
    actor::Job job(*pool, 0, 0);
    std::vector<Sender> actors;
    std::vector<Activation> starts;
    actors.reserve(senders);
    starts.reserve(senders);
    for (int i = 0; i < senders; ++i)
      starts.push_back({&actors.emplace_back(counter, each, unused), &job, nullptr, 0});
    const Starter starter(starts);
    Activation first{&starter, &job};
    pool->Run(first);
  };
}

}  // namespace troupe::bench
