#include <string>
#include <utility>

#include "graph/ir/op_def.h"
#include "test/graph/formats/tflite/operator_cases.h"

namespace troupe::test {
namespace {

struct SliceMasks {
  int begin = 0;
  int end = 0;
  int ellipsis = 0;
  int new_axis = 0;
  int shrink = 0;
  bool offset = false;
};

// A slice of 0 to 11 in the shape [2,2,3].
OperatorCase StridedSliceCase(std::vector<int> begin, std::vector<int> end,
                              std::vector<int> strides, const SliceMasks& masks,
                              const Tensor& expected) {
  return {
      "STRIDED_SLICE",
      {"StridedSlice",
       {masks.begin, masks.end, masks.ellipsis, masks.new_axis, masks.shrink, masks.offset}},
      {Counting({2, 2, 3}), List(std::move(begin)), List(std::move(end)), List(std::move(strides))},
      {expected},
      Operands(3)};
}

}  // namespace

std::vector<OperatorCase> SpatialCases() {
  const Tensor image = Counting({1, 2, 3, 1});
  const auto row_resized = [](const char* code, OptionsSpec options, std::vector<float> y) {
    const auto width = static_cast<int>(y.size());
    return OperatorCase{code,
                        std::move(options),
                        {Floats({1, 1, 2, 1}, {0, 12}), List({1, width})},
                        {Floats({1, 1, width, 1}, std::move(y))}};
  };
  const Tensor by_block = Floats({1, 1, 2, 4}, {0, 1, 4, 5, 2, 3, 6, 7});
  const Tensor by_batch = Floats({4, 1, 2, 1}, {0, 1, 0, 2, 0, 4, 3, 5});
  const Tensor margins = Int32s({2, 2}, {0, 0, 1, 0});
  return {
      {"MAX_POOL_2D",
       {"Pool2D", {kValid, 1, 1, 2, 1, kNoActivation}},
       {image},
       {Floats({1, 2, 2, 1}, {1, 2, 4, 5})}},
      {"AVERAGE_POOL_2D",
       {"Pool2D", {kSame, 2, 1, 2, 1, kNoActivation}},
       {image},
       {Floats({1, 2, 2, 1}, {0.5, 2, 3.5, 5})}},
      {"AVERAGE_POOL_2D",
       {"Pool2D", {kValid, 1, 1, 1, 2, kReluN1To1}},
       {image},
       {Floats({1, 1, 3, 1}, {1, 1, 1})}},
      {"L2_POOL_2D",
       {"Pool2D", {kValid, 1, 1, 2, 1, kNoActivation}},
       {Floats({1, 1, 2, 1}, {1, -7})},
       {Floats({1, 1, 1, 1}, {5})}},
      row_resized("RESIZE_BILINEAR", {}, {0, 6, 12, 12}),
      row_resized("RESIZE_BILINEAR", {"ResizeBilinear", {0, 0, 1, 0}}, {0, 4, 8, 12}),
      row_resized("RESIZE_BILINEAR", {"ResizeBilinear", {0, 0, 0, 1}}, {0, 3, 9, 12}),
      row_resized("RESIZE_NEAREST_NEIGHBOR", {}, {0, 0, 12}),
      row_resized("RESIZE_NEAREST_NEIGHBOR", {"ResizeNearestNeighbor", {1, 0}}, {0, 0, 12, 12, 12}),
      row_resized("RESIZE_NEAREST_NEIGHBOR", {"ResizeNearestNeighbor", {0, 1}}, {0, 12, 12}),
      {"SPACE_TO_DEPTH", {"SpaceToDepth", {2}}, {Counting({1, 2, 4, 1})}, {by_block}},
      {"DEPTH_TO_SPACE", {"DepthToSpace", {2}}, {by_block}, {Counting({1, 2, 4, 1})}},
      {"SPACE_TO_BATCH_ND", {}, {image, List({2, 2}), margins}, {by_batch}, Operands(1)},
      {"BATCH_TO_SPACE_ND", {}, {by_batch, List({2, 2}), margins}, {image}, Operands(1)},
      {"SPACE_TO_BATCH_ND",
       {},
       {Counting({2, 2, 2}), List({2}), Int32s({1, 2}, {0, 0})},
       {Floats({4, 1, 2}, {0, 1, 4, 5, 2, 3, 6, 7})},
       Operands(1)},
  };
}

std::vector<OperatorCase> ShapeCases() {
  const Tensor x = Counting({2, 3});
  const Tensor a = List({1, 2});
  const Tensor b = List({3, 4});
  const Tensor packed = Int32s({2, 2}, {1, 3, 2, 4});
  const auto reshape_to = [](std::vector<int> shape) {
    return OptionsSpec{"Reshape", {std::move(shape)}};
  };
  return {
      {"RESHAPE", reshape_to({6}), {x, List({-1, 2})}, {Counting({3, 2})}},
      {"RESHAPE", reshape_to({1, -1}), {x}, {Counting({1, 6})}},
      {"RESHAPE", reshape_to({6}), {x, Number(0)}, {Counting({6})}},
      {"RESHAPE", reshape_to({0}), {Counting({1})}, {Counting({})}},
      {"SQUEEZE", {}, {Counting({1, 2, 1})}, {Counting({2})}},
      {"SQUEEZE", {"Squeeze", {std::vector<int>{-1}}}, {Counting({1, 2, 1})}, {Counting({1, 2})}},
      {"EXPAND_DIMS", {}, {x, Number(-1)}, {Counting({2, 3, 1})}},
      {"SHAPE", {}, {x}, {List({2, 3})}},
      {"SHAPE", {}, {x}, {Ints({2, 3})}},
      {"RANK", {}, {x}, {Number(2)}},
      {"TRANSPOSE", {}, {x, List({-1, 0})}, {Floats({3, 2}, {0, 3, 1, 4, 2, 5})}, Operands(1)},
      {"CONCATENATION",
       {"Concatenation", {-1, kRelu}},
       {Floats({1, 1}, {-1}), Floats({1, 2}, {1, 2})},
       {Counting({1, 3})}},
      {"PACK", {"Pack", {2, -1}}, {a, b}, {packed}},
      {"PACK", {"Pack", {2, 0}}, {Number(1), Number(2)}, {a}},
      {"UNPACK", {"Unpack", {2, 1}}, {packed}, {a, b}},
      {"SPLIT", {}, {Number(0), List({1, 2, 3, 4})}, {a, b}, Operands(0)},
      {"SPLIT_V",
       {},
       {List({1, 2, 9, 3, 4}), List({2, -1, 2}), Number(-1)},
       {a, List({9}), b},
       Operands(2)},
      {"FILL", {}, {List({1, 2}), Floats({}, {7})}, {Floats({1, 2}, {7, 7})}},
      {"ZEROS_LIKE", {}, {a}, {List({0, 0})}},
      {"BROADCAST_TO", {}, {a, List({2, 2})}, {Int32s({2, 2}, {1, 2, 1, 2})}},
      {"BROADCAST_ARGS", {}, {List({3, 1}), List({2, 1, 4})}, {List({2, 3, 4})}},
      {"TILE", {}, {a, List({2})}, {List({1, 2, 1, 2})}},
      {"RANGE", {}, {Number(5), Number(0), Number(-2)}, {List({5, 3, 1})}},
      // In float64 the limit is a little more than three steps away.
      {"RANGE",
       {},
       {Floats({}, {0}), Floats({}, {0.3f}), Floats({}, {0.1f})},
       {Floats({3}, {0, 0.1f, 0.2f})}},
  };
}

std::vector<OperatorCase> RegionCases() {
  const Tensor x = Counting({2, 3});
  const Tensor row = Floats({1, 3}, {1, 2, 3});
  const Tensor margins = Int32s({2, 2}, {0, 0, 2, 1});
  return {
      {"SLICE", {}, {x, List({1, 1}), List({1, -1})}, {Floats({1, 2}, {4, 5})}},
      {"SLICE", {}, {x, Ints({0, 0}), Ints({2, 0})}, {Counting({2, 0})}},
      // [1:2, :, 0:3:2]
      StridedSliceCase({1, 9, 0}, {2, 9, 3}, {1, 1, 2}, {.begin = 2, .end = 2},
                       Floats({1, 2, 2}, {6, 8, 9, 11})),
      // [-1, ::-1]
      StridedSliceCase({-1, 0}, {0, 0}, {1, -1}, {.begin = 2, .end = 2, .shrink = 1},
                       Floats({2, 3}, {9, 10, 11, 6, 7, 8})),
      // [None, ..., 1, None]
      StridedSliceCase({0, 0, 1, 0}, {0, 0, 2, 0}, {1, 1, 1, 1},
                       {.ellipsis = 2, .new_axis = 9, .shrink = 4},
                       Floats({1, 2, 2, 1}, {1, 4, 7, 10})),
      // [0, ..., None, 2:0:-1]
      StridedSliceCase({0, 0, 0, 2}, {1, 0, 0, 0}, {1, 1, 1, -1},
                       {.ellipsis = 2, .new_axis = 4, .shrink = 1},
                       Floats({2, 1, 2}, {2, 1, 5, 4})),
      // [..., None]
      StridedSliceCase({0, 0}, {0, 0}, {1, 1}, {.ellipsis = 1, .new_axis = 2},
                       Counting({2, 2, 3, 1})),
      // [1:1+1, 0:0+1, -2:-2+2]
      StridedSliceCase({1, 0, -2}, {1, 1, 2}, {1, 1, 1}, {.offset = true},
                       Floats({1, 1, 2}, {7, 8})),
      {"REVERSE_V2", {}, {x, List({-1})}, {Floats({2, 3}, {2, 1, 0, 5, 4, 3})}},
      {"REVERSE_V2", {}, {x, List({0, 1})}, {Floats({2, 3}, {5, 4, 3, 2, 1, 0})}},
      {"PAD", {}, {row, Int32s({2, 2}, {0, 1, 1, 0})}, {Floats({2, 4}, {0, 1, 2, 3, 0, 0, 0, 0})}},
      {"PADV2", {}, {row, margins, Floats({1}, {9})}, {Floats({1, 6}, {9, 9, 1, 2, 3, 9})}},
      {"MIRROR_PAD", {"MirrorPad", {0}}, {row, margins}, {Floats({1, 6}, {3, 2, 1, 2, 3, 2})}},
      {"MIRROR_PAD", {"MirrorPad", {1}}, {row, margins}, {Floats({1, 6}, {2, 1, 1, 2, 3, 3})}},
      {"DYNAMIC_UPDATE_SLICE",
       {},
       {x, Floats({1, 2}, {8, 9}), List({-4, 7})},
       {Floats({2, 3}, {0, 8, 9, 3, 4, 5})}},
  };
}

std::vector<OperatorCase> IndexingCases() {
  const Tensor x = Counting({2, 3});
  const Tensor words = Make<std::string>({3}, {"zero", "", "two"});
  const Tensor on = Floats({}, {5});
  const Tensor off = Floats({}, {1});
  return {
      {"GATHER", {"Gather", {1, 0}}, {x, List({2, 0})}, {Floats({2, 2}, {2, 0, 5, 3})}},
      {"GATHER", {"Gather", {1, -1}}, {x, Int32s({2, 1}, {2, 0})}, {Floats({2, 1}, {2, 3})}},
      {"GATHER", {}, {words, List({2, 1})}, {Make<std::string>({2}, {"two", ""})}},
      {"GATHER_ND", {}, {x, Int32s({2, 2}, {1, 2, 0, 1})}, {Floats({2}, {5, 1})}},
      {"EMBEDDING_LOOKUP", {}, {List({1}), x}, {Floats({1, 3}, {3, 4, 5})}},
      {"SCATTER_ND",
       {},
       {Int32s({3, 1}, {2, 0, 2}), Floats({3}, {1, 2, 3}), List({4})},
       {Floats({4}, {2, 0, 4, 0})}},
      {"SEGMENT_SUM",
       {},
       {Counting({3, 2}), List({0, 0, 2})},
       {Floats({3, 2}, {2, 4, 0, 0, 4, 5})}},
      {"SPARSE_TO_DENSE", {}, {List({0, 2}), List({3}), on, off}, {Floats({3}, {5, 1, 5})}},
      {"SPARSE_TO_DENSE",
       {},
       {Int32s({2, 2}, {0, 1, 1, 0}), List({2, 2}), Floats({2}, {7, 8}), off},
       {Floats({2, 2}, {1, 7, 8, 1})}},
      {"ONE_HOT",
       {"OneHot", {-1}},
       {List({1, -1}), Number(2), on, off},
       {Floats({2, 2}, {1, 5, 1, 1})}},
      {"ONE_HOT", {"OneHot", {0}}, {List({1}), Number(2), on, off}, {Floats({2, 1}, {1, 5})}},
      {"TOPK_V2",
       {},
       {Floats({1, 4}, {3, 9, 1, 9}), Number(3)},
       {Floats({1, 3}, {9, 9, 3}), Int32s({1, 3}, {1, 3, 0})}},
      {"UNIQUE", {}, {List({4, 2, 4, 1})}, {List({4, 2, 1}), List({0, 1, 0, 2})}},
      {"WHERE",
       {},
       {Bools({2, 2}, {false, true, true, true})},
       {Make<int64_t>({3, 2}, {0, 1, 1, 0, 1, 1})}},
      {"REVERSE_SEQUENCE",
       {"ReverseSequence", {1, 0}},
       {x, List({2, 3})},
       {Floats({2, 3}, {1, 0, 2, 5, 4, 3})}},
  };
}

}  // namespace troupe::test
