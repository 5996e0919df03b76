#include "graph/formats/nnpackage/zip_reader.h"

#include <zip.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "graph/base/status.h"
#include "graph/formats/nnpackage/manifest.h"

namespace troupe::nnpackage {
namespace {

// The limit on all entries together. Unlike a folder's files, they are held in memory whole.
constexpr uint64_t kMaxUnpackedBytes = uint64_t{1} << 31;
// Deflate cannot compress by more than this factor. Checking it keeps a small zip from claiming
// memory by stating a vast size.
constexpr uint64_t kMaxExpansion = 1032;

absl::Status WrongSize() { return Invalid("it does not have the size that the zip states"); }

absl::Status PastLimit(std::string_view what, uint64_t bytes) {
  return absl::ResourceExhaustedError(Cat(what, " has ", bytes,
                                          " bytes, which takes the zip past the limit of ",
                                          kMaxUnpackedBytes, " unpacked; load it as a folder"));
}

class ZippedPackage {
 public:
  absl::Status Open(const ByteSource& zip) {
    // No zip within the limit is this large, so it is refused before it is read into memory.
    if (zip.size() > 2 * kMaxUnpackedBytes) return PastLimit("the zip", zip.size());
    TROUPE_ASSIGN_OR_RETURN(zip_, zip.Read());
    zip_error_t error;
    zip_error_init(&error);
    const absl::Cleanup free_error = [&error] { zip_error_fini(&error); };
    if (zip_source_t* source = zip_source_buffer_create(zip_.bytes.data(), zip_.bytes.size(),
                                                        /*freep=*/0, &error)) {
      archive_.reset(zip_open_from_source(source, ZIP_RDONLY, &error));
      if (!archive_) zip_source_free(source);
    }
    if (!archive_) return Invalid("the zip is truncated or corrupt: ", zip_error_strerror(&error));
    TROUPE_RETURN_IF_ERROR(ListFiles());
    return FindRoot();
  }

  absl::StatusOr<ByteSource> Read(const std::string& location) {
    const auto found = files_.find(root_ + location);
    if (found == files_.end()) return absl::NotFoundError("it is missing");
    ZippedFile& file = found->second;
    if (location == kManifestPath) TROUPE_RETURN_IF_ERROR(CheckManifestSize(file.size));
    if (!file.contents) {
      TROUPE_ASSIGN_OR_RETURN(file.contents, Unpack(file));
    }
    return ByteSource(*file.contents);
  }

 private:
  struct ZippedFile {
    uint64_t index;
    uint64_t size;
    std::optional<SharedBytes> contents;
  };

  absl::Status ListFiles() {
    uint64_t room = kMaxUnpackedBytes;
    for (int64_t index = 0; index < zip_get_num_entries(archive_.get(), 0); ++index) {
      zip_stat_t entry;
      if (zip_stat_index(archive_.get(), index, 0, &entry) != 0) {
        return Invalid("the zip is corrupt: ", zip_strerror(archive_.get()));
      }
      // A folder holds nothing itself, and some archivers list the root as "/".
      if (std::string_view(entry.name).ends_with('/')) continue;
      const std::string name = Cat("zip entry '", entry.name, "'");
      if (entry.size > room) return PastLimit(name, entry.size);
      room -= entry.size;
      const absl::StatusOr<std::string> location = LocationInPackage(entry.name);
      if (!location.ok()) return Annotate(location.status(), name);
      files_.insert_or_assign(*location, ZippedFile{entry.index, entry.size});
    }
    return absl::OkStatus();
  }

  // Finds the package's root, which is the outermost folder that has a manifest.
  absl::Status FindRoot() {
    std::vector<std::pair<ptrdiff_t, std::string>> roots;  // With their depths.
    for (const auto& [path, file] : files_) {
      if (!Cat("/", path).ends_with(Cat("/", kManifestPath))) continue;
      roots.emplace_back(std::ranges::count(path, '/'), path.substr(0, path.rfind(kManifestPath)));
    }
    std::sort(roots.begin(), roots.end());
    if (roots.empty()) return Invalid("this zip is not an nnpackage: it has no ", kManifestPath);
    if (roots.size() > 1 && roots[0].first == roots[1].first) {
      return Invalid("this zip holds several packages: '", roots[0].second, "' and '",
                     roots[1].second, "'");
    }
    root_ = roots[0].second;
    return absl::OkStatus();
  }

  absl::StatusOr<SharedBytes> Unpack(const ZippedFile& file) {
    const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> stream(
        zip_fopen_index(archive_.get(), file.index, 0), zip_fclose);
    if (!stream) return Invalid("it cannot be unpacked: ", zip_strerror(archive_.get()));
    if (file.size > kMaxExpansion * zip_.bytes.size()) return WrongSize();
    // Asking for a byte more than the stated size reaches the end, where the checksum is tested.
    const uint64_t room = file.size + 1;
    const std::shared_ptr<std::byte[]> memory(new std::byte[room]);
    uint64_t size = 0;
    for (int64_t count = 1; count > 0 && size < room; size += count) {
      count = zip_fread(stream.get(), memory.get() + size, room - size);
      if (count < 0) return Invalid("it cannot be unpacked: ", zip_file_strerror(stream.get()));
    }
    if (size != file.size) return WrongSize();
    return SharedBytes{{memory.get(), size}, memory};
  }

  SharedBytes zip_;
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive_{nullptr, zip_discard};
  std::map<std::string, ZippedFile> files_;
  std::string root_;  // Empty, or ends with a slash.
};

}  // namespace

absl::StatusOr<FolderReader> ReaderInZip(const ByteSource& zip) {
  const auto package = std::make_shared<ZippedPackage>();
  TROUPE_RETURN_IF_ERROR(package->Open(zip));
  return FolderReader([package](const std::string& location) { return package->Read(location); });
}

}  // namespace troupe::nnpackage
