#include "kernels/simd/elementwise.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <memory>
#include <numeric>

#include "graph/dims.h"
#include "kernels/simd/bound_by.h"
#include "kernels/simd/families.h"

namespace troupe::simd {
namespace {

// Rows shorter than this are joined, since their tails and loop overhead would dominate.
constexpr int64_t kShortRow = 64;
constexpr int64_t kWidestVector = 16;
constexpr int64_t kMaxJoinedRow = kShortRow * kWidestVector;

class BoundMap final : public BoundKernel {
 public:
  BoundMap(const MapFunction& function, const NodeView& node, const Shape& output,
           absl::Span<const Shape* const> inputs)
      : run_(function.run),
        element_ns_(function.element_ns),
        broadcasting_(output, inputs),
        num_inputs_(node.num_inputs()),
        output_size_(SizeOf(function.output)) {
    for (int i = 0; i < num_inputs_; ++i) {
      input_sizes_[i] = SizeOf(function.inputs[i]);
      if (function.inputs[i] == function.output && Product(*inputs[i]) == Product(output)) {
        in_place_operands |= Operands(i);
      }
    }
    for (int i = 0; i < 2; ++i) parameters_[i] = node.attributes().Float(function.parameters[i]);
  }

  absl::Status Run(KernelContext& context) const override {
    broadcasting_.ForEachBlock(context, element_ns_, [&](const BroadcastBlock& place) {
      MapBlock block = {
          .output = context.output(0).mutable_data<std::byte>() + place.offset * output_size_,
          .rows = place.rows,
          .columns = place.columns,
          .parameters = parameters_};
      for (int i = 0; i < num_inputs_; ++i) {
        const auto [offset, row_stride, step] = place.operands[i];
        block.operands[i] = {context.input(i).data<std::byte>() + offset * input_sizes_[i],
                             row_stride, step};
      }
      if (block.columns < kShortRow && block.rows > 1) RunJoinedRows(block);
      if (block.rows > 0) run_(block);
    });
    return absl::OkStatus();
  }

 private:
  bool CanJoinRows(const MapBlock& block) const {
    return std::ranges::all_of(block.operands, [&](const MapBlock::Operand& operand) {
      return operand.row_stride == 0 || (operand.step == 1 && operand.row_stride == block.columns);
    });
  }

  // Joins rows until they fill whole vectors, by tiling any operand that is the same for each row,
  // such as a bias. Leaves the rows that remain in `block`.
  void RunJoinedRows(MapBlock& block) const {
    int64_t count = kWidestVector / std::gcd(block.columns, kWidestVector);
    while (count * block.columns < 2 * kShortRow) count *= 2;
    if (block.rows < 4 * count || !CanJoinRows(block)) return;

    alignas(64) std::byte tiles[kMaxElementwiseOperands][kMaxJoinedRow * sizeof(float)];
    MapBlock joined = block;
    joined.rows /= count;
    joined.columns *= count;
    const int64_t done = joined.rows * count;
    for (int i = 0; i < num_inputs_; ++i) {
      MapBlock::Operand& operand = block.operands[i];
      if (operand.row_stride == 0 && operand.step == 1) {
        const size_t bytes = block.columns * input_sizes_[i];
        for (int64_t j = 0; j < count; ++j) std::memcpy(tiles[i] + j * bytes, operand.data, bytes);
        joined.operands[i].data = tiles[i];
      }
      joined.operands[i].row_stride *= count;
      operand.data =
          static_cast<const std::byte*>(operand.data) + done * operand.row_stride * input_sizes_[i];
    }
    run_(joined);
    block.output = static_cast<std::byte*>(block.output) + done * block.columns * output_size_;
    block.rows -= done;
  }

  void (*run_)(const MapBlock&);
  double element_ns_;
  Broadcasting broadcasting_;
  int num_inputs_;
  size_t output_size_;
  std::array<size_t, kMaxElementwiseOperands> input_sizes_ = {};
  std::array<float, 2> parameters_ = {};
};

const MapFunction* FindMap(const PackContext& node) {
  if (node.num_inputs() > kMaxElementwiseOperands) return nullptr;
  std::array<DType, kMaxElementwiseOperands> inputs = {};
  for (int i = 0; i < node.num_inputs(); ++i) {
    if (!node.has_input(i) || node.input(i).quantization) return nullptr;
    inputs[i] = node.input(i).dtype;
  }
  const bool is_tanh_gelu = node.attributes().String("approximate") == "tanh";
  const std::string_view op = is_tanh_gelu ? kTanhGeluMap : node.node().op_name();
  for (const MapFunction& map : (node.num_inputs() == 1 ? UnaryMaps : BinaryMaps)(node.isa())) {
    if (map.op == op && map.inputs == inputs && map.output == node.output(0).dtype) return &map;
  }
  return nullptr;
}

absl::StatusOr<std::unique_ptr<Kernel>> PackMap(PackContext& context) {
  const MapFunction* function = context.node().op->elementwise ? FindMap(context) : nullptr;
  if (function == nullptr) return nullptr;
  return KernelBoundBy([function](const NodeView& node) {
    std::array<Shape, kMaxElementwiseOperands> shapes;
    for (int i = 0; i < node.num_inputs(); ++i) shapes[i] = node.input_shape(i);
    const Shape* inputs[] = {&shapes[0], &shapes[1], &shapes[2]};
    return std::make_unique<BoundMap>(*function, node, node.output_shape(0),
                                      absl::MakeSpan(inputs, node.num_inputs()));
  });
}

constexpr Entry kElementwiseKernels[] = {{kAnyOp, PackMap}};

}  // namespace

absl::Span<const Entry> ElementwiseKernels() { return kElementwiseKernels; }

}  // namespace troupe::simd
