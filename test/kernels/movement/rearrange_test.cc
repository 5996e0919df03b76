#include "test/kernels/movement/examples.h"

namespace troupe::test {
namespace {

TEST_CASE("Views change only the shape") {
  const Tensor x = Counting({2, 1, 3});
  CheckExamples({
      {"Reshape", {x, Ints({3, -1})}, {}, {Counting({3, 2})}},
      {"Reshape", {x, Ints({0, -1})}, {{"copy_zeros", 1}}, {Counting({2, 3})}},
      {"Reshape", {Counting({0, 6}), Ints({0, 2, -1})}, {{"copy_zeros", 1}}, {Counting({0, 2, 3})}},
      {"Reshape", {Counting({0, 6}), Ints({4, 0})}, {}, {Counting({4, 0})}},
      {"Reshape", {Counting({1}), Ints({})}, {}, {Counting({})}},
      {"Flatten", {x}, {{"axis", -1}}, {Counting({2, 3})}},
      {"Flatten", {x}, {{"axis", 3}}, {Counting({6, 1})}},
      {"Squeeze", {x}, {}, {Counting({2, 3})}},
      {"Squeeze", {x, Ints({})}, {}, {x}},
      {"Unsqueeze", {x, Ints({-1, 0})}, {}, {Counting({1, 2, 1, 3, 1})}},
      {"Shape", {x}, {{"start", -2}}, {Ints({1, 3})}},
      {"Shape", {Counting({0, 4})}, {{"end", 9}}, {Ints({0, 4})}},
      {"Size", {x}, {}, {I64({}, {6})}},
  });
  CheckRefusals({
      {"Reshape", {x, Ints({4, -1})}, {}, "cannot reshape"},
      {"Reshape", {x, Ints({-1, -1})}, {}, "only one -1"},
      {"Reshape", {x, Ints({INT64_MAX, 2})}, {}, "cannot reshape"},
      {"Reshape", {x, x}, {}, "int32 or int64"},
      {"Squeeze", {x, Ints({0})}, {}, "cannot squeeze axis 0"},
  });
}

TEST_CASE("Elements are rearranged") {
  const Tensor x = Counting({2, 3});
  const Tensor pixel = Counting({1, 1, 1, 8});
  const Tensor crd = F32({1, 2, 2, 2}, {0, 4, 1, 5, 2, 6, 3, 7});
  CheckExamples({
      {"Transpose", {x}, {}, {F32({3, 2}, {0, 3, 1, 4, 2, 5})}},
      {"Transpose",
       {Counting({2, 2, 2})},
       {{"perm", {1, 2, 0}}},
       {F32({2, 2, 2}, {0, 4, 1, 5, 2, 6, 3, 7})}},
      {"Concat",
       {x, Counting({2, 0}), Counting({2, 1})},
       {{"axis", -1}},
       {F32({2, 4}, {0, 1, 2, 0, 3, 4, 5, 1})}},
      {"Concat", {Strings({"a"}), Strings({"b", "c"})}, {}, {Strings({"a", "b", "c"})}},
      {"Split", {x}, {{"axis", 1}, {"count", 2}}, {F32({2, 2}, {0, 1, 3, 4}), F32({2, 1}, {2, 5})}},
      {"Split", {x, Ints({0, -1})}, {{"count", 2}}, {Counting({0, 3}), x}},
      {"DepthToSpace", {pixel}, {{"block", 2}}, {Counting({1, 2, 2, 2})}},
      {"DepthToSpace", {pixel}, {{"block", 2}, {"mode", "crd"}}, {crd}},
      {"SpaceToDepth", {crd}, {{"block", 2}, {"mode", "crd"}}, {pixel}},
      {"SpaceToDepth",
       {Counting({1, 2, 4, 1})},
       {{"block", 2}},
       {F32({1, 1, 2, 4}, {0, 1, 4, 5, 2, 3, 6, 7})}},
      {"ReverseSequence", {x, Ints({2, 1, 0})}, {}, {F32({2, 3}, {3, 1, 2, 0, 4, 5})}},
      {"Trilu", {x, Ints({1})}, {}, {F32({2, 3}, {0, 1, 2, 0, 0, 5})}},
      {"Trilu", {x}, {{"lower", 1}}, {F32({2, 3}, {0, 0, 0, 3, 4, 0})}},
  });
  CheckRefusals({
      {"Transpose", {x}, {{"perm", {0, 0}}}, "perm"},
      {"Concat", {x, Counting({2, 2})}, {}, "cannot join"},
      {"Split", {x, Ints({1, 2})}, {{"count", 2}}, "add up to 3"},
      {"DepthToSpace", {pixel}, {{"block", 3}}, "multiple of 9"},
      {"ReverseSequence", {x, Ints({3, 1, 0})}, {}, "length of 3"},
  });
}

TEST_CASE("Regions are cut out and filled in") {
  const Tensor x = Counting({2, 3});
  const Tensor line = Counting({3});
  const Tensor wide = Ints({4, 1});
  CheckExamples({
      {"Slice", {x, Ints({1}), Ints({INT64_MAX})}, {}, {F32({1, 3}, {3, 4, 5})}},
      {"Slice",
       {x, Ints({-1}), Ints({INT64_MIN}), Ints({-1}), Ints({-2})},
       {},
       {F32({2, 2}, {2, 0, 5, 3})}},
      {"Slice", {line, Ints({9}), Ints({0}), Tensor(), Ints({INT64_MIN})}, {}, {F32({1}, {2})}},
      {"Slice", {line, Ints({2}), Ints({1})}, {}, {Counting({0})}},
      {"Pad", {x, Ints({1, -1}), F32({}, {9}), Ints({1})}, {}, {F32({2, 3}, {9, 0, 1, 9, 3, 4})}},
      {"Pad", {Strings({"a"}), Ints({1, 0})}, {}, {Strings({"", "a"})}},
      {"Pad", {Counting({0}), Ints({1, 1})}, {}, {F32({2}, {0, 0})}},
      {"Pad", {line, wide}, {{"mode", "reflect"}}, {F32({8}, {0, 1, 2, 1, 0, 1, 2, 1})}},
      {"Pad", {line, wide}, {{"mode", "symmetric"}}, {F32({8}, {2, 2, 1, 0, 0, 1, 2, 2})}},
      {"Pad", {line, wide}, {{"mode", "edge"}}, {F32({8}, {0, 0, 0, 0, 0, 1, 2, 2})}},
      {"Pad", {line, wide}, {{"mode", "wrap"}}, {F32({8}, {2, 0, 1, 2, 0, 1, 2, 0})}},
      {"Expand", {Counting({2, 1}), Ints({1, 1, 2})}, {}, {F32({1, 2, 2}, {0, 0, 1, 1})}},
      {"Tile", {Counting({2, 1}), Ints({2, 2})}, {}, {F32({4, 2}, {0, 0, 1, 1, 0, 0, 1, 1})}},
      {"Range", {I64({}, {5}), I64({}, {0}), I64({}, {-2})}, {}, {Ints({5, 3, 1})}},
      {"Range",
       {I64({}, {INT64_MIN}), I64({}, {INT64_MAX}), I64({}, {INT64_MAX})},
       {},
       {Ints({INT64_MIN, -1, INT64_MAX - 1})}},
      {"Range", {F32({}, {1}), F32({}, {2.1}), F32({}, {0.5})}, {}, {F32({3}, {1, 1.5, 2})}},
  });
  CheckRefusals({
      {"Slice", {line, Ints({0}), Ints({1}), Tensor(), Ints({0})}, {}, "step along axis 0 is 0"},
      {"Slice", {x, Ints({0}), Ints({1, 1})}, {}, "differ in length"},
      {"Pad", {line, Ints({-2, -2})}, {}, "too small"},
      {"Pad", {line, Ints({INT64_MAX, 1})}, {}, "out of range"},
      {"Pad", {Counting({0}), wide}, {{"mode", "edge"}}, "too small"},
      {"Tile", {line, Ints({-1})}, {}, "negative"},
      {"Range", {F32({}, {0}), F32({}, {1}), F32({}, {0})}, {}, "cannot count"},
  });
}

TEST_CASE("Inference follows shape arithmetic") {
  GraphBuilder b;
  const Value x = b.Input("x", DType::kFloat32, {"batch", "seq", 384});
  const Value shape = b.Op("Shape", {x});
  const Value batch = b.Op("Gather", {shape, b.Constant(I64({}, {0}))});
  const Value seq = b.Op("Slice", {shape, b.Ints({1}), b.Ints({2})});
  const Value heads = b.Concat({b.Op("Unsqueeze", {batch, b.Ints({0})}), b.Ints({-1, 12, 32})}, 0);
  const Value unknown = b.Input("sizes", DType::kInt64, {2});
  const Value one = b.Constant(I64({}, {1}));
  const Value pairs = b.Reshape(b.Concat({b.Ints({0}), seq, b.Ints({0, 0, 1, 2})}, 0), {-1, 2});
  const Value reversed = b.Op("Slice", {pairs, b.Ints({-1}), b.Ints({-9}), Value(), b.Ints({-1})});
  const Value pads = b.Reshape(b.Transpose(reversed, {1, 0}), {-1});
  const std::pair<Value, std::string_view> expectations[] = {
      {b.Op("Reshape", {x, heads}), "float32[batch,seq,12,32]"},
      {b.Op("Reshape", {x, unknown}), "float32[?,?]"},
      {b.Op("Reshape", {x, b.Concat({unknown, b.Ints({4})}, 0)}), "float32[?,?,4]"},
      {b.Op("Pad", {b.Input("z", DType::kFloat32, {5, "seq", 7}), pads}), "float32[8,seq,?]"},
      {b.Reshape(x, {-1, 384}), "float32[?,384]"},
      {b.Op("Expand", {one, b.Concat({seq, seq}, 0)}), "int64[seq,seq]"},
      {b.Op("Range", {b.Constant(I64({}, {0})), batch, one}), "int64[batch]"},
      {b.Op("Slice", {x, b.Ints({0}), seq, b.Ints({1})}), "float32[batch,seq,384]"},
  };
  REQUIRE_OK(b.status());
  for (const auto& [value, type] : expectations) CHECK(ToString(b.TypeOf(value)) == type);
}

}  // namespace
}  // namespace troupe::test
