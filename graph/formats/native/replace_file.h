#ifndef TROUPE_GRAPH_FORMATS_NATIVE_REPLACE_FILE_H_
#define TROUPE_GRAPH_FORMATS_NATIVE_REPLACE_FILE_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/types/span.h"

namespace troupe::native {

// Writes `pieces`, one after another, so that even after a crash `path` has either its old contents
// or all of the new. A link is followed, and permissions are kept. Errors do not repeat the path.
absl::Status ReplaceFile(const std::string& path, absl::Span<const std::string_view> pieces);

}  // namespace troupe::native

#endif  // TROUPE_GRAPH_FORMATS_NATIVE_REPLACE_FILE_H_
