#include "test/executor/nnapi/client.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "graph/base/status.h"

namespace troupe::test {
namespace {

std::string Mismatch(const Literal& expected, const std::vector<uint32_t>& dims,
                     const std::vector<double>& values) {
  const auto is_close = [&](double actual, double wanted) {
    const double size = std::max(1.0, std::abs(wanted));
    if (expected.code == ANEURALNETWORKS_TENSOR_FLOAT32)
      return std::abs(actual - wanted) <= 1e-5 * size;
    if (expected.code == ANEURALNETWORKS_TENSOR_FLOAT16)
      return std::abs(actual - wanted) <= 1e-3 * size;
    return std::abs(actual - wanted) < 1;
  };
  if (dims == expected.dims && std::ranges::equal(values, expected.values, is_close)) return "";
  return Cat("got [", absl::StrJoin(dims, ","), "] ", absl::StrJoin(values, " "), " but expected [",
             absl::StrJoin(expected.dims, ","), "] ", absl::StrJoin(expected.values, " "));
}

}  // namespace

std::string NotResult(int actual, int expected, std::string_view words) {
  const std::string_view message =
      actual == ANEURALNETWORKS_NO_ERROR ? "" : TroupeNnapi_getLastError();
  if (actual == expected && message.find(words) != std::string::npos) return "";
  return Cat("expected ", expected, " \"", words, "\" but got ", actual, " \"", message, "\"");
}

TestModel::TestModel(std::string_view operands) {
  REQUIRE_NN(Model_create(model_.out()));
  for (const Literal& operand : Literal::ParseAll(operands)) Add(operand);
}

uint32_t TestModel::Add(const Literal& operand) {
  const ANeuralNetworksOperandType type = operand.type();
  const auto index = static_cast<int32_t>(num_operands_);
  REQUIRE_NN(Model_addOperand(model_, &type));
  if (const std::vector<float>& scales = operand.channel_scales; !scales.empty()) {
    const ANeuralNetworksSymmPerChannelQuantParams channels = {
        operand.channel_axis, static_cast<uint32_t>(scales.size()), scales.data()};
    REQUIRE_NN(Model_setOperandSymmPerChannelQuantParams(model_, index, &channels));
  }
  if (operand.is_constant) {
    const std::vector<std::byte>& bytes = constants_.emplace_back(operand.Encode());
    REQUIRE_NN(Model_setOperandValue(model_, index, bytes.data(), bytes.size()));
  }
  return num_operands_++;
}

uint32_t TestModel::Add(const TestModel& model) {
  const uint32_t index = Add({.code = ANEURALNETWORKS_MODEL, .is_constant = false});
  REQUIRE_NN(Model_setOperandValueFromModel(model_, index, model));
  return index;
}

TestModel& TestModel::Operation(int32_t code, const OperandList& inputs,
                                const OperandList& outputs) {
  if (code < ANEURALNETWORKS_CAST_EX) {
    REQUIRE_NN(Model_addOperation(model_, code, inputs.size(), inputs.data(), outputs.size(),
                                  outputs.data()));
  } else {
    REQUIRE_NN(Model_addOperationEx(model_, code, inputs.size(), inputs.data(), outputs.size(),
                                    outputs.data()));
  }
  return *this;
}

TestModel& TestModel::Ports(const OperandList& inputs, const OperandList& outputs) {
  REQUIRE_NN(Model_identifyInputsAndOutputs(model_, inputs.size(), inputs.data(), outputs.size(),
                                            outputs.data()));
  return *this;
}

TestModel& TestModel::Finish() {
  REQUIRE_NN(Model_finish(model_));
  return *this;
}

OwnedCompilation TestModel::Compile() const {
  const ANeuralNetworksDevice* const device = TheDevice();
  OwnedCompilation compilation;
  REQUIRE_NN(Compilation_createForDevices(model_, &device, 1, compilation.out()));
  REQUIRE_NN(Compilation_finish(compilation));
  return compilation;
}

std::string TestModel::Supported(size_t count) const {
  const ANeuralNetworksDevice* const device = TheDevice();
  const auto flags = std::make_unique<bool[]>(count);
  REQUIRE_NN(Model_getSupportedOperationsForDevices(model_, &device, 1, flags.get()));
  return absl::StrJoin(flags.get(), flags.get() + count, "");
}

const ANeuralNetworksDevice* TheDevice() {
  ANeuralNetworksDevice* device = nullptr;
  REQUIRE_NN(_getDevice(0, &device));
  return device;
}

OwnedExecution NewExecution(ANeuralNetworksCompilation* compilation) {
  OwnedExecution execution;
  REQUIRE_NN(Execution_create(compilation, execution.out()));
  return execution;
}

void CheckRun(ANeuralNetworksCompilation* compilation, const std::vector<Literal>& inputs,
              const std::vector<Literal>& outputs) {
  const OwnedExecution execution = NewExecution(compilation);
  std::vector<std::vector<std::byte>> given, taken;
  for (const Literal& input : inputs) {
    const ANeuralNetworksOperandType type = input.type();
    const std::vector<std::byte>& bytes = given.emplace_back(input.Encode());
    REQUIRE_NN(Execution_setInput(execution, given.size() - 1, &type, bytes.data(), bytes.size()));
  }
  for (const Literal& output : outputs) {
    std::vector<std::byte>& bytes = taken.emplace_back(output.Encode().size(), std::byte{0x5A});
    REQUIRE_NN(
        Execution_setOutput(execution, taken.size() - 1, nullptr, bytes.data(), bytes.size()));
  }
  REQUIRE_NN(Execution_compute(execution));
  for (int32_t i = 0; i < std::ssize(outputs); ++i) {
    uint32_t rank = 0;
    REQUIRE_NN(Execution_getOutputOperandRank(execution, i, &rank));
    std::vector<uint32_t> dims(rank);
    if (rank > 0) REQUIRE_NN(Execution_getOutputOperandDimensions(execution, i, dims.data()));
    TROUPE_EXPECT_NO_PROBLEM(Check, Mismatch(outputs[i], dims, outputs[i].Decode(taken[i])));
  }
}

void CheckRun(ANeuralNetworksCompilation* compilation, std::string_view inputs,
              std::string_view outputs) {
  CheckRun(compilation, Literal::ParseAll(inputs), Literal::ParseAll(outputs));
}

}  // namespace troupe::test
