#include "graph/formats/common/byte_source.h"

#include <algorithm>
#include <map>

#include "graph/base/constant_memory.h"
#include "graph/base/file_constant.h"
#include "graph/base/input_file.h"
#include "graph/base/status.h"

namespace troupe {
namespace {

// A smaller file is read at once, which takes fewer system calls.
constexpr uint64_t kLeastBytesToReadInParts = uint64_t{1} << 20;
// The large weights of a file of this size are file constants, and so keep it open while their
// graph lives. Those of a smaller file are not worth a descriptor, and simply stay in memory.
constexpr uint64_t kLeastBytesToKeepOpen = uint64_t{8} << 20;

}  // namespace

struct ByteSource::OpenFile {
  std::shared_ptr<const InputFile> input;
  // The weights that have been read, by offset and size. Each owner points at the bytes.
  std::map<std::pair<uint64_t, size_t>, std::weak_ptr<const void>> weights;
};

absl::StatusOr<ByteSource> ByteSource::Open(const std::string& path) {
  ByteSource source;
  source.file_ = std::make_shared<OpenFile>();
  TROUPE_ASSIGN_OR_RETURN(source.file_->input, InputFile::Open(path));
  source.size_ = source.file_->input->size();
  if (source.size_ >= kLeastBytesToReadInParts) return source;
  TROUPE_ASSIGN_OR_RETURN(SharedBytes bytes, source.Read());
  return ByteSource(std::move(bytes));
}

absl::StatusOr<ByteSource> ByteSource::Slice(uint64_t offset, uint64_t size) const {
  TROUPE_RETURN_IF_ERROR(CheckByteRange(offset, size, size_));
  if (!is_on_disk()) return ByteSource({memory_.bytes.subspan(offset, size), memory_.owner});
  ByteSource part = *this;
  part.offset_ += offset;
  part.size_ = size;
  return part;
}

absl::StatusOr<SharedBytes> ByteSource::Read(uint64_t limit) const {
  const size_t size = std::min(size_, limit);
  if (!is_on_disk()) return memory_.Slice(0, size);
  TROUPE_ASSIGN_OR_RETURN(const std::shared_ptr<std::byte> block, ReadBlock(size));
  return SharedBytes{{block.get(), size}, block};
}

absl::Status ByteSource::ReadInto(uint64_t offset, absl::Span<std::byte> to) const {
  TROUPE_RETURN_IF_ERROR(CheckByteRange(offset, to.size(), size_));
  if (is_on_disk()) return file_->input->Read(offset_ + offset, to);
  std::ranges::copy(memory_.bytes.subspan(offset, to.size()), to.begin());
  return absl::OkStatus();
}

absl::StatusOr<Tensor> ByteSource::ReadTensor(DType dtype, Shape shape,
                                              Allowance& allowance) const {
  TROUPE_ASSIGN_OR_RETURN(const size_t size, RawTensorBytes(dtype, shape, size_));
  TROUPE_ASSIGN_OR_RETURN(const SharedBytes bytes,
                          is_on_disk() ? ReadWeight(size, allowance) : memory_);
  TROUPE_ASSIGN_OR_RETURN(Tensor tensor, bytes.AsTensor(dtype, std::move(shape)));
  if (tensor.data() != bytes.bytes.data()) TROUPE_RETURN_IF_ERROR(allowance.Spend(size));
  return tensor;
}

absl::StatusOr<std::shared_ptr<std::byte>> ByteSource::ReadBlock(size_t size) const {
  TROUPE_ASSIGN_OR_RETURN(std::shared_ptr<std::byte> block, AllocateConstantBlock(size));
  TROUPE_RETURN_IF_ERROR(ReadInto(0, {block.get(), size}));
  return block;
}

absl::StatusOr<SharedBytes> ByteSource::ReadWeight(size_t size, Allowance& allowance) const {
  std::weak_ptr<const void>& known = file_->weights[{offset_, size}];
  std::shared_ptr<const void> owner = known.lock();
  if (owner == nullptr) {
    TROUPE_RETURN_IF_ERROR(allowance.Spend(size));
    TROUPE_ASSIGN_OR_RETURN(const std::shared_ptr<std::byte> block, ReadBlock(size));
    const bool is_evictable =
        size >= kLargeConstantBytes && file_->input->size() >= kLeastBytesToKeepOpen;
    known = owner = is_evictable ? OwnAsFileConstant(file_->input, offset_, size, block) : block;
  }
  return SharedBytes{{static_cast<const std::byte*>(owner.get()), size}, owner};
}

}  // namespace troupe
