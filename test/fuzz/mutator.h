#ifndef TROUPE_TEST_FUZZ_MUTATOR_H_
#define TROUPE_TEST_FUZZ_MUTATOR_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <random>
#include <string_view>
#include <tuple>
#include <vector>

#include "test/fuzz/part.h"

// libFuzzer's own changes to bytes. Returns the new size.
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace troupe::fuzz {

// Changes a tree in the ways that upset a reader: sizes and indices at their edges, types that
// disagree, parts that are missing, repeated or taken from another model.
class Mutator {
 public:
  void Mutate(Part& root, uint32_t seed);

 private:
  using Place = std::tuple<std::string_view, std::string_view, Part::Kind>;

  static Place PlaceOf(const Part& part) { return {part.record, part.field, part.kind}; }

  size_t Below(size_t limit) { return random_() % limit; }
  bool OneIn(size_t count) { return Below(count) == 0; }
  template <class List>
  auto& AnyOf(List& list) {
    return list[Below(std::size(list))];
  }

  void Remember(const Part& part);
  // An example, from any model so far, of what may stand where `part` does.
  const Part& Counterpart(const Part& part);

  int64_t IntegerFor(int64_t old);
  int64_t FloatBits();
  void ChangeLeaf(Part& leaf);
  void ChangeData(std::string& data);
  void ChangeParts(Part& whole);
  void ChangeAllAlike(Part& leaf, const std::vector<Part*>& all);

  std::minstd_rand random_;
  std::map<Place, std::vector<Part>> examples_;
};

}  // namespace troupe::fuzz

#endif  // TROUPE_TEST_FUZZ_MUTATOR_H_
