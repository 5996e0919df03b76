// Running a model of one ONNX node.
#ifndef TROUPE_TEST_GRAPH_FORMATS_ONNX_ONE_NODE_H_
#define TROUPE_TEST_GRAPH_FORMATS_ONNX_ONE_NODE_H_

#include <string_view>
#include <vector>

#include "test/graph/formats/onnx/writer.h"

namespace troupe::test {

// sin(1 + phase), sin(2 + phase), ...
Tensor Wave(const Shape& shape, int phase = 0);

// The node's inputs are letters, and the output that is returned is y.
absl::StatusOr<std::vector<Tensor>> RunNode(int opset, std::string_view node,
                                            const Attributes& attributes,
                                            const std::vector<Tensor>& inputs,
                                            bool sizes_known = true);

// Runs the node with and without its inputs' sizes stated.
void CheckRule(int opset, std::string_view node, const Attributes& attributes,
               const std::vector<Tensor>& inputs, const Tensor& expected);

}  // namespace troupe::test

#endif  // TROUPE_TEST_GRAPH_FORMATS_ONNX_ONE_NODE_H_
