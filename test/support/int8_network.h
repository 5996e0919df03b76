#ifndef TROUPE_TEST_SUPPORT_INT8_NETWORK_H_
#define TROUPE_TEST_SUPPORT_INT8_NETWORK_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "test/support/ops.h"

namespace troupe::test {

// A graph on 8-bit tensors. Types, zero points and values are random, and often extreme.
class Int8Network : public GraphBuilder {
 public:
  explicit Int8Network(uint64_t seed = 1) : random(seed) {}

  DType AnyByteType() { return random.Pick({DType::kInt8, DType::kUInt8}); }
  int64_t AnyZeroPoint(DType dtype);
  Tensor AnyBytes(DType dtype, const Shape& shape);

  // An input of the graph.
  Value Fed(Tensor tensor);
  Value FedFloats(const Shape& shape) { return Fed(random.Floats(shape)); }
  const std::vector<Tensor>& inputs() const { return inputs_; }
  // Dequantised bytes, from an input.
  Value FedBytes(const Shape& shape, float scale = 0.02f);
  // Dequantised bytes, from a constant with one scale near 0.01, or one for each index of `axis`.
  Value Weights(const Shape& shape, int axis);
  Value Quantized(Value x, float scale);
  // Through a DynamicQuantize and back.
  Value Rounded(Value x, int batch_axes, bool symmetric = false);

  // The graph must become `ops`, and their kernels agree with the interpreter as in CHECK_CLOSE.
  void CheckBecomes(Value output, std::string_view ops, double tolerance = 1);

  Random random;

 private:
  std::vector<Tensor> inputs_;
};

}  // namespace troupe::test

#endif  // TROUPE_TEST_SUPPORT_INT8_NETWORK_H_
