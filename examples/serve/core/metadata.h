// What the server says of itself and of its models. Each answer is JSON, which HTTP sends as it is
// and gRPC parses into the message with the same fields.
#ifndef TROUPE_EXAMPLES_SERVE_CORE_METADATA_H_
#define TROUPE_EXAMPLES_SERVE_CORE_METADATA_H_

#include <string>

#include "examples/serve/core/model.h"

namespace example {

std::string ServerMetadataJson();
std::string ModelMetadataJson(const std::string& name, const Model& model);

// As much of Triton's model configuration as its clients read.
std::string ModelConfigJson(const std::string& name, const Model& model);

}  // namespace example

#endif  // TROUPE_EXAMPLES_SERVE_CORE_METADATA_H_
