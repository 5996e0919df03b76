// What the operators mean, on examples worked out by hand, and what they refuse.
#include <cstdint>
#include <limits>

#include "test/support/ops.h"

namespace troupe::test {
namespace {

Tensor Line(std::vector<float> values) {
  const auto size = static_cast<int64_t>(values.size());
  return Make({1, size, 1}, std::move(values));
}

TEST_CASE("Conv slides its window") {
  const Tensor x = Line({1, 2, 3, 4, 5});
  const Tensor w = Line({1, 10});
  CHECK_CLOSE(Eval("Conv", {x, w}), Line({21, 32, 43, 54}));
  CHECK_CLOSE(Eval("Conv", {x, w, Make({1}, {0.5f})}), Line({21.5, 32.5, 43.5, 54.5}));
  CHECK_CLOSE(Eval("Conv", {x, w}, {{"strides", {2}}}), Line({21, 43}));
  CHECK_CLOSE(Eval("Conv", {x, w}, {{"dilations", {3}}}), Line({41, 52}));
  CHECK_CLOSE(Eval("Conv", {x, w}, {{"pads", {2, 1}}}), Line({0, 10, 21, 32, 43, 54, 5}));
  CHECK_CLOSE(Eval("Conv", {x, w}, {{"strides", {2}}, {"padding", "same"}}), Line({21, 43, 5}));
  CHECK_CLOSE(Eval("Conv", {x, w}, {{"strides", {2}}, {"padding", "same_lower"}}),
              Line({10, 32, 54}));
}

TEST_CASE("Conv keeps axes and groups apart") {
  CHECK_CLOSE(Eval("Conv", {Make({1, 2, 3, 1}, {1, 2, 3, 4, 5, 6}),
                            Make({1, 2, 2, 1}, {1, 10, 100, 1000})}),
              Make({1, 1, 2, 1}, {5421, 6532}));
  CHECK_CLOSE(
      Eval("Conv", {Make({1, 1, 4}, {1, 2, 3, 4}), Make({4, 1, 2}, {1, 0, 0, 1, 1, 10, 10, 1})},
           {{"groups", 2}}),
      Make({1, 1, 4}, {1, 2, 43, 34}));
}

TEST_CASE("ConvTranspose spreads each input over its window") {
  const Tensor x = Line({1, 2});
  const Tensor w = Line({1, 10, 100});
  const auto spread = [&](Attributes attributes, const Tensor& sizes = {}) {
    attributes.Set({"strides", {2}});
    return Eval("ConvTranspose", {x, w, Tensor(), sizes}, attributes);
  };
  CHECK_CLOSE(spread({}), Line({1, 10, 102, 20, 200}));
  CHECK_CLOSE(spread({{"pads", {1, 0}}, {"output_padding", {1}}}), Line({10, 102, 20, 200, 0}));
  CHECK_CLOSE(spread({{"dilations", {2}}}), Line({1, 0, 12, 0, 120, 0, 200}));
  CHECK_CLOSE(spread({{"padding", "same"}}), Line({1, 10, 102, 20}));
  CHECK_CLOSE(spread({{"padding", "same_lower"}}), Line({10, 102, 20, 200}));
  CHECK_CLOSE(spread({{"padding", "same"}}, Ints({3})), Line({10, 102, 20}));
  CHECK_CLOSE(spread({}, Ints({6})), Line({1, 10, 102, 20, 200, 0}));
}

TEST_CASE("MatMul follows NumPy") {
  const Tensor a = Make({2, 2}, {1, 2, 3, 4});
  const Tensor v = Make({2}, {1, 10});
  CHECK_CLOSE(Eval("MatMul", {a, a}), Make({2, 2}, {7, 10, 15, 22}));
  CHECK_CLOSE(Eval("MatMul", {a, a}, {{"transpose_a", 1}}), Make({2, 2}, {10, 14, 14, 20}));
  CHECK_CLOSE(Eval("MatMul", {a, a}, {{"transpose_b", 1}}), Make({2, 2}, {5, 11, 11, 25}));
  CHECK_CLOSE(Eval("MatMul", {a, v}), Make({2}, {21, 43}));
  CHECK_CLOSE(Eval("MatMul", {v, a}), Make({2}, {31, 42}));
  CHECK_CLOSE(Eval("MatMul", {v, v}), Tensor::Scalar(101.f));
  CHECK_CLOSE(Eval("MatMul", {Make({2, 1, 1, 1}, {1, 2}), Make({3, 1, 1}, {1, 10, 100})}),
              Make({2, 3, 1, 1}, {1, 10, 100, 2, 20, 200}));
  CHECK_CLOSE(Eval("MatMul", {Make({2, 0}, {}), Make({0, 1}, {})}), Make({2, 1}, {0, 0}));
}

TEST_CASE("MatMul of integers wraps around") {
  const Tensor a = Make<int32_t>({1, 2}, {std::numeric_limits<int32_t>::max(), -3});
  CHECK_CLOSE(Eval("MatMul", {a, Make<int32_t>({2, 1}, {2, 1})}), Make<int32_t>({1, 1}, {-5}));
}

TEST_CASE("Convolutions and products refuse what does not fit") {
  Random random(1);
  const Tensor x = random.Floats({1, 4, 4, 6});
  const Tensor w = random.Floats({4, 3, 3, 6});
  CHECK_ERROR(TryOp("Conv", {x, random.Floats({4, 3, 3, 5})}), "6 channels", "take 5");
  CHECK_ERROR(TryOp("Conv", {x, random.Floats({4, 3, 3, 2})}, {{"groups", 3}}), "3 groups");
  CHECK_ERROR(TryOp("Conv", {x, w}, {{"groups", 0}}), "0 groups");
  CHECK_ERROR(TryOp("Conv", {x, w, random.Floats({3})}), "bias has 3");
  CHECK_ERROR(TryOp("Conv", {x, w}, {{"strides", {1, 0}}}), "strides");
  CHECK_ERROR(TryOp("Conv", {x, w}, {{"pads", {1, 1}}}), "4 entries");
  CHECK_ERROR(TryOp("Conv", {x, w}, {{"dilations", {2, 1}}}), "spans 5");
  CHECK_ERROR(TryOp("Conv", {x, w}, {{"pads", {1, 1, 1, 1}}, {"padding", "same"}}), "contradict");
  CHECK_ERROR(TryOp("ConvTranspose", {x, w}, {{"pads", {4, 0, 4, 0}}}), "size -2");
  CHECK_ERROR(TryOp("ConvTranspose", {x, w, Tensor(), Ints({4})}), "1 output sizes");
  CHECK_ERROR(TryOp("ConvTranspose", {x, w, Tensor(), Ints(std::vector<int64_t>(99, 4))}),
              "99 output sizes");
  CHECK_ERROR(TryOp("MatMul", {x, w}), "inner sizes are 6 and 3");
  CHECK_ERROR(TryOp("MatMul", {x, Tensor::Scalar(1.f)}), "scalar");
}

}  // namespace
}  // namespace troupe::test
