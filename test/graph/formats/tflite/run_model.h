// Loading and interpreting the files that tests write.
#ifndef TROUPE_TEST_GRAPH_FORMATS_TFLITE_RUN_MODEL_H_
#define TROUPE_TEST_GRAPH_FORMATS_TFLITE_RUN_MODEL_H_

#include <cstdint>
#include <string>
#include <vector>

#include "test/graph/formats/tflite/model_writer.h"
#include "test/support/tensors.h"
#include "troupe/load.h"

namespace troupe::test {

Tensor Floats(Shape shape, std::vector<float> values);
Tensor Int32s(Shape shape, std::vector<int32_t> values);
Tensor Bools(Shape shape, std::vector<bool> values);
// An int32 vector, and an int32 scalar.
Tensor List(std::vector<int32_t> values);
Tensor Number(int32_t value);
// Floats 0, 1, 2 and so on.
Tensor Counting(Shape shape);

// The graph refers to `file`.
absl::StatusOr<Graph> LoadBytes(const std::string& file, const LoadOptions& options = {});
absl::Status LoadStatus(const ModelSpec& model, const LoadOptions& options = {});
// The outputs own their elements. An error ends the test.
std::vector<Tensor> RunModel(const ModelSpec& model, const std::vector<Tensor>& inputs,
                             const LoadOptions& options = {});

// A model of one operator, and what it must give.
struct OperatorCase {
  std::string code;
  OptionsSpec options;
  std::vector<Tensor> inputs;  // `Tensor()` leaves one out.
  std::vector<Tensor> outputs;
  uint32_t constant_inputs = 0;  // Those that must be constants; see Operands.
};

// How a case's model gets the operands that need not be constants.
enum class Feed : uint8_t { kConstants, kInputs, kInputsWithFreeFirstAxis };

// The model, and the inputs to run it on.
struct FedModel {
  ModelSpec model;
  std::vector<Tensor> inputs;
};
FedModel ModelOf(const OperatorCase& example, Feed feed);

// Runs each case with each Feed. With constants, the outputs' shapes must be inferred in full.
void CheckOperators(const std::vector<OperatorCase>& cases);

}  // namespace troupe::test

#endif  // TROUPE_TEST_GRAPH_FORMATS_TFLITE_RUN_MODEL_H_
