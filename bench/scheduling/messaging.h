// Actors with no tensors. Each function returns one that passes this many messages and waits.
#ifndef TROUPE_BENCH_SCHEDULING_MESSAGING_H_
#define TROUPE_BENCH_SCHEDULING_MESSAGING_H_

#include <functional>

namespace troupe::bench {

// Two actors send one message back and forth.
std::function<void()> TroupePingPong(int messages, int threads);
std::function<void()> CafPingPong(int messages, int threads);

// `senders` actors each send their share to one that counts.
std::function<void()> TroupeFanIn(int messages, int senders, int threads);
std::function<void()> CafFanIn(int messages, int senders, int threads);

}  // namespace troupe::bench

#endif  // TROUPE_BENCH_SCHEDULING_MESSAGING_H_
