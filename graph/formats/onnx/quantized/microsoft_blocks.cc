// ONNX Runtime's operators on weights that are quantised in blocks.
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "graph/base/dims.h"
#include "graph/formats/lowering/block_weights.h"
#include "graph/formats/onnx/rules/rules.h"

namespace troupe::onnx {
namespace {

// The levels of bitsandbytes' two types, FP4 and NF4.
constexpr float kBnb4Levels[2][16] = {
    {0, 1.f / 192, 2.f / 3, 1, 1.f / 3, 1.f / 2, 1.f / 6, 1.f / 4,  //
     -0.f, -1.f / 192, -2.f / 3, -1, -1.f / 3, -1.f / 2, -1.f / 6, -1.f / 4},
    {-1, -0.6961928f, -0.52507305f, -0.39491749f, -0.28444138f, -0.18477343f, -0.091050036f, 0,
     0.0795803f, 0.1609302f, 0.2461123f, 0.33791524f, 0.44070983f, 0.562617f, 0.72295684f, 1}};

// The sizes of a matrix in blocks: `rows` of `size` integers.
struct BlockSizes {
  absl::Status Check() const {
    constexpr int64_t kMost = int64_t{1} << 31;
    if (bits != 2 && bits != 4 && bits != 8) return Invalid("bits must be 2, 4 or 8, not ", bits);
    if (rows < 1 || size < 1 || block < 1 || rows > kMost || size > kMost || block > kMost) {
      return Invalid("N ", rows, ", K ", size, " and block_size ", block,
                     " must be from 1 to 2^31");
    }
    return absl::OkStatus();
  }
  int64_t blocks() const { return (size + block - 1) / block; }
  Attributes AsAttributes(int64_t zero_point) const {
    return {{"bits", bits}, {"size", size}, {"block", block}, {"zero_point", zero_point}};
  }

