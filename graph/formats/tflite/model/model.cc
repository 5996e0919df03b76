#include "graph/formats/tflite/model/model.h"

#include <algorithm>
#include <utility>

namespace troupe::tflite {
namespace {

constexpr uint32_t kSchemaVersion = 3;
constexpr size_t kMaxNameLength = 256;

}  // namespace

std::string NameFrom(const flatbuffers::String* name) {
  return name ? std::string(name->c_str(), std::min<size_t>(name->size(), kMaxNameLength)) : "";
}

Model::Model(SharedBytes file)
    : file_(std::move(file)),
      root_(schema::GetModel(file_.bytes.data())),
      allowance_(file_.bytes.size()) {}

absl::StatusOr<Model> Model::Verify(SharedBytes file) {
  file = file.Aligned();
  // Only weights and appended files can lie past a flatbuffer's reach.
  const size_t reach = std::min<size_t>(file.bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(file.bytes.data()), reach);
  if (!verifier.VerifyBuffer<schema::Model>(/*identifier=*/nullptr)) {
    return Invalid("the TFLite model is truncated or corrupt");
  }
  Model model(std::move(file));
  if (!model.is_circle() && model.root_->version() != kSchemaVersion) {
    return Unsupported("the TFLite schema has version ", model.root_->version(), ", and only ",
                       kSchemaVersion, " is supported");
  }
  return model;
}

absl::StatusOr<OperatorKind> Model::KindOf(const schema::Operator& op) const {
  TROUPE_ASSIGN_OR_RETURN(const schema::OperatorCode* entry,
                          At(root_->operator_codes(), op.code_index(), "operator code"));
  // Old files have only the short field, which cannot hold the newer codes.
  const schema::Code code = entry->code() != schema::Code{0}
                                ? entry->code()
                                : static_cast<schema::Code>(entry->short_code());
  if (code < schema::Code{0} && !is_circle()) {
    return Invalid("operator code ", static_cast<int>(code), " is negative");
  }
  std::string name =
      code == schema::Code::CUSTOM ? NameFrom(entry->custom_code()) : schema::EnumNameCode(code);
  if (name.empty()) name = Cat("operator code ", static_cast<int>(code));
  return OperatorKind{code, std::move(name)};
}

absl::StatusOr<SharedBytes> Model::DataOf(const schema::Tensor& tensor) const {
  if (tensor.buffer() == 0) return SharedBytes{};
  TROUPE_ASSIGN_OR_RETURN(const schema::Buffer* buffer,
                          At(root_->buffers(), tensor.buffer(), "buffer"));
  return InsideOrOutside(buffer->data(), buffer->offset(), buffer->size());
}

absl::StatusOr<SharedBytes> Model::CustomOptionsOf(const schema::Operator& op) const {
  return InsideOrOutside(op.custom_options(), op.custom_options_offset(), op.custom_options_size());
}

absl::StatusOr<SharedBytes> Model::InsideOrOutside(const flatbuffers::Vector<uint8_t>* inside,
                                                   uint64_t offset, uint64_t size) const {
  const absl::Span<const uint8_t> bytes = Numbers(inside);
  // An offset of 1 is the placeholder that converters write before they know the real one.
  if (bytes.empty() && offset > 1) return file_.Slice(offset, size);
  return SharedBytes{{reinterpret_cast<const std::byte*>(bytes.data()), bytes.size()}, file_.owner};
}

}  // namespace troupe::tflite
