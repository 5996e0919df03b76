#include "test/kernels/math/common.h"
#include "test/support/kernel_check.h"

namespace troupe::test {
namespace {

TEST_CASE("Pooling leaves padding out unless it is to count") {
  const Tensor line = Make({1, 4, 1}, {-1, -2, -3, -6});
  const Tensor image = Make({1, 2, 2, 2}, {1, 8, 4, 2, 3, 9, 2, 9});
  const auto pooled = [](const std::vector<float>& values) {
    return Make({1, std::ssize(values), 1}, values);
  };
  const auto window = [](int64_t size, std::initializer_list<Attribute> more) {
    Attributes attributes = more;
    attributes.Set({"window", {size}});
    return attributes;
  };
  const Attribute pads = {"pads", {1, 1}};
  CheckExamples(
      {
          {"MaxPool", {line}, window(2, {pads}), pooled({-1, -1, -2, -3, -6})},
          {"MaxPool", {line}, window(2, {{"dilations", {2}}}), pooled({-1, -2})},
          {"MaxPool", {line}, window(1, {{"pads", {1, 0}}}), pooled({-kInf, -1, -2, -3, -6})},
          {"MaxPool", {pooled({1, kNaN, 2})}, window(2, {}), pooled({kNaN, kNaN})},
          {"MaxPool",
           {Make<int8_t>({1, 2, 1}, {-5, -4})},
           window(2, {}),
           Make<int8_t>({1, 1, 1}, {-4})},
          {"AveragePool", {line}, window(2, {{"padding", "same"}}), pooled({-1.5, -2.5, -4.5, -6})},
          {"AveragePool",
           {line},
           window(2, {pads, {"count_pads", 1}}),
           pooled({-0.5, -1.5, -2.5, -4.5, -3})},
          // The last window has one element, one pad, and one tap beyond both.
          {"AveragePool",
           {line},
           window(3, {{"pads", {0, 1}}, {"strides", {3}}, {"ceil_mode", 1}, {"count_pads", 1}}),
           pooled({-2, -3})},
          {"AveragePool", {image}, {{"window", {2, 2}}}, Make({1, 1, 1, 2}, {2.5, 7})},
          {"MaxPoolIndices", {image}, {{"window", {2, 2}}}, Make<int64_t>({1, 1, 1, 2}, {1, 6})},
          {"MaxPoolIndices",
           {image},
           {{"window", {2, 2}}, {"column_major", 1}},
           Make<int64_t>({1, 1, 1, 2}, {2, 5})},
      },
      1e-6);
  CHECK_ERROR(TryOp("MaxPool", {line}, window(0, {})), "window", "[0]");
  CHECK_ERROR(TryOp("MaxPool", {image}, window(2, {})), "rank");
}

TEST_CASE("Fast pooling holds for any window") {
  const ExpectKernels kernels({"pool", "reduction"});
  Random random(6);
  for (int trial = 0; trial < 120; ++trial) {
    const int axes = random.Pick({1, 2, 2, 2, 3});
    const bool whole = random.OneIn(8);
    Shape shape = {random.Int(1, 2)};
    std::vector<int64_t> window, strides, dilations, pads;
    for (int axis = 0; axis < axes; ++axis) {
      window.push_back(random.Int(1, 3));
      strides.push_back(random.Int(1, 3));
      dilations.push_back(whole ? 1 : random.Pick({1, 1, 2}));
      shape.push_back((window[axis] - 1) * dilations[axis] + (whole ? 1 : random.Int(1, 9 / axes)));
      for (int side = 0; side < 2; ++side) pads.push_back(whole ? 0 : random.Int(0, 2));
    }
    shape.push_back(random.Pick({1, 3, 8, 16, 21, 35, 130}));
    Attributes attributes = {{"window", window},
                             {"strides", strides},
                             {"dilations", dilations},
                             {"pads", pads},
                             {"ceil_mode", random.OneIn(3)}};
    INFO("trial " << trial);
    CheckKernels("MaxPool", {random.Floats(shape)}, attributes);
    attributes.Set({"count_pads", random.OneIn(2)});
    CheckKernels("AveragePool", {random.Floats(shape)}, attributes, 1e-6);
  }
}

}  // namespace
}  // namespace troupe::test
