#ifndef TROUPE_TOOLS_NPY_HEADER_H_
#define TROUPE_TOOLS_NPY_HEADER_H_

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "troupe/type.h"

namespace troupe::tools {

// What precedes the elements in a .npy file.
struct NpyHeader {
  // Takes the header off the front of `file`.
  static absl::StatusOr<NpyHeader> Consume(std::string_view& file);
  // Writes the header in format 1, for little-endian elements in C order.
  std::string Serialize() const;

  // NumPy's letter: b for bool, i, u, f, S for bytes or U for Unicode.
  char kind = 0;
  size_t item_bytes = 0;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
};

inline constexpr size_t kBytesPerCodePoint = 4;

}  // namespace troupe::tools

#endif  // TROUPE_TOOLS_NPY_HEADER_H_
