#include "test/graph/formats/onnx/one_node.h"

#include <algorithm>
#include <cmath>

#include "graph/base/dims.h"

namespace troupe::test {

Tensor Wave(const Shape& shape, int phase) {
  std::vector<float> values(Product(shape));
  for (float& value : values) value = static_cast<float>(std::sin(++phase));
  return Make(shape, values);
}

absl::StatusOr<std::vector<Tensor>> RunNode(int opset, std::string_view node,
                                            const Attributes& attributes,
                                            const std::vector<Tensor>& inputs, bool sizes_known) {
  OnnxGraph graph;
  auto input = inputs.begin();
  for (const char letter : node.substr(node.find('('))) {
    if (letter < 'a') continue;
    TensorType type = (input++)->type();
    // Some rules must know the length of a list, or whether a signal is complex.
    if (!sizes_known && type.dims->size() > 1)
      std::fill(type.dims->begin(), type.dims->end() - 1, Dim());
    graph.Input({&letter, 1}, type);
  }
  return RunProto(graph.Node(node, attributes).Outputs("y").Model(opset), inputs);
}

void CheckRule(int opset, std::string_view node, const Attributes& attributes,
               const std::vector<Tensor>& inputs, const Tensor& expected) {
  for (const bool sizes_known : {true, false}) {
    CAPTURE(opset, node, sizes_known);
    CHECK_CLOSE(Must(RunNode(opset, node, attributes, inputs, sizes_known))[0], expected, 6e-4);
  }
}

}  // namespace troupe::test
