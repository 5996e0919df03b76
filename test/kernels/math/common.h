#ifndef TROUPE_TEST_KERNELS_MATH_COMMON_H_
#define TROUPE_TEST_KERNELS_MATH_COMMON_H_

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "graph/base/status.h"
#include "graph/ir/op_def.h"
#include "test/support/ops.h"

namespace troupe::test {

inline constexpr float kInf = std::numeric_limits<float>::infinity();
inline constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

template <class T = float>
Tensor Row(std::vector<T> values) {
  return Tensor::FromVector(std::move(values));
}

struct Example {
  std::string op;
  std::vector<Tensor> inputs;
  Attributes attributes;
  Tensor expected;
};

// Holds the reference kernel to each example, and the fast kernels to the reference kernel.
inline void CheckExamples(const std::vector<Example>& examples, double tolerance = 0) {
  for (const Example& example : examples) {
    INFO(example.op << ", example " << &example - examples.data());
    CHECK_CLOSE(Eval(example.op, example.inputs, example.attributes), example.expected, tolerance);
    CheckKernels(example.op, example.inputs, example.attributes, tolerance);
  }
}

}  // namespace troupe::test

#endif  // TROUPE_TEST_KERNELS_MATH_COMMON_H_
