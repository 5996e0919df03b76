// Writes a model with MNIST's ports, whose answer is half the column of a vertical stroke. It is
// also a host that links ONNX's messages beside Troupe, which must not register them again.
#include <fstream>
#include <iostream>

#include "google/protobuf/text_format.h"
#include "onnx/onnx_pb.h"
#include "troupe/load.h"

constexpr char kModel[] = R"(
  ir_version: 7
  opset_import { version: 13 }
  graph {
    input {
      name: "image"
      type { tensor_type { elem_type: 1 shape {
        dim { dim_value: 1 } dim { dim_value: 1 } dim { dim_value: 28 } dim { dim_value: 28 }
      } } }
    }
    initializer { name: "weights" data_type: 1 dims: [784, 10] }
    node { op_type: "Flatten" input: "image" output: "pixels" }
    node { op_type: "MatMul" input: ["pixels", "weights"] output: "scores" }
    output { name: "scores" type { tensor_type { elem_type: 1 } } }
  })";

int main(int argc, char** argv) {
  onnx::ModelProto model;
  if (argc != 2 || !google::protobuf::TextFormat::ParseFromString(kModel, &model)) return 2;
  onnx::TensorProto& weights = *model.mutable_graph()->mutable_initializer(0);
  for (int pixel = 0; pixel < 28 * 28; ++pixel) {
    for (int digit = 0; digit < 10; ++digit) weights.add_float_data(pixel % 28 == 2 * digit);
  }
  std::ofstream(argv[1], std::ios::binary) << model.SerializeAsString();
  std::cout << troupe::Load(argv[1]).status() << "\n";
}
