#include "graph/formats/native/file.h"

#include <utility>

#include "graph/base/size_limits.h"
#include "graph/base/status.h"
#include "graph/formats/native/header.h"

namespace troupe::native {
namespace {

// Each level of subgraphs nests three tables: a graph, a node and an attribute. The other four are
// the root above and the innermost tables below.
constexpr int kMaxTableDepth = 3 * (kHighestLimits.max_nesting + 1) + 4;
// A table takes at least this much: the offset that leads to it, and the one to its vtable. That
// bounds how many tables an honest file can have.
constexpr uint64_t kLeastTableBytes = 8;

absl::Status CorruptFile() { return Invalid("the .troupe file is truncated or corrupt"); }

// Takes a number from the front of `bytes`.
template <class T>
bool Consume(std::string_view& bytes, T& number) {
  if (bytes.size() < sizeof(T)) return false;
  std::memcpy(&number, bytes.data(), sizeof(T));
  bytes.remove_prefix(sizeof(T));
  return true;
}

absl::StatusOr<Tensor> DecodeStrings(std::string_view bytes, Shape shape) {
  std::vector<std::string> strings;
  for (uint64_t length = 0; !bytes.empty(); bytes.remove_prefix(length)) {
    if (!Consume(bytes, length) || length > bytes.size()) return CorruptFile();
    strings.emplace_back(bytes.substr(0, length));
  }
  return Tensor::FromVector(std::move(shape), std::move(strings));
}

}  // namespace

absl::StatusOr<DType> DTypeNamed(std::string_view name) {
  for (uint8_t index = 1; SizeOf(DType{index}) > 0; ++index) {
    if (ToString(DType{index}) == name) return DType{index};
  }
  if (name == ToString(DType::kUnknown)) return DType::kUnknown;
  return Unsupported("there is no dtype '", name, "'");
}

File::File(uint64_t version, SharedBytes description, ByteSource data)
    : version_(version),
      description_(std::move(description)),
      data_(std::move(data)),
      allowance_(description_.bytes.size() + data_.size()) {}

absl::StatusOr<File> File::Verify(const ByteSource& contents) {
  TROUPE_ASSIGN_OR_RETURN(const SharedBytes start, contents.Read(kDescriptionOffset));
  std::string_view rest = start.text().substr(kMagic.size());
  Header header;
  if (!Consume(rest, header) || header.version == 0) return CorruptFile();
  if (header.version > kVersion) {
    return Unsupported("the .troupe file has version ", header.version,
                       ", and this release reads up to version ", kVersion,
                       "; it needs a newer Troupe");
  }
  TROUPE_ASSIGN_OR_RETURN(const ByteSource stored_description,
                          contents.Slice(kDescriptionOffset, header.description_bytes));
  TROUPE_ASSIGN_OR_RETURN(ByteSource data, contents.Slice(header.data_offset, header.data_bytes));
  if (header.description_bytes > kMaxDescriptionBytes || header.data_offset % kAlignment != 0) {
    return CorruptFile();
  }
  TROUPE_ASSIGN_OR_RETURN(SharedBytes description, stored_description.Read());
  description = description.Aligned();
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(description.bytes.data()),
                                 header.description_bytes, kMaxTableDepth,
                                 header.description_bytes / kLeastTableBytes);
  if (!schema::VerifyModelBuffer(verifier)) return CorruptFile();
  File file(header.version, std::move(description), std::move(data));
  if (file.model().graph() == nullptr) return CorruptFile();
  return file;
}

absl::StatusOr<std::string> File::Read(const flatbuffers::String* text) {
  TROUPE_RETURN_IF_ERROR(Spend(TextOf(text).size()));
  return std::string(TextOf(text));
}

absl::StatusOr<std::optional<Quantization>> File::Read(const schema::Quantization* stored) {
  if (stored == nullptr) return std::nullopt;
  Quantization quantization{.axis = stored->axis()};
  TROUPE_ASSIGN_OR_RETURN(quantization.scales, Read(stored->scales()));
  TROUPE_ASSIGN_OR_RETURN(quantization.zero_points, Read(stored->zero_points()));
  return quantization;
}

absl::StatusOr<TensorType> File::Read(const schema::Type* stored) {
  if (stored == nullptr) return CorruptFile();
  TensorType type;
  TROUPE_ASSIGN_OR_RETURN(type.dtype, DTypeNamed(TextOf(stored->dtype())));
  TROUPE_ASSIGN_OR_RETURN(type.quantization, Read(stored->quantization()));
  if (stored->dims() != nullptr) type.dims.emplace();
  for (const schema::Dim* dim : ListOf(stored->dims())) {
    TROUPE_ASSIGN_OR_RETURN(std::string name, Read(dim->name()));
    type.dims->push_back(name.empty() ? Dim(dim->size()) : Dim(std::move(name)));
  }
  return type;
}

absl::StatusOr<Tensor> File::Read(const schema::Tensor* stored) {
  if (stored == nullptr) return Tensor();
  TROUPE_ASSIGN_OR_RETURN(const DType dtype, DTypeNamed(TextOf(stored->dtype())));
  TROUPE_ASSIGN_OR_RETURN(const std::vector<int64_t> sizes, Read(stored->shape()));
  TROUPE_ASSIGN_OR_RETURN(const int64_t count, CheckedSize(dtype, sizes));
  TROUPE_ASSIGN_OR_RETURN(const ByteSource bytes, data_.Slice(stored->offset(), stored->size()));
  if (stored->offset() % kAlignment != 0) return CorruptFile();
  // Decoding strings and checking bools take time even when many tensors share the same bytes.
  if (dtype == DType::kString || dtype == DType::kBool)
    TROUPE_RETURN_IF_ERROR(Spend(stored->size()));
  Shape shape(sizes.begin(), sizes.end());
  if (dtype == DType::kString) {
    TROUPE_ASSIGN_OR_RETURN(const SharedBytes encoded, bytes.Read());
    return DecodeStrings(encoded.text(), std::move(shape));
  }
  if (stored->size() != count * SizeOf(dtype)) return CorruptFile();
  return bytes.ReadTensor(dtype, std::move(shape), allowance_);
}

}  // namespace troupe::native
