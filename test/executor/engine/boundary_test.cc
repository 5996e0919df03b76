#include <cmath>
#include <cstdint>

#include "graph/builder/port_types.h"
#include "test/support/ops.h"
#include "troupe/engine.h"

namespace troupe::test {
namespace {

TensorType QuantizedPortType(DType dtype, float scale, int32_t zero_point) {
  TensorType type(dtype);
  type.quantization = {{scale}, {zero_point}};
  return type;
}

// Gives its input x as y, and its shape.
Graph EchoOf(TensorType type, bool optional = false) {
  GraphBuilder builder;
  type.dims = {"n"};
  const Value x = builder.Input("x", type);
  if (optional) builder.MakeOptional(x, Make({1}, {0}));
  builder.Output("y", x);
  builder.Output("shape", builder.Op("Shape", {x}));
  return Must(builder.Finish());
}

TEST_CASE("Floats for a quantised input are rounded and saturated") {
  const Graph graph = EchoOf(QuantizedPortType(DType::kInt8, 2, 10));
  const PortTypes floats_in = {{"x", TensorType(DType::kFloat32)}};
  const Tensor x = Make({6}, {1, -5, NAN, 1e30f, -INFINITY, 2.9f});
  const Tensor stored = Make<int8_t>({6}, {11, 7, 10, 127, -128, 11});
  CHECK_CLOSE(Must(Interpret(Must(WithPortTypes(graph, floats_in, {})), {x}))[0], stored);

  Engine engine({.threads = 1});
  CHECK_CLOSE(Must(Must(engine.Prepare(graph, {.input_types = floats_in})).Run({x}))[0], stored);
  const Executor both = Must(engine.Prepare(
      graph, {.input_types = floats_in, .output_types = {{"y", TensorType(DType::kFloat32)}}}));
  CHECK(ToString(both.inputs()[0].type) == "float32[n]");
  CHECK_CLOSE(Must(both.Run({x}))[0], Make({6}, {2, -6, 0, 234, -276, 2}));
}

TEST_CASE("A float16 port may be float32 or quantised") {
  const Graph graph = EchoOf(TensorType(DType::kFloat16));
  const PortTypes bytes_in = {{"x", QuantizedPortType(DType::kUInt8, 0.5, 4)}};
  const auto output_as = [&](const TensorType& type) {
    return Must(Interpret(Must(WithPortTypes(graph, bytes_in, {{"y", type}})),
                          {Make<uint8_t>({2}, {0, 7})}))[0];
  };
  CHECK_CLOSE(output_as(TensorType(DType::kFloat32)), Make({2}, {-2, 1.5}));
  CHECK_CLOSE(output_as(QuantizedPortType(DType::kInt16, 0.25, 0)), Make<int16_t>({2}, {-8, 6}));
  CHECK(output_as(TensorType(DType::kFloat16)).dtype() == DType::kFloat16);
}

TEST_CASE("A type that a port cannot have is refused by the port's name") {
  const TensorType floats(DType::kFloat32);
  const Graph graph = EchoOf(floats);
  CHECK_ERROR(WithPortTypes(graph, {{"y", floats}}, {}), "no input 'y'");
  CHECK_ERROR(WithPortTypes(graph, {}, {{"shape", floats}}), "output 'shape'", "int64");
  CHECK_ERROR(WithPortTypes(graph, {{"x", TensorType(DType::kInt8)}}, {}), "input 'x'", "int8");
  CHECK_ERROR(WithPortTypes(graph, {}, {{"y", QuantizedPortType(DType::kInt8, 0, 0)}}),
              "output 'y'", "scale 0");
  CHECK_ERROR(WithPortTypes(EchoOf(floats, true), {{"x", TensorType(DType::kFloat16)}}, {}),
              "optional");
}

}  // namespace
}  // namespace troupe::test
