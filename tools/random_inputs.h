#ifndef TROUPE_TOOLS_RANDOM_INPUTS_H_
#define TROUPE_TOOLS_RANDOM_INPUTS_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "troupe/graph.h"
#include "troupe/limits.h"
#include "troupe/tensor.h"

namespace troupe::tools {

// The shape of the input of that name, or the size of the dimension of that name.
struct NamedShape {
  // From "NAME=1x128".
  static std::optional<NamedShape> Parse(std::string_view text);

  std::string name;
  Shape shape;
};

// Fills the required inputs that are missing, with the same values each time. A free dimension has
// size 1 unless `shapes` or another input fixes it.
absl::Status AddRandomInputs(absl::Span<const Port> ports, absl::Span<const NamedShape> shapes,
                             const Limits& limits, std::vector<Tensor>& inputs);

}  // namespace troupe::tools

#endif  // TROUPE_TOOLS_RANDOM_INPUTS_H_
