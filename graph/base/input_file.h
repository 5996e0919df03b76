#ifndef TROUPE_GRAPH_BASE_INPUT_FILE_H_
#define TROUPE_GRAPH_BASE_INPUT_FILE_H_

#include <cstddef>
#include <cstdint>
#include <ctime>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace troupe {

// An open regular file, which somebody else may change at any time. It is read and never mapped,
// because touching a mapping ends the process with SIGBUS once the file is truncated. Renaming or
// deleting the file does not affect it. Any thread may read, and errors do not repeat the path.
class InputFile {
 public:
  static absl::StatusOr<std::shared_ptr<const InputFile>> Open(const std::string& path);

  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  const std::string& path() const { return path_; }
  // As it was when the file was opened.
  uint64_t size() const { return size_; }

  // Fails if the file has been written to since it was opened, so all reads that succeed see the
  // same version of it.
  absl::Status Read(uint64_t offset, absl::Span<std::byte> to) const;

  // Reads whatever the file holds now, for a caller that can check the bytes itself. It still fails
  // if the file has become too short.
  absl::Status ReadCurrent(uint64_t offset, absl::Span<std::byte> to) const;

  // What Read returns for a file that has changed.
  static absl::Status Changed();

 private:
  explicit InputFile(std::string path) : path_(std::move(path)) {}

  std::string path_;
  int descriptor_ = -1;
  uint64_t size_ = 0;
  std::timespec modified_ = {};
};

}  // namespace troupe

#endif  // TROUPE_GRAPH_BASE_INPUT_FILE_H_
