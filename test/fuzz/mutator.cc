#include "test/fuzz/mutator.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <utility>

namespace troupe::fuzz {
namespace {

constexpr size_t kExamplesPerPlace = 512;

constexpr float kAwkwardFloats[] = {
    0,    -0.0f, 1,     -1,    0.5, 2,       3,       255,          65536,    1e-3f,    1e-9f,
    1e9f, -1e9f, 1e19f, 1e30f, NAN, FLT_MIN, FLT_MAX, FLT_TRUE_MIN, INFINITY, -INFINITY};

bool HasParts(const Part& part) {
  return part.kind == Part::Kind::kList || part.kind == Part::Kind::kRecord;
}

// Changing a name seldom leads anywhere new.
bool IsDull(const Part& part) { return part.field == "name"; }

}  // namespace

void Mutator::Mutate(Part& root, uint32_t seed) {
  random_.seed(seed);
  std::vector<Part*> all;
  do {
    all.clear();
    root.Flatten(all);
    for (int i = 0; i < 8; ++i) Remember(*AnyOf(all));
    Part* part = AnyOf(all);
    // Prefer leaves, since changing a whole record or list more often gets the file refused.
    for (int i = 0; i < 2 && (HasParts(*part) || IsDull(*part)); ++i) part = AnyOf(all);
    if (OneIn(4)) part = AnyOf(all);
    if (HasParts(*part)) {
      ChangeParts(*part);
    } else if (OneIn(3)) {
      ChangeAllAlike(*part, all);
    } else {
      ChangeLeaf(*part);
    }
  } while (OneIn(4));
}

// Each leaf is kept once, so that a rare operator is drawn as often as a common one.
void Mutator::Remember(const Part& part) {
  std::vector<Part>& examples = examples_[PlaceOf(part)];
  const auto is_same = [&](const Part& other) {
    return other.number == part.number && other.bytes == part.bytes;
  };
  if (!HasParts(part) && std::ranges::any_of(examples, is_same)) return;
  if (examples.size() < kExamplesPerPlace) {
    examples.push_back(part);
  } else {
    AnyOf(examples) = part;
  }
}

const Part& Mutator::Counterpart(const Part& part) {
  const std::vector<Part>& examples = examples_[PlaceOf(part)];
  return examples.empty() ? part : AnyOf(examples);
}

int64_t Mutator::IntegerFor(int64_t old) {
  constexpr int kEdges[] = {4, 5, 6, 7, 8, 12, 15, 16, 20, 24, 30, 31, 31, 32, 62, 63, 63};
  const uint64_t bits = old;  // So that sums wrap.
  switch (Below(6)) {
    case 0:
      return static_cast<int64_t>(bits + Below(2) * 2 - 1);
    case 1:
      return static_cast<int64_t>(Below(3)) - 1;
    case 2:
      return static_cast<int64_t>(Below(12)) - 3;
    case 3:
      return static_cast<int64_t>(OneIn(4) ? -bits : Below(OneIn(2) ? 40 : 300));
    default:
      const uint64_t edge = (uint64_t{1} << AnyOf(kEdges)) - Below(2);
      return static_cast<int64_t>(OneIn(4) ? -edge : edge);
  }
}

int64_t Mutator::FloatBits() { return std::bit_cast<int32_t>(AnyOf(kAwkwardFloats)); }

void Mutator::ChangeLeaf(Part& leaf) {
  if (leaf.kind == Part::Kind::kData && !OneIn(8)) return ChangeData(leaf.bytes);
  if (leaf.kind == Part::Kind::kText && OneIn(8)) {
    const size_t size = leaf.bytes.size();
    leaf.bytes.resize(size + 8);
    leaf.bytes.resize(
        LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(leaf.bytes.data()), size, size + 8));
  } else if (leaf.kind == Part::Kind::kInteger && !OneIn(5)) {
    leaf.number = IntegerFor(leaf.number);
  } else if (leaf.kind == Part::Kind::kFloat && !OneIn(5)) {
    leaf.number = FloatBits();
  } else {
    leaf = Part(Counterpart(leaf));
  }
}

// The type of the elements is a guess.
void Mutator::ChangeData(std::string& data) {
  constexpr size_t kWidths[] = {1, 4, 4, 8, 8};
  size_t width = AnyOf(kWidths);
  while (data.size() % width != 0) width /= 2;
  if (data.empty() || OneIn(16)) {
    data += data;
    return;
  }
  const size_t at = Below(data.size() / width) * width;
  int64_t element = 0;
  std::memcpy(&element, &data[at], width);
  element = width == sizeof(float) && OneIn(2) ? FloatBits() : IntegerFor(element);
  const size_t end = OneIn(8) ? data.size() : at + width;
  for (size_t i = at; i < end; i += width) std::memcpy(&data[i], &element, width);
}

void Mutator::ChangeParts(Part& whole) {
  std::vector<Part>& parts = whole.parts;
  const Part other = Counterpart(whole);
  const auto anywhere = [&](size_t places) { return parts.begin() + Below(places); };
  const size_t choice = Below(6);
  if (parts.empty() || choice <= 1) {
    // Each member of a union has fields of its own.
    if (other.parts.empty() || other.number != whole.number) return;
    parts.insert(OneIn(2) ? parts.end() : anywhere(parts.size() + 1), AnyOf(other.parts));
  } else if (choice == 2) {
    parts.erase(anywhere(parts.size()));
  } else if (choice == 3) {
    const auto original = anywhere(parts.size());
    parts.insert(original, OneIn(8) ? Below(12) : 1, Part(*original));
  } else if (choice == 4) {
    std::iter_swap(anywhere(parts.size()), anywhere(parts.size()));
  } else {
    whole = other;
  }
}

// Gives the same new value to all parts that are like `leaf`. A size or a type that several tensors
// must share gets past the importer's checks only if all of them change.
void Mutator::ChangeAllAlike(Part& leaf, const std::vector<Part*>& all) {
  const Part before = leaf;
  ChangeLeaf(leaf);
  const auto is_size = [](const Part& part) {
    return part.field.starts_with("shape") || part.field.starts_with("dim") || part.record == "Dim";
  };
  for (Part* part : all) {
    const bool is_alike = part->field == before.field || (is_size(*part) && is_size(before));
    if (is_alike && part->kind == before.kind && part->number == before.number &&
        part->bytes == before.bytes) {
      part->number = leaf.number;
      part->bytes = leaf.bytes;
    }
  }
}

}  // namespace troupe::fuzz
