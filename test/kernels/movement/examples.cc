#include "test/kernels/movement/examples.h"

#include <numeric>
#include <string>
#include <utility>

#include "graph/base/dims.h"

namespace troupe::test {

void CheckExamples(absl::Span<const OpExample> examples, double tolerance) {
  for (const OpExample& example : examples) {
    INFO("example " << &example - examples.data() << ", of " << example.op);
    const std::vector<Tensor> outputs = Must(TryOp(example.op, example.inputs, example.attributes));
    REQUIRE(outputs.size() == example.outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      CHECK_CLOSE(outputs[i], example.outputs[i], tolerance);
    }
  }
}

void CheckRefusals(absl::Span<const OpRefusal> refusals) {
  for (const OpRefusal& refusal : refusals) {
    CHECK_ERROR(TryOp(refusal.op, refusal.inputs, refusal.attributes), refusal.words);
  }
}

Tensor Counting(absl::Span<const int64_t> shape) {
  std::vector<float> values(Product(shape));
  std::iota(values.begin(), values.end(), 0.0f);
  return F32(shape, values);
}

Tensor F32(absl::Span<const int64_t> shape, absl::Span<const float> values) {
  return Make<float>({shape.begin(), shape.end()}, {values.begin(), values.end()});
}

Tensor I64(absl::Span<const int64_t> shape, absl::Span<const int64_t> values) {
  return Make<int64_t>({shape.begin(), shape.end()}, {values.begin(), values.end()});
}

Tensor Strings(absl::Span<const char* const> values) {
  return Tensor::FromVector(std::vector<std::string>(values.begin(), values.end()));
}

std::vector<int64_t> RandomPermutation(Random& random, int64_t count) {
  std::vector<int64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  for (int64_t i = count - 1; i > 0; --i) std::swap(numbers[i], numbers[random.Int(0, i)]);
  return numbers;
}

}  // namespace troupe::test
