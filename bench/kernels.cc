// Single kernels on one thread, at shapes from common models, beside the core's arithmetic limit.
// Arguments choose the rows whose names contain one of them.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

#include "bench/support/measure.h"
#include "graph/base/status.h"
#include "kernels/simd/peak_flops.h"
#include "troupe/builder.h"
#include "troupe/engine.h"

namespace troupe::bench {
namespace {

// An operator on one input, and on constants.
struct KernelCase {
  std::string_view name;
  std::string_view op;
  Shape input;
  std::vector<Shape> constants;
  Attributes attributes;
};

KernelCase Convolution(std::string_view name, int64_t size, int64_t channels,
                       int64_t output_channels, int64_t window, int64_t stride = 1,
                       int64_t groups = 1) {
  return {name,
          "Conv",
          {1, size, size, channels},
          {{output_channels, window, window, channels / groups}, {output_channels}},
          {{"padding", "same"}, {"strides", {stride, stride}}, {"groups", groups}}};
}

std::vector<KernelCase> KernelCases() {
  return {
      {"dense, one row", "MatMul", {1, 512}, {{512, 512}}},
      {"dense, 16 rows", "MatMul", {16, 384}, {{384, 1536}}},
      {"dense, 128 rows", "MatMul", {128, 384}, {{384, 1536}}},
      {"dense, deep", "MatMul", {128, 3072}, {{3072, 768}}},
      Convolution("pointwise, narrow", 96, 16, 16, 1),
      Convolution("pointwise, widening", 56, 24, 144, 1),
      Convolution("pointwise, wide", 14, 1024, 256, 1),
      Convolution("first layer, 3x3", 224, 3, 32, 3, 2),
      Convolution("first layer, 7x7", 224, 3, 64, 7, 2),
      Convolution("one channel", 512, 1, 1, 5),
      Convolution("strided 3x3", 56, 128, 128, 3, 2),
      Convolution("Winograd, large image", 56, 64, 64, 3),
      Convolution("Winograd, small image", 14, 256, 256, 3),
      Convolution("depthwise 3x3", 56, 144, 144, 3, 1, 144),
      Convolution("depthwise 3x3, strided", 112, 96, 96, 3, 2, 96),
      Convolution("depthwise 5x5", 14, 672, 672, 5, 1, 672),
      Convolution("depthwise 7x7", 28, 192, 192, 7, 1, 192),
      Convolution("depthwise, multiplied", 56, 32, 64, 3, 1, 32),
      {"transposed", "ConvTranspose", {1, 48, 48, 64}, {{32, 2, 2, 64}}, {{"strides", {2, 2}}}},
      {"LSTM", "Lstm", {100, 1, 128}, {{1, 512, 128}, {1, 512, 128}}},
      {"pooling", "MaxPool", {1, 112, 112, 64}, {}, {{"window", {3, 3}}, {"strides", {2, 2}}}},
      {"normalisation", "LayerNorm", {128, 384}, {{384}, {384}}},
      {"softmax", "Softmax", {512, 128}},
      {"GELU", "Gelu", {128, 1536}},
      {"transpose", "Transpose", {384, 384}},
  };
}

void TimeKernel(Engine& engine, const KernelCase& kernel, double limit) {
  const auto filled = [](const Shape& shape) {
    return InputFor({DType::kFloat32, Dims(shape.begin(), shape.end())});
  };
  const Tensor input = filled(kernel.input);
  GraphBuilder builder;
  std::vector<Value> operands = {builder.Input("x", input.type())};
  for (const Shape& shape : kernel.constants) operands.push_back(builder.Constant(filled(shape)));
  builder.Output("y", builder.Op(kernel.op, operands, kernel.attributes)[0]);
  const Executor executor = Require(engine.Prepare(Require(builder.Finish())));

  const Trace trace;
  Require(executor.Run({{"x", input}}, {.trace = trace}));
  double operations = 0;
  for (const Trace::NodeTotal& node : trace.Totals()) operations += node.operations;
  const double ns = 1e9 * Race({[&] { Require(executor.Run({{"x", input}})); }}, /*rounds=*/5)[0];
  const double rate = operations > 0 ? operations / ns : NAN;
  PrintRow({std::string(kernel.name), Cat(kernel.input),
            kernel.constants.empty() ? "-" : Cat(kernel.constants[0]), Fixed(ns / 1000, 1),
            Fixed(rate, 1), Fixed(100 * rate / limit, 0)});
}

void TimeKernels(const std::vector<std::string_view>& words) {
  const Isa isa = Require(ChooseIsa());
  const double limit = simd::MeasureArithmeticLimit(isa);
  std::puts(Cat("The limit of one core is ", Fixed(limit, 0), " GOP/s, with ", isa.name()).c_str());
  PrintHeader({"Kernel", "Input", "Weights", "µs", "GOP/s", "% of the limit"});
  Engine engine({.threads = 1});
  for (const KernelCase& kernel : KernelCases()) {
    const auto in_name = [&](std::string_view word) { return kernel.name.find(word) != word.npos; };
    if (words.empty() || std::ranges::any_of(words, in_name)) TimeKernel(engine, kernel, limit);
  }
}

}  // namespace
}  // namespace troupe::bench

int main(int argc, char** argv) { troupe::bench::TimeKernels({argv + 1, argv + argc}); }
