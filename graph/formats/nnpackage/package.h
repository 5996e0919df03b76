// These import an nnpackage as one graph that calls each of its models. They are defined only if
// TROUPE_WITH_NNPACKAGE is.
#ifndef TROUPE_GRAPH_FORMATS_NNPACKAGE_PACKAGE_H_
#define TROUPE_GRAPH_FORMATS_NNPACKAGE_PACKAGE_H_

#include <string>

#include "graph/formats/common/importer.h"

namespace troupe::nnpackage {

absl::StatusOr<Graph> ImportPackage(FolderReader read, const LoadOptions& options,
                                    ModelSummary& summary);
Importer ImportZip;
absl::StatusOr<Graph> ImportFolder(const std::string& path, const LoadOptions& options,
                                   ModelSummary& summary);

}  // namespace troupe::nnpackage

#endif  // TROUPE_GRAPH_FORMATS_NNPACKAGE_PACKAGE_H_
