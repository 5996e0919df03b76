#ifndef TROUPE_TEST_SOAK_STORYTELLER_H_
#define TROUPE_TEST_SOAK_STORYTELLER_H_

#include <cstdint>
#include <vector>

#include "test/soak/ledger.h"
#include "troupe/generator.h"

namespace troupe::soak {

// A small generator with too few pages, and the tokens that each of some prompts gives alone.
class Storyteller {
 public:
  Storyteller(Engine& engine, Ledger& ledger);

  // Starts a few generations, and reads, stalls or cancels each. All that they give must be right.
  // Any thread may call it.
  void RunAndJudge(Ledger& ledger, uint64_t seed, RunOptions options) const;
  // Once all generations have ended: fails if a page is still in use.
  void CheckAtRest() const;

  int64_t evictions() const { return generator_.metrics().evictions; }

 private:
  struct Story {
    Prompt prompt;
    std::vector<int64_t> tokens;
  };

  const Generator generator_;
  std::vector<Story> stories_;
};

}  // namespace troupe::soak

#endif  // TROUPE_TEST_SOAK_STORYTELLER_H_
