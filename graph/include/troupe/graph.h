#ifndef TROUPE_GRAPH_H_
#define TROUPE_GRAPH_H_

#include <memory>
#include <string>
#include <typeinfo>
#include <utility>

#include "absl/types/span.h"
#include "troupe/tensor.h"
#include "troupe/type.h"

namespace troupe {

// One input or output of a graph. A plain value.
struct Port {
  bool is_tensor() const { return *cpp_type == typeid(Tensor); }

  std::string name;
  TensorType type;  // Of a tensor.
  const std::type_info* cpp_type = &typeid(Tensor);
  bool optional = false;  // A run may leave this input out.
};

// A validated graph, from GraphBuilder or Load. It is immutable: copies are cheap, share one graph,
// and may be used from any thread. It keeps its stages and its owned constants alive. One that was
// moved from has no inputs, nodes or outputs.
class Graph {
 public:
  absl::Span<const Port> inputs() const;
  absl::Span<const Port> outputs() const;

 private:
  friend struct GraphAccess;
  struct Contents;

  explicit Graph(std::shared_ptr<const Contents> contents) : contents_(std::move(contents)) {}

  const Contents& contents() const;

  std::shared_ptr<const Contents> contents_;
};

}  // namespace troupe

#endif  // TROUPE_GRAPH_H_
