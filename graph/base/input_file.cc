#include "graph/base/input_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <string_view>
#include <system_error>

#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "graph/base/status.h"

namespace troupe {
namespace {

absl::Status FileError(std::string_view action) {
  const int error = errno;
  if (error == ENOENT) return absl::NotFoundError("no such file");
  const std::string message =
      Cat("cannot ", action, " the file: ", std::generic_category().message(error));
  return error == EACCES ? absl::PermissionDeniedError(message) : Invalid(message);
}

// Linux stamps files by a clock that ticks every 1 to 10 ms, so a second write within the tick of
// the first may leave the stamp as it is. Once that tick is over, every write shows.
void WaitForClockToPass(std::timespec stamp) {
  constexpr absl::Duration kLongestWait = absl::Milliseconds(20);  // A stamp may be in the future.
  for (std::timespec now; clock_gettime(CLOCK_REALTIME_COARSE, &now) == 0;) {
    const absl::Duration ahead = absl::TimeFromTimespec(stamp) - absl::TimeFromTimespec(now);
    if (ahead < absl::ZeroDuration() || ahead > kLongestWait) return;
    absl::SleepFor(absl::Microseconds(500));
  }
}

}  // namespace

absl::StatusOr<std::shared_ptr<const InputFile>> InputFile::Open(const std::string& path) {
  const std::shared_ptr<InputFile> file(new InputFile(path));
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  file->descriptor_ = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file->descriptor_ < 0) return FileError("open");

  struct stat info;
  if (fstat(file->descriptor_, &info) != 0) return FileError("examine");
  if (S_ISDIR(info.st_mode)) return Invalid("this is a folder, not a file");
  if (!S_ISREG(info.st_mode)) return Invalid("this is not a regular file");
  file->size_ = info.st_size;
  file->modified_ = info.st_mtim;
  WaitForClockToPass(file->modified_);
  return file;
}

InputFile::~InputFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

absl::Status InputFile::Read(uint64_t offset, absl::Span<std::byte> to) const {
  TROUPE_RETURN_IF_ERROR(ReadCurrent(offset, to));
  // A write sets the stamp before it changes any byte, so it is enough to look afterwards.
  struct stat info;
  if (fstat(descriptor_, &info) != 0) return FileError("examine");
  const bool is_same = static_cast<uint64_t>(info.st_size) == size_ &&
                       info.st_mtim.tv_sec == modified_.tv_sec &&
                       info.st_mtim.tv_nsec == modified_.tv_nsec;
  return is_same ? absl::OkStatus() : Changed();
}

absl::Status InputFile::ReadCurrent(uint64_t offset, absl::Span<std::byte> to) const {
  for (size_t done = 0; done < to.size();) {
    const ssize_t count =
        pread(descriptor_, &to[done], to.size() - done, static_cast<off_t>(offset + done));
    if (count == 0) return Changed();
    if (count < 0 && errno != EINTR) return FileError("read");
    if (count > 0) done += count;
  }
  return absl::OkStatus();
}

absl::Status InputFile::Changed() {
  return absl::FailedPreconditionError("the file has changed since it was opened; load it again");
}

}  // namespace troupe
