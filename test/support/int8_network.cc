#include "test/support/int8_network.h"

#include <algorithm>
#include <string>
#include <utility>

#include "graph/ops/layers/quantization.h"

namespace troupe::test {
namespace {

int64_t LeastByte(DType dtype) { return dtype == DType::kInt8 ? -128 : 0; }

}  // namespace

int64_t Int8Network::AnyZeroPoint(DType dtype) {
  return LeastByte(dtype) + random.Pick<int64_t>({0, 128, 255, random.Int(0, 255)});
}

// Products of extremes are those that a saturating instruction would get wrong.
Tensor Int8Network::AnyBytes(DType dtype, const Shape& shape) {
  Tensor bytes = Must(Tensor::Zeros(dtype, shape));
  const bool extreme = random.OneIn(3);
  std::generate_n(bytes.mutable_data<uint8_t>(), bytes.size(), [&] {
    return LeastByte(dtype) + (extreme ? 255 * random.Int(0, 1) : random.Int(0, 255));
  });
  return bytes;
}

Value Int8Network::Fed(Tensor tensor) {
  inputs_.push_back(std::move(tensor));
  return Input("x" + std::to_string(inputs_.size()), inputs_.back().type());
}

Value Int8Network::FedBytes(const Shape& shape, float scale) {
  const DType dtype = AnyByteType();
  const Value bytes = Fed(AnyBytes(dtype, shape));
  return Op("Dequantize", {bytes},
            {{"scales", Attribute::Floats{scale}},
             {"zero_points", Attribute::Ints{AnyZeroPoint(dtype)}}});
}

Value Int8Network::Weights(const Shape& shape, int axis) {
  const DType dtype = AnyByteType();
  const bool symmetric = random.OneIn(2);
  Quantization quantization = {.axis = axis};
  for (int64_t i = random.OneIn(2) ? 1 : shape[axis]; i > 0; --i) {
    quantization.scales.push_back(static_cast<float>(random.Real(0.005, 0.02)));
    quantization.zero_points.push_back(
        static_cast<int32_t>(symmetric ? LeastByte(dtype) + 128 : AnyZeroPoint(dtype)));
  }
  Attributes attributes;
  StoreQuantization(quantization, attributes);
  return Op("Dequantize", {Constant(AnyBytes(dtype, shape))}, std::move(attributes));
}

Value Int8Network::Quantized(Value x, float scale) {
  const DType dtype = AnyByteType();
  return Op("Quantize", {x},
            {{"to", dtype},
             {"scales", Attribute::Floats{scale}},
             {"zero_points", Attribute::Ints{AnyZeroPoint(dtype)}},
             {"plain", random.OneIn(2)}});
}

Value Int8Network::Rounded(Value x, int batch_axes, bool symmetric) {
  const Values bytes =
      Op("DynamicQuantize", {x}, {{"batch_axes", batch_axes}, {"symmetric", symmetric}});
  return Op("Dequantize", {bytes[0], bytes[1], bytes[2]});
}

void Int8Network::CheckBecomes(Value output, std::string_view ops, double tolerance) {
  Output("y", output);
  const Graph graph = Must(Finish());
  CHECK(OpNames(Optimized(graph)) == ops);
  CheckKernels(graph, inputs_, tolerance);
}

}  // namespace troupe::test
