#ifndef TROUPE_GRAPH_FORMATS_COMMON_ALLOWANCE_H_
#define TROUPE_GRAPH_FORMATS_COMMON_ALLOWANCE_H_

#include <cstdint>

#include "absl/status/status.h"
#include "graph/base/status.h"

namespace troupe {

// A budget for the memory that importing one model may use. Parts of a file can be shared and
// weights can be sparse, so a small corrupt or hostile file can describe a vast model. Importers
// charge what they allocate to this budget, which grows with the file's size.
class Allowance {
 public:
  explicit Allowance(uint64_t file_bytes) : left_(kBase + kPerFileByte * file_bytes) {}

  void AddFile(uint64_t file_bytes) { left_ += kPerFileByte * file_bytes; }

  absl::Status Spend(uint64_t bytes) {
    if (bytes > left_) {
      return Invalid("the model would expand to more than ", kPerFileByte,
                     " times its size, so it is taken to be corrupt");
    }
    left_ -= bytes;
    return absl::OkStatus();
  }

 private:
  static constexpr uint64_t kBase = uint64_t{32} << 20;
  static constexpr uint64_t kPerFileByte = 64;

  uint64_t left_;
};

}  // namespace troupe

#endif  // TROUPE_GRAPH_FORMATS_COMMON_ALLOWANCE_H_
