#include <cfloat>
#include <utility>

#include "graph/ir/op_def.h"
#include "test/graph/formats/tflite/operator_cases.h"

namespace troupe::test {

std::vector<OperatorCase> RareCases() {
  const Tensor a = List({7, -7});
  const Tensor b = List({2, 2});
  const auto by_segments = [](const char* code, std::vector<float> y) {
    return OperatorCase{code,
                        {},
                        {Floats({4}, {2, 3, 4, 5}), List({2, 0, -1, 2}), Number(3)},
                        {Floats({3}, std::move(y))}};
  };
  // The second box is the best, and covers the first.
  const std::vector<Tensor> contest = {Floats({3, 4}, {0, 0, 1, 1, 0, 0, 1, 1.1f, 5, 5, 6, 6}),
                                       Floats({3}, {0.5, 0.75, 0.25}), Number(3), Floats({}, {0.5}),
                                       Floats({}, {0})};
  std::vector<Tensor> hard_contest = contest;
  hard_contest.push_back(Floats({}, {0}));
  // These two overlap by exactly a half.
  const Tensor nested = Floats({2, 4}, {0, 0, 2, 2, 0, 0, 2, 1});
  const Tensor half = Floats({}, {0.5});
  return {
      {"STABLEHLO_ADD", {}, {a, b}, {List({9, -5})}},
      {"STABLEHLO_MULTIPLY", {}, {a, b}, {List({14, -14})}},
      {"STABLEHLO_MAXIMUM", {}, {a, b}, {List({7, 2})}},
      {"STABLEHLO_MINIMUM", {}, {a, b}, {List({2, -7})}},
      // The grid moves to -0.5, 0, 0.5 and 1.
      {"FAKE_QUANT",
       {"FakeQuant", {-0.375f, 1.125f, 2}},
       {Floats({4}, {-3, 0.2f, 0.3f, 3})},
       {Floats({4}, {-0.5, 0, 0.5, 1})}},
      {"RNN",
       {"RNN", {kRelu}},
       {Floats({2, 1}, {1, -9}), Floats({1, 1}, {2}), Floats({1, 1}, {3}), Floats({1}, {1}),
        Floats({2, 1}, {10, 1})},
       {Floats({2, 1}, {33, 0})}},
      {"MATRIX_DIAG", {}, {Floats({1, 2}, {1, 2})}, {Floats({1, 2, 2}, {1, 0, 0, 2})}},
      {"MATRIX_SET_DIAG",
       {},
       {Counting({3, 2}), Floats({2}, {8, 9})},
       {Floats({3, 2}, {8, 1, 2, 9, 4, 5})}},
      {"MATRIX_SET_DIAG",
       {},
       {Counting({2, 3}), Floats({2}, {8, 9})},
       {Floats({2, 3}, {8, 1, 2, 3, 9, 5})}},
      by_segments("UNSORTED_SEGMENT_SUM", {3, 0, 7}),
      by_segments("UNSORTED_SEGMENT_PROD", {3, 1, 10}),
      by_segments("UNSORTED_SEGMENT_MAX", {3, -FLT_MAX, 5}),
      by_segments("UNSORTED_SEGMENT_MIN", {3, FLT_MAX, 2}),
      {"FLOOR_DIV", {}, {Floats({1}, {1}), Floats({1}, {0.1f})}, {Floats({1}, {9})}},
      {"STRIDED_SLICE",
       {},
       {Counting({3}), List({-4}), List({-9}), List({-1})},
       {Floats({0}, {})},
       Operands(3)},
      {"STRIDED_SLICE",
       {},
       {Counting({3}), List({-3}), List({-9}), List({-1})},
       {Floats({1}, {0})},
       Operands(3)},
      {"RESIZE_NEAREST_NEIGHBOR",
       {"ResizeNearestNeighbor", {1, 1}},
       {Counting({1, 2, 3, 1}), List({2, 5})},
       {Floats({1, 2, 5, 1}, {3, 4, 4, 5, 5, 3, 4, 4, 5, 5})}},
      // In float32, 11 * (26 / 22) is just under 13.
      {"RESIZE_NEAREST_NEIGHBOR",
       {},
       {Counting({1, 1, 26, 1}), List({1, 22})},
       {Floats({1, 1, 22, 1},
               {0, 1, 2, 3, 4, 5, 7, 8, 9, 10, 11, 12, 14, 15, 16, 17, 18, 20, 21, 22, 23, 24})}},
      {"NON_MAX_SUPPRESSION_V4",
       {},
       {nested, Floats({2}, {2, 1}), Number(2), half, half},
       {List({0, 0}), Number(1)}},
      // The second box loses so much of its score that the third overtakes it.
      {"NON_MAX_SUPPRESSION_V5",
       {},
       {Floats({3, 4}, {0, 0, 2, 2, 0, 0, 2, 1, 5, 5, 6, 6}), Floats({3}, {2, 1, 0.875}), Number(3),
        Floats({}, {1}), half, half},
       {List({0, 2, 1}), Floats({3}, {2, 0.875, 0.7788008f}), Number(3)}},
      {"NON_MAX_SUPPRESSION_V4", {}, contest, {List({1, 2, 0}), Number(2)}},
      {"NON_MAX_SUPPRESSION_V5",
       {},
       hard_contest,
       {List({1, 2, 0}), Floats({3}, {0.75, 0.25, 0}), Number(2)}},
  };
}

}  // namespace troupe::test
