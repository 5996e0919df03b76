#ifndef TROUPE_TEST_SOAK_CLIENT_H_
#define TROUPE_TEST_SOAK_CLIENT_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <random>

#include "test/soak/ledger.h"
#include "test/soak/storyteller.h"
#include "troupe/stream.h"

namespace troupe::soak {

// One thread's worth of everything that a service does to an engine, at random.
class Client {
 public:
  Client(Engine& engine, std::deque<Model>& models, const Storyteller& storyteller, Ledger& ledger,
         uint64_t seed);

  // It leaves some requests in flight.
  void ActUntil(absl::Time end, bool may_trim);

 private:
  struct Submitted {
    Request handle;
    std::shared_ptr<Entry> entry;
  };
  // Where requests go: a model's executor, or one of its streams.
  struct Target {
    const Model& model;
    const Stream* stream = nullptr;
    std::shared_ptr<SequenceRecord> sequence;
  };

  void Act(bool may_trim);
  void Run(const Target& target);
  void RunInto(const Model& model);
  void Submit(const Target& target, RunOptions options);
  void Flood(const Model& model);
  void FeedStream(const Model& model);
  void RunFlow(const Model& model);
  void TendHandles();

  size_t ChooseSample(const Target& target);
  RunOptions ChooseOptions();
  size_t Below(size_t bound) { return random_() % bound; }
  bool OneIn(size_t n) { return Below(n) == 0; }

  Engine& engine_;
  std::deque<Model>& models_;
  const Storyteller& storyteller_;
  Ledger& ledger_;
  std::mt19937_64 random_;
  std::discrete_distribution<size_t> popularity_;
  std::deque<Submitted> submitted_;
};

}  // namespace troupe::soak

#endif  // TROUPE_TEST_SOAK_CLIENT_H_
