// TFLite and .troupe files as parts, by way of the schemas that the readers are made from.
#include <flatbuffers/idl.h>

#include <bit>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>

#include "graph/formats/native/file.h"
#include "graph/formats/native/header.h"
#include "graph/formats/tflite/model/model.h"
#include "test/fuzz/part.h"

namespace troupe::fuzz {
namespace {

using flatbuffers::FieldDef;
using flatbuffers::StructDef;

const StructDef& RootOfSchema(flatbuffers::Parser& parser, const char* path) {
  std::ifstream file(path);
  const std::string text(std::istreambuf_iterator<char>(file), {});
  if (!parser.Parse(text.c_str()) || parser.root_struct_def_ == nullptr) std::abort();
  return *parser.root_struct_def_;
}

const uint8_t* Followed(const uint8_t* offset) {
  return offset + flatbuffers::ReadScalar<flatbuffers::uoffset_t>(offset);
}

void DecodeTable(const StructDef& type, const uint8_t* start, Part& record);

// `at` holds the number, or the offset of anything else.
void DecodeValue(const flatbuffers::Type& type, const uint8_t* at, Part& part) {
  if (flatbuffers::IsScalar(type.base_type)) {
    part.kind = flatbuffers::IsFloat(type.base_type) ? Part::Kind::kFloat : Part::Kind::kInteger;
    part.width = flatbuffers::SizeOf(type.base_type);
    if (at == nullptr) return;
    std::memcpy(&part.number, at, part.width);
    const int spare_bits = 64 - 8 * part.width;
    part.number = part.number << spare_bits >> spare_bits;
    return;
  }
  const uint8_t* const start = Followed(at);
  if (type.base_type == flatbuffers::BASE_TYPE_STRUCT)
    return DecodeTable(*type.struct_def, start, part);
  const auto& list = *reinterpret_cast<const flatbuffers::Vector<uint8_t>*>(start);
  if (flatbuffers::IsString(type) || type.element == flatbuffers::BASE_TYPE_UCHAR) {
    part.kind = flatbuffers::IsString(type) ? Part::Kind::kText : Part::Kind::kData;
    part.bytes.assign(list.Data(), list.Data() + list.size());
    return;
  }
  part.kind = Part::Kind::kList;
  part.parts.assign(list.size(), {.record = part.record, .field = part.field});
  for (size_t i = 0; i < list.size(); ++i) {
    DecodeValue(type.VectorType(), list.Data() + i * flatbuffers::SizeOf(type.element),
                part.parts[i]);
  }
}

// A union's value is preceded by a field that says which member it is.
constexpr int kUnionTagBefore = sizeof(flatbuffers::voffset_t);

// A number that was left out gets a part too, with its default, so that it can be changed.
void DecodeTable(const StructDef& type, const uint8_t* start, Part& record) {
  const auto& table = *reinterpret_cast<const flatbuffers::Table*>(start);
  for (const FieldDef* field : type.fields.vec) {
    const auto& [declared, fallback, id] = field->value;
    if (field->deprecated || declared.base_type == flatbuffers::BASE_TYPE_UTYPE) continue;
    const uint8_t* const at = table.GetAddressOf(id);
    if (at == nullptr && !flatbuffers::IsScalar(declared.base_type)) continue;
    Part part = {.record = type.name, .field = field->name, .id = id};
    if (declared.base_type == flatbuffers::BASE_TYPE_UNION) {
      part.number = table.GetField<uint8_t>(id - kUnionTagBefore, 0);
      const flatbuffers::EnumVal* member = declared.enum_def->ReverseLookup(part.number, true);
      if (member == nullptr) continue;
      DecodeValue(member->union_type, at, part);
    } else {
      if (at == nullptr) part.number = std::atoll(fallback.c_str());
      DecodeValue(declared, at, part);
    }
    record.parts.push_back(std::move(part));
  }
}

Part DecodeRoot(const StructDef& type, std::string_view buffer) {
  Part root;
  DecodeTable(type, Followed(reinterpret_cast<const uint8_t*>(buffer.data())), root);
  return root;
}

class FlatEncoder {
 public:
  std::string Encode(const Part& root, const char* identifier) && {
    builder_.ForceDefaults(true);
    builder_.Finish(Add(root), identifier);
    return {builder_.GetBufferPointer(), builder_.GetBufferPointer() + builder_.GetSize()};
  }

 private:
  using Link = flatbuffers::Offset<void>;

  template <class Visit>
  static void VisitNumber(const Part& part, Visit visit) {
    if (part.width == 1) visit(static_cast<int8_t>(part.number));
    if (part.width == 2) visit(static_cast<int16_t>(part.number));
    if (part.width == 4) visit(static_cast<int32_t>(part.number));
    if (part.width == 8) visit(part.number);
  }

