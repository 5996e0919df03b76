#include "graph/formats/tflite/model/model.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "graph/base/constant_memory.h"

namespace troupe::tflite {
namespace {

constexpr uint32_t kSchemaVersion = 3;
constexpr size_t kMaxNameLength = 256;
// What converters write as the offset of outside data before they know the real one.
constexpr uint64_t kOffsetPlaceholder = 1;

absl::Status VerifyFlatBuffer(const SharedBytes& flatbuffer) {
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(flatbuffer.bytes.data()),
                                 flatbuffer.bytes.size());
  if (verifier.VerifyBuffer<schema::Model>(/*identifier=*/nullptr)) return absl::OkStatus();
  return Invalid("the TFLite model is truncated or corrupt");
}

}  // namespace

std::string NameFrom(const flatbuffers::String* name) {
  return name ? std::string(name->c_str(), std::min<size_t>(name->size(), kMaxNameLength)) : "";
}

Model::Model(ByteSource file, SharedBytes flatbuffer)
    : file_(std::move(file)),
      flatbuffer_(std::move(flatbuffer)),
      root_(schema::GetModel(flatbuffer_.bytes.data())),
      allowance_(file_.size()) {}

absl::StatusOr<Model> Model::Verify(const ByteSource& file) {
  // Only weights and appended files can lie past the greatest size of a flatbuffer.
  TROUPE_ASSIGN_OR_RETURN(SharedBytes flatbuffer, file.Read(FLATBUFFERS_MAX_BUFFER_SIZE - 1));
  flatbuffer = flatbuffer.Aligned();
  TROUPE_RETURN_IF_ERROR(VerifyFlatBuffer(flatbuffer));
  if (file.is_on_disk()) {
    Model(file, flatbuffer).DiscardCopiesOfWeights();
    // In a corrupt file, tables may have overlapped the bytes that are now zeros.
    TROUPE_RETURN_IF_ERROR(VerifyFlatBuffer(flatbuffer));
  }
  // Misaligned memory has been copied. Weights then come from the copy too, where they are aligned.
  const bool is_whole_in_memory = !file.is_on_disk() && flatbuffer.bytes.size() == file.size();
  Model model(is_whole_in_memory ? ByteSource(flatbuffer) : file, flatbuffer);
  if (!model.is_circle() && model.root_->version() != kSchemaVersion) {
    return Unsupported("the TFLite schema has version ", model.root_->version(), ", and only ",
                       kSchemaVersion, " is supported");
  }
  return model;
}

// Tables and weights are interleaved, so the weights had to be read with the tables. Each will be
// read again into memory of its own, and freeing these copies keeps the model from being held
// twice.
void Model::DiscardCopiesOfWeights() const {
  std::vector<absl::Span<const std::byte>> copies;
  for (uint32_t i = 0; i < Count(root_->buffers()); ++i) {
    const schema::Buffer& buffer = *root_->buffers()->Get(i);
    const bool is_inside = !Numbers(buffer.data()).empty();
    const uint64_t offset = is_inside ? OffsetOf(*buffer.data()) : buffer.offset();
    if (offset <= kOffsetPlaceholder || offset >= flatbuffer_.bytes.size()) continue;
    copies.push_back(
        flatbuffer_.bytes.subspan(offset, is_inside ? buffer.data()->size() : buffer.size()));
  }
  for (const absl::Span<const std::byte> copy : copies) DiscardPages(copy);
}

uint64_t Model::OffsetOf(const flatbuffers::Vector<uint8_t>& inside) const {
  return reinterpret_cast<const std::byte*>(inside.data()) - flatbuffer_.bytes.data();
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

absl::StatusOr<ByteSource> Model::DataOf(const schema::Tensor& tensor) const {
  if (tensor.buffer() == 0) return ByteSource();
  TROUPE_ASSIGN_OR_RETURN(const schema::Buffer* buffer,
                          At(root_->buffers(), tensor.buffer(), "buffer"));
  return InsideOrOutside(buffer->data(), buffer->offset(), buffer->size());
}

absl::StatusOr<SharedBytes> Model::CustomOptionsOf(const schema::Operator& op) const {
  TROUPE_ASSIGN_OR_RETURN(
      const ByteSource options,
      InsideOrOutside(op.custom_options(), op.custom_options_offset(), op.custom_options_size()));
  return options.Read();
}

absl::StatusOr<ByteSource> Model::InsideOrOutside(const flatbuffers::Vector<uint8_t>* inside,
                                                  uint64_t offset, uint64_t size) const {
  if (!Numbers(inside).empty()) return file_.Slice(OffsetOf(*inside), inside->size());
  return offset > kOffsetPlaceholder ? file_.Slice(offset, size) : ByteSource();
}

}  // namespace troupe::tflite