  int64_t bits;
  int64_t rows;
  int64_t size;
  int64_t block;
};

// Zero points are packed as the weights are. This gives each a byte.
Value UnpackedZeroPoints(Emitter& e, Value packed, int64_t bits, int64_t count) {
  if (bits == 8) return packed;
  const int64_t per_byte = 8 / bits;
  const Value index = e.Iota(e.Index(count));
  const Value bytes = e.Gather(packed, e.Div(index, e.Index(per_byte)), -1);
  const Value shifts = e.Mul(e.Op("Mod", {index, e.Index(per_byte)}), e.Index(bits));
  return e.Op("BitwiseAnd", {e.Op("ShiftRight", {bytes, e.Cast(shifts, DType::kUInt8)}),
                             e.Like(packed, (1 << bits) - 1)});
}

// Multiplies the first input by float32 weights that are stored as [N, K].
Value ByTransposed(Lowering& n, Value weights, int64_t input_block = 0, Value bias = {}) {
  Value x = n.Cast(n.Input(0), DType::kFloat32);
  if (input_block > 0) x = n.Op("RoundBlocks", {x}, {{"block", input_block}});
  Value y = n.Op("MatMul", {x, weights}, {{"transpose_b", true}});
  if (!bias.is_left_out()) y = n.Add(y, n.Cast(bias, DType::kFloat32));
  return n.Cast(y, n.DTypeOf(n.Input(0)));
}

// Accuracy levels 1 to 3 allow less than float32 and do not require it. At level 4, ONNX Runtime
// rounds the input to 8 bits in the weights' blocks.
Lowered LowerMatMulNBits(Lowering& n) {
  const BlockSizes sizes = {n.Int("bits", 4), n.Int("N"), n.Int("K"), n.Int("block_size")};
  TROUPE_RETURN_IF_ERROR(sizes.Check());
  if (n.Int("weight_prepacked", 0) != 0) return Unsupported("weights that are packed for a GPU");
  const auto by_rows = [&](int input) { return n.Regroup(n.Input(input), {sizes.rows, -1}); };
  const Value scales = n.Cast(by_rows(2), DType::kFloat32);
  std::vector<Value> operands = {by_rows(1), scales, Value(), Value()};
  Attributes attributes = sizes.AsAttributes(1 << (sizes.bits - 1));
  if (n.has_input(3) && n.DTypeOf(n.Input(3)) == DType::kUInt8) {
    operands[2] = UnpackedZeroPoints(n, by_rows(3), sizes.bits, sizes.blocks());
  } else if (n.has_input(3)) {
    operands[3] = n.Op("Neg", {n.Mul(n.Cast(by_rows(3), DType::kFloat32), scales)});
    attributes.Set({"zero_point", 0});
  }
  // g_idx names the block of each weight of a row, which makes every weight a block of its own.
  if (n.has_input(4)) {
    const Value blocks = n.Slice(n.Input(4), 0, n.Ints({0}), n.Ints({sizes.size}));
    for (size_t i = 1; i < operands.size(); ++i) {
      if (!operands[i].is_left_out()) operands[i] = n.Gather(operands[i], blocks, 1);
    }
    attributes.Set({"block", 1});
  }
  const bool rounds =
      n.Int("accuracy_level", 0) == 4 && !n.has_input(4) && operands[3].is_left_out();
  return ByTransposed(n, n.Op("DequantizeBlocks", operands, std::move(attributes)),
                      rounds ? sizes.block : 0, n.OptionalInput(5));
}

// The matrix is flattened, so its blocks may cross rows. The high half of each byte comes first.
Lowered LowerMatMulBnb4(Lowering& n) {
  n.Ignore("training_mode");
  const BlockSizes matrix = {4, n.Int("N"), n.Int("K"), n.Int("block_size")};
  TROUPE_RETURN_IF_ERROR(matrix.Check());
  const int64_t type = n.Int("quant_type");
  if (type != 0 && type != 1) return Invalid("quant_type must be 0 or 1, not ", type);
  const bool crosses_rows = matrix.size % matrix.block != 0 || matrix.size % 2 != 0;
  const BlockSizes stored =
      crosses_rows ? BlockSizes{4, 1, matrix.rows * matrix.size, matrix.block} : matrix;
  const Value bytes = n.Regroup(n.Input(1), {stored.rows, -1});
  const Value swapped = n.Op("BitwiseOr", {n.Op("ShiftLeft", {bytes, n.Like(bytes, 4)}),
                                           n.Op("ShiftRight", {bytes, n.Like(bytes, 4)})});
  Attributes attributes = stored.AsAttributes(0);
  attributes.Set({"levels", Attribute::Floats(kBnb4Levels[type], kBnb4Levels[type] + 16)});
  const Value scales = n.Cast(n.Regroup(n.Input(2), {stored.rows, -1}), DType::kFloat32);
  Value weights = n.Op("DequantizeBlocks", {swapped, scales}, std::move(attributes));
  if (crosses_rows) weights = n.Regroup(weights, {matrix.rows, matrix.size});
  return ByTransposed(n, n.Flag("transB", true) ? weights : n.Transpose(weights, {1, 0}));
}

// A uint8 table is packed along its last axis.
absl::StatusOr<Value> DequantizedPackedTable(Lowering& n, int64_t block) {
  const int64_t bits = n.Int("bits", 4);
  const std::optional<int64_t> bytes = n.KnownDim(n.Input(0), -1);
  if (!bytes) return Unsupported("the table's last size must be known");
  TROUPE_RETURN_IF_ERROR((BlockSizes{bits, 1, *bytes, block}.Check()));
  const BlockSizes sizes = {bits, 1, *bytes * 8 / bits, block};
  const Value zero_points =
      n.has_input(3) ? UnpackedZeroPoints(n, n.Input(3), bits, sizes.blocks()) : Value();
  return n.Op("DequantizeBlocks", {n.Input(0), n.Cast(n.Input(2), DType::kFloat32), zero_points},
              sizes.AsAttributes(1 << (bits - 1)))[0];
}

Lowered LowerGatherBlockQuantized(Lowering& n) {
  TROUPE_ASSIGN_OR_RETURN(const int rank, n.RankOfInput(0, 1));
  TROUPE_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(n.Int("quantize_axis", 1), rank));
  const int64_t block = n.Int("block_size", 128);
  const Tensor* const constant = n.builder().ConstantOf(n.Input(0));
  Value table;
  if (const NarrowType* narrow = n.NarrowTypeOf(0)) {
    if (constant == nullptr || !narrow->is_integer())
      return Unsupported("a table of ", narrow->name, " must be of integers, and constant");
    n.Ignore("bits");
    TROUPE_ASSIGN_OR_RETURN(
        table, DequantizedBlocks(n, *constant, axis, block, n.Input(2), n.OptionalInput(3)));
  } else {
    if (axis != rank - 1) return Invalid("a uint8 table must be quantised along its last axis");
    TROUPE_ASSIGN_OR_RETURN(table, DequantizedPackedTable(n, block));
  }
  return n.Cast(n.Gather(table, n.Input(1), n.Int("gather_axis", 0)), n.DTypeOf(n.Input(2)));
}

constexpr Rule kMicrosoftBlockRules[] = {
    {"com.microsoft.GatherBlockQuantized", LowerGatherBlockQuantized},
    {"com.microsoft.MatMulBnb4", LowerMatMulBnb4},
    {"com.microsoft.MatMulNBits", LowerMatMulNBits},
};

}  // namespace

absl::Span<const Rule> MicrosoftBlockRules() { return kMicrosoftBlockRules; }

}  // namespace troupe::onnx
