// Tables of worked examples for one operator at a time.
#ifndef TROUPE_TEST_KERNELS_MOVEMENT_EXAMPLES_H_
#define TROUPE_TEST_KERNELS_MOVEMENT_EXAMPLES_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "test/support/ops.h"

namespace troupe::test {

struct OpExample {
  std::string_view op;
  std::vector<Tensor> inputs;
  Attributes attributes;
  std::vector<Tensor> outputs;
};
void CheckExamples(absl::Span<const OpExample> examples, double tolerance = 0);

struct OpRefusal {
  std::string_view op;
  std::vector<Tensor> inputs;
  Attributes attributes;
  std::string_view words;
};
void CheckRefusals(absl::Span<const OpRefusal> refusals);

// Float32 0, 1, 2 and so on.
Tensor Counting(absl::Span<const int64_t> shape);
Tensor F32(absl::Span<const int64_t> shape, absl::Span<const float> values);
Tensor I64(absl::Span<const int64_t> shape, absl::Span<const int64_t> values);
Tensor Strings(absl::Span<const char* const> values);

// The numbers below `count`, shuffled.
std::vector<int64_t> RandomPermutation(Random& random, int64_t count);

}  // namespace troupe::test

#endif  // TROUPE_TEST_KERNELS_MOVEMENT_EXAMPLES_H_
