#ifndef TROUPE_GRAPH_FORMATS_NNPACKAGE_ZIP_READER_H_
#define TROUPE_GRAPH_FORMATS_NNPACKAGE_ZIP_READER_H_

#include "absl/status/statusor.h"
#include "graph/formats/common/folder.h"
#include "graph/formats/common/shared_bytes.h"

namespace troupe::nnpackage {

// Reads the files of the package in a zip, at its top or in a folder. Each is unpacked into memory,
// once, when it is first asked for. Use the reader from one thread at a time.
absl::StatusOr<FolderReader> ReaderInZip(const ByteSource& zip);

}  // namespace troupe::nnpackage

#endif  // TROUPE_GRAPH_FORMATS_NNPACKAGE_ZIP_READER_H_