  // Null for a number, which is stored in place.
  Link Add(const Part& part) {
    if (part.width > 0) return {};
    if (part.kind == Part::Kind::kText || part.kind == Part::Kind::kData) {
      return builder_.CreateString(part.bytes).Union();
    }
    std::vector<Link> links;
    links.reserve(part.parts.size());
    for (const Part& member : part.parts) links.push_back(Add(member));
    return part.kind == Part::Kind::kList ? AddList(part, links) : AddTable(part, links);
  }

  Link AddList(const Part& list, const std::vector<Link>& links) {
    if (links.empty() || !links[0].IsNull()) return builder_.CreateVector(links).Union();
    Link link;
    VisitNumber(list.parts[0], [&]<class Number>(Number) {
      std::vector<Number> numbers;
      numbers.reserve(list.parts.size());
      for (const Part& member : list.parts) numbers.push_back(static_cast<Number>(member.number));
      link = builder_.CreateVector(numbers).Union();
    });
    return link;
  }

  // Of parts for the same field, the first counts.
  Link AddTable(const Part& record, const std::vector<Link>& links) {
    const flatbuffers::uoffset_t start = builder_.StartTable();
    for (size_t i = 0; i < links.size(); ++i) {
      const Part& part = record.parts[i];
      if (std::ranges::count(&record.parts[0], &part, part.id, &Part::id) > 0) continue;
      VisitNumber(part, [&](auto number) { builder_.AddElement(part.id, number, {}); });
      builder_.AddOffset(part.id, links[i]);
      if (part.kind == Part::Kind::kRecord && part.number != 0) {
        builder_.AddElement<uint8_t>(part.id - kUnionTagBefore, part.number, 0);
      }
    }
    return builder_.EndTable(start);
  }

  flatbuffers::FlatBufferBuilder builder_;
};

SharedBytes Borrowed(std::string_view file) {
  return {{reinterpret_cast<const std::byte*>(file.data()), file.size()}};
}

// The root's bytes are the identifier, which tells circle from TFLite.
std::optional<Part> DecodeTflite(std::string_view file) {
  static flatbuffers::Parser parser;
  static const StructDef& type = RootOfSchema(parser, TROUPE_FORMATS "/tflite/tflite_schema.fbs");
  if (file.size() < 8 || !tflite::Model::Verify(Borrowed(file)).ok()) return std::nullopt;
  Part model = DecodeRoot(type, file);
  model.bytes = file.substr(4, 4) == "CIR0" ? "CIR0" : "TFL3";
  return model;
}

std::string EncodeTflite(Part& model) { return FlatEncoder().Encode(model, model.bytes.c_str()); }

// In the tree, a tensor's offset is replaced by the bytes that it leads to.
std::optional<Part> DecodeNative(std::string_view file) {
  static flatbuffers::Parser parser;
  static const StructDef& type = RootOfSchema(parser, TROUPE_FORMATS "/native/native_schema.fbs");
  if (!file.starts_with(native::kMagic) || !native::File::Verify(Borrowed(file)).ok())
    return std::nullopt;
  native::Header header;
  std::memcpy(&header, &file[native::kMagic.size()], sizeof(header));
  const std::string_view data = file.substr(header.data_offset);
  Part model = DecodeRoot(type, file.substr(native::kDescriptionOffset));
  std::vector<Part*> all;
  model.Flatten(all);
  for (Part* tensor : all) {
    Part* const offset = tensor->Find("offset");
    if (offset == nullptr) continue;
    offset->kind = Part::Kind::kData;
    offset->bytes =
        data.substr(std::min<uint64_t>(offset->number, data.size()), tensor->Find("size")->number);
  }
  return model;
}

void PadToAlignment(std::string& bytes) { bytes.append(-bytes.size() % native::kAlignment, 0); }

void MoveToData(Part& tensor, std::string& data) {
  Part* const offset = tensor.Find("offset");
  Part* const size = tensor.Find("size");
  const Part* const dtype = tensor.Find("dtype");
  if (offset == nullptr || size == nullptr || dtype == nullptr) return;
  Shape shape;
  if (const Part* dims = tensor.Find("shape")) {
    for (const Part& dim : dims->parts) shape.push_back(dim.number);
  }
  FitData(native::DTypeNamed(dtype->bytes).value_or(DType::kUnknown), shape, offset->bytes);
  PadToAlignment(data);
  offset->number = std::ssize(data);
  size->number = std::ssize(offset->bytes);
  data += offset->bytes;
}

std::string EncodeNative(Part& model) {
  std::vector<Part*> all;
  model.Flatten(all);
  std::string data;
  for (Part* part : all) MoveToData(*part, data);
  const std::string description = FlatEncoder().Encode(model, nullptr);
  std::string file = std::string(native::kMagic).append(sizeof(native::Header), 0) + description;
  PadToAlignment(file);
  const native::Header header = {native::kVersion, description.size(), file.size(), data.size()};
  std::memcpy(&file[native::kMagic.size()], &header, sizeof(header));
  return file + data;
}

}  // namespace

const Codec kNativeCodec = {DecodeNative, EncodeNative};
const Codec kTfliteCodec = {DecodeTflite, EncodeTflite};

}  // namespace troupe::fuzz
