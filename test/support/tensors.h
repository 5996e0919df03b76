// Making and comparing tensors.
#ifndef TROUPE_TEST_SUPPORT_TENSORS_H_
#define TROUPE_TEST_SUPPORT_TENSORS_H_

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "test/support/check.h"
#include "troupe/tensor.h"

// CHECK_CLOSE(actual, expected[, tolerance]): the same dtype and shape, and no element further off
// than tolerance * max(1, |expected|), or for bytes than tolerance (by default 0). NaN equals NaN.
#define CHECK_CLOSE(...) TROUPE_EXPECT_NO_PROBLEM(Check, ::troupe::test::Difference(__VA_ARGS__))

namespace troupe::test {

template <class T = float>
Tensor Make(Shape shape, std::vector<T> values) {
  return Must(Tensor::FromVector(std::move(shape), std::move(values)));
}
// An int64 vector.
Tensor Ints(std::vector<int64_t> values);

// The elements of any tensor but one of strings.
std::vector<double> ToDoubles(const Tensor& tensor);

// Describes the first difference, or returns nothing.
std::string Difference(const Tensor& actual, const Tensor& expected, double tolerance = 0);
bool SameBits(const Tensor& a, const Tensor& b);

// A copy whose last byte is followed by an unmapped page; read-only unless `writable`.
Tensor OnGuardedPages(const Tensor& tensor, bool writable = false);

// The same numbers for the same seed, with every standard library.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  // Both ends are included.
  int64_t Int(int64_t low, int64_t high);
  double Real(double low, double high);
  bool OneIn(int n) { return Int(1, n) == 1; }
  template <class T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Int(0, static_cast<int64_t>(choices.size()) - 1)];
  }

  Shape RandomShape(int rank, int64_t max_dim);
  Tensor Floats(Shape shape, double low = -1, double high = 1);
  // Of any dtype but strings.
  Tensor Values(DType dtype, Shape shape, double low, double high);

 private:
  uint64_t Next();

  uint64_t state_;
};

}  // namespace troupe::test

#endif  // TROUPE_TEST_SUPPORT_TENSORS_H_
