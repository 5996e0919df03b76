#include "test/support/files.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "graph/formats/common/byte_source.h"
#include "test/support/check.h"

namespace troupe::test {

TemporaryFolder::TemporaryFolder()
    : path_(std::filesystem::temp_directory_path() / "troupe-XXXXXX") {
  REQUIRE(mkdtemp(path_.data()) != nullptr);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TemporaryFolder::Write(std::string_view name, std::string_view contents) const {
  std::string path = *this / name;
  REQUIRE((std::ofstream(path, std::ios::binary) << contents).flush().good());
  return path;
}

std::string ReadFile(const std::string& path) {
  return std::string(Must(Must(ByteSource::Open(path)).Read()).text());
}

}  // namespace troupe::test
