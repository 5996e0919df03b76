#include "test/kernels/movement/examples.h"

namespace troupe::test {
namespace {

TEST_CASE("Resize gives what ONNX Runtime does") {
  const Tensor x = F32({5}, {1, 4, 2, 8, 5});
  const OpExample examples[] = {
      {"Resize", {x, Ints({7})}, {}, {F32({7}, {1, 4, 4, 2, 8, 8, 5})}},
      {"Resize",
       {x, Tensor(), F32({1}, {1.5})},
       {{"coordinates", "asymmetric"}, {"rounding", "floor"}},
       {F32({7}, {1, 1, 4, 2, 2, 8, 5})}},
      {"Resize",
       {x, Ints({9})},
       {{"coordinates", "align_corners"}, {"rounding", "round_prefer_ceil"}},
       {F32({9}, {1, 4, 4, 2, 2, 8, 8, 5, 5})}},
      {"Resize",
       {x, Ints({3})},
       {{"coordinates", "asymmetric"}, {"rounding", "ceil"}},
       {F32({3}, {1, 2, 5})}},
      {"Resize",
       {x, Ints({3})},
       {{"coordinates", "tf_half_pixel_for_nn"}, {"rounding", "floor"}},
       {F32({3}, {1, 2, 5})}},
      {"Resize",
       {x, Ints({7})},
       {{"mode", "linear"}},
       {F32({7}, {1, 2.7143, 3.4286, 2, 6.2857, 6.7143, 5})}},
      {"Resize",
       {x, Tensor(), F32({1}, {0.7})},
       {{"mode", "linear"}},
       {F32({3}, {1.6429, 2.7143, 7.7857})}},
      {"Resize",
       {x, Tensor(), F32({1}, {0.7})},
       {{"mode", "linear"}, {"coordinates", "half_pixel_symmetric"}},
       {F32({3}, {2.7143, 2, 6.7143})}},
      {"Resize",
       {x, Ints({1})},
       {{"mode", "linear"}, {"coordinates", "pytorch_half_pixel"}},
       {F32({1}, {1})}},
      {"Resize",
       {x, Ints({4})},
       {{"mode", "linear"}, {"coordinates", "align_corners"}},
       {F32({4}, {1, 3.3333, 6, 5})}},
      {"Resize",
       {x, Ints({2})},
       {{"mode", "linear"}, {"antialias", 1}, {"exclude_outside", 1}},
       {F32({2}, {2.7727, 5.5})}},
      {"Resize",
       {x, Ints({7})},
       {{"mode", "cubic"}},
       {F32({7}, {0.76385, 2.9504, 3.5379, 2, 6.6574, 7.3703, 4.7638})}},
      {"Resize",
       {x, Ints({7})},
       {{"mode", "cubic"}, {"cubic_coeff_a", -0.5}, {"exclude_outside", 1}},
       {F32({7}, {0.82524, 2.8116, 3.5598, 2, 6.7085, 7.0776, 4.8252})}},
      {"Resize",
       {x, Ints({3})},
       {{"mode", "cubic"}, {"antialias", 1}},
       {F32({3}, {1.9976, 4.0476, 6.3446})}},
      {"Resize",
       {x, Ints({4}), Tensor(), F32({2}, {0.25, 1.25})},
       {{"mode", "linear"}, {"coordinates", "tf_crop_and_resize"}, {"extrapolation_value", -1.0}},
       {F32({4}, {4, 4, 6, -1})}},
  };
  CheckExamples(examples, 1e-4);
}

TEST_CASE("Resize rounds the ties of integers as it is told") {
  const std::pair<const char*, std::vector<int8_t>> cases[] = {
      {"away", {-3, -2, 2, 3}}, {"even", {-2, -2, 2, 2}}, {"odd", {-3, -1, 1, 3}}};
  const std::vector<Tensor> operands = {Make<int8_t>({8}, {-3, -2, -2, -1, 1, 2, 2, 3}), Ints({4})};
  for (const auto& [ties, expected] : cases) {
    const Attributes attributes = {{"mode", "linear"}, {"ties", ties}};
    CHECK_CLOSE(Eval("Resize", operands, attributes), Make({4}, expected));
    CheckKernels("Resize", operands, attributes);
  }
}

TEST_CASE("Resize takes any axes and dtypes") {
  const Tensor x = Counting({2, 2});
  CheckExamples({
      {"Resize",
       {x, Ints({3, 3})},
       {{"mode", "linear"}},
       {F32({3, 3}, {0, 0.5, 1, 1, 1.5, 2, 2, 2.5, 3})}},
      {"Resize", {x, Ints({4})}, {{"axes", {-2}}}, {F32({4, 2}, {0, 1, 0, 1, 2, 3, 2, 3})}},
      {"Resize", {x, Ints({1, 9})}, {{"aspect", "not_larger"}}, {F32({1, 1}, {0})}},
      {"Resize", {Strings({"a", "b"}), Ints({4})}, {}, {Strings({"a", "a", "b", "b"})}},
      {"Resize",
       {Make<uint8_t>({2}, {0, 255}), Ints({4})},
       {{"mode", "cubic"}},
       {Make<uint8_t>({4}, {0, 58, 197, 255})}},
  });
  CheckRefusals({
      {"Resize", {x}, {}, "either sizes or scales"},
      {"Resize", {x, Ints({3})}, {}, "1 sizes for 2 axes"},
      {"Resize", {x, Tensor(), F32({2}, {1, -1})}, {}, "cannot scale by -1"},
      {"Resize", {x, Tensor(), F32({2}, {1, 1e30})}, {}, "out of range"},
      {"Resize", {Counting({0}), Ints({3})}, {}, "cannot resize a dimension of 0"},
  });
}

}  // namespace
}  // namespace troupe::test
