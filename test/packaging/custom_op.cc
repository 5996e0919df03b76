// A user's program that registers an operator and a stage, and so needs no file format.
#include <iostream>

#include "troupe/builder.h"
#include "troupe/engine.h"

namespace {

using troupe::CustomOp;
using troupe::Tensor;

CustomOp Cube() {
  CustomOp cube;
  cube.infer = [](const troupe::Attributes&, auto operands) -> absl::StatusOr<CustomOp::Inferred> {
    if (operands.size() != 1) return absl::InvalidArgumentError("it takes one tensor");
    return CustomOp::Inferred{.outputs = {operands[0].type}};
  };
  cube.run = [](troupe::KernelContext& context) {
    float* y = context.output(0).mutable_data<float>();
    for (const float x : context.input(0).values<float>()) *y++ = x * x * x;
    return absl::OkStatus();
  };
  return cube;
}

float Last(const Tensor& x) { return x.values<float>().back(); }

int Fail(const absl::Status& status) {
  std::cerr << status << "\n";
  return 1;
}

}  // namespace

int main() {
  troupe::GraphBuilder b({.custom_ops = troupe::OpRegistry().Add("Cube", Cube())});
  const troupe::Value x = b.Input("x", troupe::DType::kFloat32, {"n"});
  b.Output("y", b.Stage("last", Last, b.Add(b.Op("Cube", {x}), x)));
  const auto graph = b.Finish();
  if (!graph.ok()) return Fail(graph.status());

  troupe::Engine engine;
  const auto executor = engine.Prepare(*graph);
  if (!executor.ok()) return Fail(executor.status());
  auto outputs = executor->Run({Tensor::FromVector<float>({1, 2, 3})});
  if (!outputs.ok()) return Fail(outputs.status());
  std::cout << "3 * 3 * 3 + 3 = " << *outputs->Get<float>("y") << "\n";
}
