#include "graph/base/file_constant.h"

#include <mutex>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/hash/hash.h"
#include "graph/base/constant_memory.h"
#include "graph/base/status.h"
#include "graph/base/tensor_access.h"

namespace troupe {
namespace {

using ConstantBlock = std::shared_ptr<std::byte>;

// What all tensors of one file constant share.
class FileRange {
 public:
  FileRange(std::shared_ptr<const InputFile> file, uint64_t offset, size_t size,
            const ConstantBlock& block)
      : file_(std::move(file)), offset_(offset), size_(size), in_memory_(block) {}

  size_t size() const { return size_; }

  absl::StatusOr<ConstantBlock> Fetch() {
    const std::lock_guard lock(mutex_);
    if (ConstantBlock block = in_memory_.lock()) return block;
    TROUPE_ASSIGN_OR_RETURN(const ConstantBlock block, AllocateConstantBlock(size_));
    absl::Status status = file_->ReadCurrent(offset_, {block.get(), size_});
    if (status.ok() && HashOf(block) != hash_) status = InputFile::Changed();
    if (!status.ok()) return Annotate(status, file_->path());
    in_memory_ = block;
    return block;
  }

  // Keeps the bytes in memory although no tensor points at them.
  void Keep(const ConstantBlock& block) {
    const std::lock_guard lock(mutex_);
    kept_ = block;
  }

  // Lets `block`, which came from Fetch, be freed. Only after this can Fetch have to read the file,
  // so the hash is not computed any earlier.
  void Release(const ConstantBlock& block) {
    const std::lock_guard lock(mutex_);
    if (!hash_) hash_ = HashOf(block);
    kept_.reset();
  }

 private:
  size_t HashOf(const ConstantBlock& block) const {
    return absl::Hash<std::string_view>()({reinterpret_cast<const char*>(block.get()), size_});
  }

  const std::shared_ptr<const InputFile> file_;
  const uint64_t offset_;
  const size_t size_;

  std::mutex mutex_;
  std::weak_ptr<std::byte> in_memory_;
  ConstantBlock kept_;
  std::optional<size_t> hash_;  // Known from the first Release on.
};

// The deleter of a file constant's owner, by which the tensor is recognised.
struct FileConstantOwner {
  void operator()(const void*) { *this = {}; }

  std::shared_ptr<FileRange> range;
  ConstantBlock block;  // Null in the evictable form.
};

std::shared_ptr<const void> OwnerFor(std::shared_ptr<FileRange> range, const ConstantBlock& block) {
  return {block.get(), FileConstantOwner{std::move(range), block}};
}

const FileConstantOwner* FileConstantOwnerOf(const Tensor& tensor) {
  return std::get_deleter<FileConstantOwner>(TensorAccess::Owner(tensor));
}

Tensor WithElementsOf(Tensor tensor, std::shared_ptr<const void> owner) {
  TensorAccess::Own(tensor, std::move(owner));
  return tensor;
}

}  // namespace

std::shared_ptr<const void> OwnAsFileConstant(std::shared_ptr<const InputFile> file,
                                              uint64_t offset, size_t size,
                                              const std::shared_ptr<std::byte>& block) {
  return OwnerFor(std::make_shared<FileRange>(std::move(file), offset, size, block), block);
}

bool IsFileConstant(const Tensor& tensor) {
  const FileConstantOwner* const owner = FileConstantOwnerOf(tensor);
  return owner != nullptr && owner->range->size() == tensor.size_bytes();
}

Tensor MakeEvictable(const Tensor& tensor) {
  const FileConstantOwner& owner = *FileConstantOwnerOf(tensor);
  if (owner.block != nullptr) owner.range->Keep(owner.block);
  return WithElementsOf(tensor, OwnerFor(owner.range, nullptr));
}

absl::StatusOr<Tensor> MakeResident(const Tensor& tensor) {
  const std::shared_ptr<FileRange>& range = FileConstantOwnerOf(tensor)->range;
  TROUPE_ASSIGN_OR_RETURN(const ConstantBlock block, range->Fetch());
  return WithElementsOf(tensor, OwnerFor(range, block));
}

absl::StatusOr<Tensor> TakeFromFileConstant(Tensor tensor) {
  const std::shared_ptr<FileRange>& range = FileConstantOwnerOf(tensor)->range;
  TROUPE_ASSIGN_OR_RETURN(ConstantBlock block, range->Fetch());
  // If the graph was moved into Prepare, the range ends with this tensor and needs no hash.
  const bool is_last_use = range.use_count() == 1 && TensorAccess::Owner(tensor).use_count() == 1;
  if (!is_last_use) range->Release(block);
  return WithElementsOf(std::move(tensor), std::move(block));
}

}  // namespace troupe
