// The fuzzers start from what the tests build. If TROUPE_SEEDS names a folder, as it does for
// `./dev fuzz`, small files are kept there, in a folder for each reader; otherwise these do
// nothing.
#ifndef TROUPE_TEST_SUPPORT_SEEDS_H_
#define TROUPE_TEST_SUPPORT_SEEDS_H_

#include <string_view>

#include "absl/types/span.h"
#include "troupe/graph.h"
#include "troupe/tensor.h"

namespace troupe::test {

void KeepSeed(std::string_view reader, std::string_view file);

// As a .troupe file in which the small `inputs` are fallbacks, so that they are mutated too. Of
// graphs with the same operators on like operands, only the first is kept.
void KeepSeed(const Graph& graph, absl::Span<const Tensor> inputs);

}  // namespace troupe::test

#endif  // TROUPE_TEST_SUPPORT_SEEDS_H_
