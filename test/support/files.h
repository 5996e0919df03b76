#ifndef TROUPE_TEST_SUPPORT_FILES_H_
#define TROUPE_TEST_SUPPORT_FILES_H_

#include <string>
#include <string_view>

namespace troupe::test {

// A new folder, removed with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  // The path of `name` within it.
  std::string operator/(std::string_view name) const { return path_ + "/" + std::string(name); }
  // Returns the file's path.
  std::string Write(std::string_view name, std::string_view contents) const;

 private:
  std::string path_;
};

// An error ends the test.
std::string ReadFile(const std::string& path);

}  // namespace troupe::test

#endif  // TROUPE_TEST_SUPPORT_FILES_H_
