// NumPy's .npy files. Errors name the file.
#ifndef TROUPE_TOOLS_NPY_H_
#define TROUPE_TOOLS_NPY_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "troupe/limits.h"
#include "troupe/tensor.h"

namespace troupe::tools {

// Reads formats 1 to 3, in either byte order and either axis order. Unicode strings become UTF-8.
// The tensor does not refer to the file.
absl::StatusOr<Tensor> ReadNpy(const std::string& path, const Limits& limits = {});
// The same from a file's contents.
absl::StatusOr<Tensor> ParseNpy(std::string_view file, const Limits& limits);

// Strings are written as Unicode if all are valid UTF-8, and otherwise as bytes. NumPy has no
// bfloat16, so that is written as float32.
absl::Status WriteNpy(const std::string& path, const Tensor& tensor);

}  // namespace troupe::tools

#endif  // TROUPE_TOOLS_NPY_H_
