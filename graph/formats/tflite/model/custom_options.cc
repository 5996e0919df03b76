#include "graph/formats/tflite/model/custom_options.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "flatbuffers/flexbuffers.h"

namespace troupe::tflite {
namespace {

// Parts of a FlexBuffer may overlap, so the time to verify one can be quadratic in its size.
constexpr size_t kMaxMapBytes = 16384;

bool IsWhole(flexbuffers::Reference item) { return item.IsIntOrUint() || item.IsBool(); }
bool IsText(flexbuffers::Reference item) { return item.IsString() || item.IsKey(); }

// A value is empty if no attribute can hold it. Each part is charged to the model's allowance
// before the next is copied.
using MaybeValue = absl::StatusOr<std::optional<Attribute::Value>>;

template <class List>
MaybeValue ListValue(Model& model, const List& list) {
  Attribute::Ints ints;
  Attribute::Floats floats;
  Attribute::Strings strings;
  for (size_t i = 0; i < list.size(); ++i) {
    const flexbuffers::Reference item = list[i];
    const std::string_view text = IsText(item) ? item.AsKey() : "";
    TROUPE_RETURN_IF_ERROR(model.Spend(sizeof(std::string) + text.size()));
    if (IsWhole(item)) ints.push_back(item.AsInt64());
    if (IsWhole(item) || item.IsFloat()) floats.push_back(item.AsFloat());
    if (IsText(item)) strings.emplace_back(text);
  }
  if (ints.size() == list.size()) return ints;
  if (floats.size() == list.size()) return floats;
  if (strings.size() == list.size()) return strings;
  return std::nullopt;
}

MaybeValue EntryValue(Model& model, flexbuffers::Reference entry) {
  if (IsWhole(entry)) return entry.AsInt64();
  if (entry.IsFloat()) return entry.AsFloat();
  if (entry.IsString() || entry.IsBlob()) {
    const flexbuffers::Blob bytes = entry.AsBlob();
    TROUPE_RETURN_IF_ERROR(model.Spend(bytes.size()));
    return std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  if (entry.IsUntypedVector()) return ListValue(model, entry.AsVector());
  if (entry.IsTypedVector()) return ListValue(model, entry.AsTypedVector());
  if (entry.IsFixedTypedVector()) return ListValue(model, entry.AsFixedTypedVector());
  return std::nullopt;
}

absl::Status AddMapEntries(Model& model, std::string_view options, Attributes& attributes) {
  // The copy is aligned, and its extra zero byte terminates any key, which the verifier of
  // FlatBuffers 2.0 does not check.
  std::vector<uint8_t> bytes(options.size() + 1);
  std::copy(options.begin(), options.end(), bytes.begin());
  if (!flexbuffers::VerifyBuffer(bytes.data(), options.size())) return absl::OkStatus();
  const flexbuffers::Reference root = flexbuffers::GetRoot(bytes.data(), options.size());
  if (!root.IsMap()) return absl::OkStatus();

  const flexbuffers::TypedVector keys = root.AsMap().Keys();
  const flexbuffers::Vector values = root.AsMap().Values();
  for (size_t i = 0; i < std::min(keys.size(), values.size()); ++i) {
    std::string key = keys[i].AsKey();
    TROUPE_RETURN_IF_ERROR(model.Spend(sizeof(Attribute) + key.size()));
    TROUPE_ASSIGN_OR_RETURN(std::optional<Attribute::Value> value, EntryValue(model, values[i]));
    if (value) attributes.Set({std::move(key), *std::move(value)});
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Attributes> CustomAttributes(Model& model, const schema::Operator& op) {
  TROUPE_ASSIGN_OR_RETURN(const SharedBytes options, model.CustomOptionsOf(op));
  TROUPE_RETURN_IF_ERROR(model.Spend(options.bytes.size()));
  Attributes attributes;
  if (options.bytes.size() <= kMaxMapBytes) {
    TROUPE_RETURN_IF_ERROR(AddMapEntries(model, options.text(), attributes));
  }
  attributes.Set({"options", std::string(options.text())});
  return attributes;
}

}  // namespace troupe::tflite
