#include "graph/formats/native/replace_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/status/statusor.h"
#include "graph/base/status.h"

namespace troupe::native {
namespace {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

struct NewFile {
  std::string path;
  std::unique_ptr<std::FILE, CloseFile> stream;
};

absl::Status WriteError() {
  const int error = errno;
  return {absl::ErrnoToStatusCode(error),
          Cat("cannot write the file: ", std::generic_category().message(error))};
}

// Unlike mkstemp, this lets the umask decide the permissions.
absl::StatusOr<NewFile> CreateIn(const std::filesystem::path& folder) {
  static std::atomic<uint64_t> serial = 0;
  NewFile file;
  do {
    file.path = folder / Cat(".troupe-", getpid(), "-", serial++, ".part");
    file.stream.reset(std::fopen(file.path.c_str(), "wxe"));
  } while (!file.stream && errno == EEXIST);
  if (!file.stream) return WriteError();
  return file;
}

// Makes the rename survive a crash. Some file systems cannot sync a folder; the file is in place
// all the same, so errors are ignored.
void SyncFolder(const std::filesystem::path& folder) {
  const int handle = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (handle < 0) return;
  fsync(handle);
  close(handle);
}

}  // namespace

absl::Status ReplaceFile(const std::string& path, absl::Span<const std::string_view> pieces) {
  struct stat old;
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    return Invalid(S_ISDIR(old.st_mode) ? "this is a folder" : "this is not a regular file");
  }
  std::error_code error;
  const std::filesystem::path target =
      exists ? std::filesystem::canonical(path, error) : std::filesystem::absolute(path, error);
  if (error) return Invalid("cannot write the file: ", error.message());

  TROUPE_ASSIGN_OR_RETURN(const NewFile file, CreateIn(target.parent_path()));
  absl::Cleanup discard = [&file] { unlink(file.path.c_str()); };
  std::FILE* const stream = file.stream.get();
  // Keeps the old file's permissions, on file systems that have them.
  if (exists) fchmod(fileno(stream), old.st_mode & ACCESSPERMS);
  for (const std::string_view piece : pieces) {
    if (!piece.empty() && std::fwrite(piece.data(), piece.size(), 1, stream) != 1) {
      return WriteError();
    }
  }
  if (std::fflush(stream) != 0 || fsync(fileno(stream)) != 0 ||
      std::rename(file.path.c_str(), target.c_str()) != 0) {
    return WriteError();
  }
  std::move(discard).Cancel();
  SyncFolder(target.parent_path());
  return absl::OkStatus();
}

}  // namespace troupe::native
