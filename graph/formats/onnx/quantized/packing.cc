// Pack and Unpack, which store small codes in a stream of bits. The codes are first taken in
// groups, as the digits of one number each.
#include <bit>
#include <cstdint>
#include <iterator>

#include "graph/base/dims.h"
#include "graph/formats/onnx/rules/rules.h"

namespace troupe::onnx {
namespace {

struct CodeGroups {
  static absl::StatusOr<CodeGroups> Of(Lowering& n) {
    const bool has_bits = n.Has("bits");
    const int64_t bits = has_bits ? n.Int("bits") : 1;
    if (bits < 1 || bits > 8) return Invalid("bits must be from 1 to 8, not ", bits);
    CodeGroups groups = {.radix = has_bits ? int64_t{1} << bits : n.Int("radix")};
    const int64_t size = has_bits ? 1 : n.Int("group_size");
    int64_t range = 1;
    for (int64_t i = 0; i == 0 || i < size; ++i) {
      if (size < 1 || groups.radix < 2 || groups.radix > 256 || range > INT64_MAX / groups.radix)
        return Invalid("a group cannot have ", size, " codes of radix ", groups.radix);
      groups.place_values.push_back(range);
      range *= groups.radix;
    }
    groups.bits = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(range - 1)));
    return groups;
  }

  int64_t size() const { return std::ssize(place_values); }

  int64_t radix;
  IntList place_values;
  int64_t bits = 0;
};

Value DividedUp(Emitter& e, Value size, int64_t divisor) {
  return e.Div(e.Add(size, e.Index(divisor - 1)), e.Index(divisor));
}

// The last axis of the int64 tensor `x` is a stream of bits, in words of `from` bits with the
// lowest first. This cuts it into `count` words of `to` bits, padding it with zeros.
Value Rechunked(Emitter& e, Value x, int64_t from, int64_t to, Value count) {
  const int64_t most_sources = (to + 2 * from - 2) / from;
  const Value start = e.Mul(e.Iota(count), e.Index(to));
  const Value first = e.Div(start, e.Index(from));
  const Value skipped = e.Op("Mod", {start, e.Index(from)});
  x = e.Op("Pad", {x, e.Ints({0, most_sources}), Value(), e.Ints({-1})});
  Value y = e.Op("ShiftRight", {e.Gather(x, first, -1), skipped});
  for (int64_t i = 1; i < most_sources; ++i) {
    const Value source = e.Gather(x, e.Add(first, e.Index(i)), -1);
    y = e.Op("BitwiseOr", {y, e.Op("ShiftLeft", {source, e.Sub(e.Index(i * from), skipped)})});
  }
  return e.Op("BitwiseAnd", {y, e.Index(INT64_MAX >> (63 - to))});
}

absl::StatusOr<int64_t> BitsOfWord(DType dtype) {
  if (dtype == DType::kUInt8 || dtype == DType::kUInt32) return 8 * SizeOf(dtype);
  return Invalid("codes are packed into uint8 or uint32, not ", dtype);
}

Lowered LowerPack(Lowering& n) {
  TROUPE_ASSIGN_OR_RETURN(const CodeGroups groups, CodeGroups::Of(n));
  TROUPE_ASSIGN_OR_RETURN(const int rank, n.RankOfInput(0, 1));
  TROUPE_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(n.Int("axis", -1), rank));
  const DType stored = n.Type("output_type", DType::kUInt8);
  TROUPE_ASSIGN_OR_RETURN(const int64_t word, BitsOfWord(stored));
  const Value x = n.Cast(n.MoveAxis(n.Input(0), rank, axis, rank - 1), DType::kInt64);
  const Value count = DividedUp(n, n.SizeOf(x, -1), groups.size());
  const Value size = n.Ints({groups.size()});
  const Value digits = n.Reshape(n.WithLength(x, -1, n.Mul(count, size)),
                                 n.Concat({n.ShapeOf(x, 0, -1), count, size}));
  const Value numbers = n.Reduce("ReduceSum", n.Mul(digits, n.Ints(groups.place_values)),
                                 n.Ints({-1}), /*keep_dims=*/false);
  const Value words = DividedUp(n, n.Mul(count, n.Index(groups.bits)), word);
  return n.MoveAxis(n.Cast(Rechunked(n, numbers, groups.bits, word, words), stored), rank, rank - 1,
                    axis);
}

Lowered LowerUnpack(Lowering& n) {
  TROUPE_ASSIGN_OR_RETURN(const CodeGroups groups, CodeGroups::Of(n));
  TROUPE_ASSIGN_OR_RETURN(const int rank, n.RankOfInput(0, 1));
  TROUPE_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(n.Int("axis", -1), rank));
  TROUPE_ASSIGN_OR_RETURN(const int64_t word, BitsOfWord(n.DTypeOf(n.Input(0))));
  const Value x = n.Cast(n.MoveAxis(n.Input(0), rank, axis, rank - 1), DType::kInt64);
  const Value codes = n.AsSize(n.Input(1));
  const Value count = DividedUp(n, codes, groups.size());
  const Value numbers = n.Unsqueeze(Rechunked(n, x, word, groups.bits, count), {-1});
  const Value digits =
      n.Op("Mod", {n.Div(numbers, n.Ints(groups.place_values)), n.Index(groups.radix)});
  const Value padded =
      n.Reshape(n.Cast(digits, DType::kUInt8),
                n.Concat({n.ShapeOf(x, 0, -1), n.Mul(count, n.Index(groups.size()))}));
  return n.MoveAxis(n.Slice(padded, -1, n.Ints({0}), codes), rank, rank - 1, axis);
}

constexpr Rule kPackingRules[] = {{"Pack", LowerPack}, {"Unpack", LowerUnpack}};

}  // namespace

absl::Span<const Rule> PackingRules() { return kPackingRules; }

}  // namespace troupe::onnx
