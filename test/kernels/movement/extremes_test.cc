// Kernels at the largest sizes and ranks, and on work that would never end.
#include <sys/mman.h>

#include <memory>
#include <utility>

#include "absl/time/clock.h"
#include "graph/base/dims.h"
#include "graph/base/size_limits.h"
#include "graph/base/status.h"
#include "test/kernels/movement/examples.h"
#include "troupe/engine.h"

namespace troupe::test {
namespace {

constexpr int64_t TwoTo(int exponent) { return int64_t{1} << exponent; }

// Only the pages that are written take memory.
Tensor SparseZeros(DType dtype, Shape shape) {
  const size_t bytes = Product(shape) * SizeOf(dtype);
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  REQUIRE(data != MAP_FAILED);
  const std::shared_ptr<void> owner(data, [bytes](void* pages) { munmap(pages, bytes); });
  return Tensor::Wrap(dtype, std::move(shape), data, owner);
}

template <class T>
Tensor EndingInSeven(Shape shape) {
  Tensor tensor = SparseZeros(kDTypeOf<T>, std::move(shape));
  tensor.mutable_values<T>().back() = 7;
  return tensor;
}

// One operator under the highest limits. Its first operand is an input, and the others constants.
Graph GraphOfOne(std::string_view op, const std::vector<Tensor>& operands,
                 const Attributes& attributes) {
  GraphBuilder b({.limits = kHighestLimits});
  std::vector<Value> values = {b.Input("x", operands[0].type())};
  for (size_t i = 1; i < operands.size(); ++i) {
    values.push_back(operands[i].dtype() == DType::kUnknown ? Value() : b.Constant(operands[i]));
  }
  b.Output("y", b.Op(op, values, attributes));
  return Must(b.Finish());
}

absl::StatusOr<Outputs> RunOnEngine(std::string_view op, const std::vector<Tensor>& operands,
                                    const Attributes& attributes = {},
                                    absl::Duration timeout = absl::InfiniteDuration()) {
  Engine engine;
  const Executor executor = Must(engine.Prepare(GraphOfOne(op, operands, attributes)));
  return executor.Run({{"x", operands[0]}}, {.deadline = absl::Now() + timeout});
}

// The result's last element must be 7, and the others zeros.
void CheckEndsInSeven(std::string_view op, const std::vector<Tensor>& operands,
                      const Attributes& attributes = {}) {
  INFO(op);
  const std::vector<double> actual = ToDoubles(Must(RunOnEngine(op, operands, attributes))[0]);
  std::vector<double> expected(actual.size() - 1, 0);
  expected.push_back(7);
  CHECK(actual == expected);
}

TEST_CASE("Kernels reach elements past 2^32") {
  const Tensor line = EndingInSeven<uint8_t>({TwoTo(32) + 1});
  CheckEndsInSeven("Gather", {line, Ints({0, TwoTo(31), TwoTo(32)})});
  CheckEndsInSeven("GatherElements", {line, Ints({0, -1})});
  CheckEndsInSeven("Slice", {line, Ints({0}), Ints({INT64_MAX}), Tensor(), Ints({TwoTo(30)})});
  CheckEndsInSeven("Pad", {line, Ints({1 - TwoTo(32), 0})});
  CheckEndsInSeven("Resize", {line, Ints({3})}, {{"coordinates", "align_corners"}});

  const Shape image = {1, TwoTo(23) + 1, 512};
  const Attribute window = {"window", {2}};
  const Attribute dilations = {"dilations", {TwoTo(23)}};
  const Tensor floats = EndingInSeven<float>(image);
  CheckEndsInSeven("Gather", {floats, Ints({0, -1})}, {{"axis", 1}});
  CheckEndsInSeven("MaxPool", {floats}, {window, dilations});
  CheckEndsInSeven("MaxPool", {EndingInSeven<uint8_t>(image)}, {window, dilations});
  CheckEndsInSeven("Conv", {floats, Make({512, 2, 1}, std::vector<float>(1024, 1))},
                   {dilations, {"groups", 512}});
  CheckEndsInSeven("Conv", {floats, Make({1, 1, 512}, std::vector<float>(512, 1))},
                   {{"strides", {TwoTo(22)}}});
}

TEST_CASE("Resize tells apart samples that float32 cannot") {
  Tensor x = SparseZeros(DType::kUInt8, {TwoTo(29)});
  x.mutable_data<uint8_t>()[383 * TwoTo(22) / 3] = 7;  // Under the last of 384 samples.
  CheckEndsInSeven("Resize", {x, Tensor(), F32({1}, {0x3p-22})},
                   {{"coordinates", "asymmetric"}, {"rounding", "floor"}});
}

TEST_CASE("Resize never holds more than its operand or its result") {
  const Tensor row = Make<double>({1, TwoTo(15)}, std::vector<double>(TwoTo(15), 7));
  CHECK_CLOSE(Must(RunOnEngine("Resize", {row, Ints({TwoTo(15), 1})}))[0],
              Must(row.Reshaped({TwoTo(15), 1})));
}

TEST_CASE("Kernels take the highest rank") {
  Random random(1);
  const Tensor x = random.Floats(Shape(kMaxRank, 2));
  Shape alternating(kMaxRank, 1);
  std::vector<int64_t> odd_axes;
  for (int axis = 1; axis < kMaxRank; axis += 2) {
    alternating[axis] = 2;
    odd_axes.push_back(axis);
  }
  const Tensor small = random.Floats(alternating);
  const auto check = [](std::string_view op, const std::vector<Tensor>& operands,
                        const Attributes& attributes = {}) {
    INFO(op);
    CheckKernels(GraphOfOne(op, operands, attributes), {operands[0]}, 1e-5);
  };
  check("Transpose", {x}, {{"perm", RandomPermutation(random, kMaxRank)}});
  check("Add", {x, small});
  check("ReduceSum", {x, Ints(odd_axes)});
  check("Tile", {small, Ints({alternating.rbegin(), alternating.rend()})});
}

TEST_CASE("A kernel with hours of work on small tensors stops at the deadline") {
  const auto check = [](std::string_view op, const std::vector<Tensor>& operands,
                        const Attributes& attributes) {
    INFO(op << " of " << Cat(operands[0].type()));
    CHECK(absl::IsDeadlineExceeded(
        RunOnEngine(op, operands, attributes, absl::Milliseconds(20)).status()));
  };
  for (const DType dtype : {DType::kFloat32, DType::kUInt8, DType::kFloat64}) {
    const Tensor line = SparseZeros(dtype, {1, TwoTo(22), 1});
    check("MaxPool", {line}, {{"window", {TwoTo(21)}}});
    check("MaxPool", {line}, {{"window", {TwoTo(22)}}, {"padding", "same"}});
  }
  check("Conv",
        {SparseZeros(DType::kFloat64, {1, TwoTo(21), 1}),
         SparseZeros(DType::kFloat64, {1, TwoTo(20), 1})},
        {});
}

}  // namespace
}  // namespace troupe::test
