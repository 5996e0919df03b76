// A client of the C interface, for tests.
#ifndef TROUPE_TEST_EXECUTOR_NNAPI_CLIENT_H_
#define TROUPE_TEST_EXECUTOR_NNAPI_CLIENT_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "android/NeuralNetworks.h"
#include "android/NeuralNetworksEx.h"
#include "test/executor/nnapi/literal.h"
#include "test/support/check.h"

// REQUIRE_NN(Model_finish(model)): ANeuralNetworksModel_finish succeeds.
#define REQUIRE_NN(...)                                                                     \
  TROUPE_EXPECT_NO_PROBLEM(Require, ::troupe::test::NotResult(ANeuralNetworks##__VA_ARGS__, \
                                                              ANEURALNETWORKS_NO_ERROR, ""))
// CHECK_NN(BAD_DATA, "words", Model_finish(model)): it gives that code, and its message has the
// words.
#define CHECK_NN(code, words, ...)                                                        \
  TROUPE_EXPECT_NO_PROBLEM(Check, ::troupe::test::NotResult(ANeuralNetworks##__VA_ARGS__, \
                                                            ANEURALNETWORKS_##code, words))

namespace troupe::test {

// Describes what is wrong, or returns nothing.
std::string NotResult(int actual, int expected, std::string_view words);

// Frees the handle that a function has put in `out()`.
template <class T, void (*Free)(T*)>
class Owned {
 public:
  Owned() = default;
  Owned(Owned&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  ~Owned() { Free(handle_); }

  operator T*() const { return handle_; }
  T** out() {
    Free(std::exchange(handle_, nullptr));
    return &handle_;
  }

 private:
  T* handle_ = nullptr;
};

using OwnedBurst = Owned<ANeuralNetworksBurst, ANeuralNetworksBurst_free>;
using OwnedCompilation = Owned<ANeuralNetworksCompilation, ANeuralNetworksCompilation_free>;
using OwnedDesc = Owned<ANeuralNetworksMemoryDesc, ANeuralNetworksMemoryDesc_free>;
using OwnedEvent = Owned<ANeuralNetworksEvent, ANeuralNetworksEvent_free>;
using OwnedExecution = Owned<ANeuralNetworksExecution, ANeuralNetworksExecution_free>;
using OwnedMemory = Owned<ANeuralNetworksMemory, ANeuralNetworksMemory_free>;

using OperandList = std::vector<uint32_t>;

// Any call that fails ends the test.
class TestModel {
 public:
  // Adds the operands, with the values of those that are constant.
  explicit TestModel(std::string_view operands = "");

  operator ANeuralNetworksModel*() const { return model_; }

  uint32_t Add(const Literal& operand);
  uint32_t Add(const TestModel& model);
  // `code` may be one of NNAPI's or one of onert's extensions.
  TestModel& Operation(int32_t code, const OperandList& inputs, const OperandList& outputs);
  TestModel& Ports(const OperandList& inputs, const OperandList& outputs);
  TestModel& Finish();

  // Returns a finished compilation for the CPU device.
  OwnedCompilation Compile() const;
  // For a finished model of `count` operations, a '1' for each that is supported and a '0' for each
  // that is not.
  std::string Supported(size_t count) const;

 private:
  Owned<ANeuralNetworksModel, ANeuralNetworksModel_free> model_;
  std::vector<std::vector<std::byte>> constants_;
  uint32_t num_operands_ = 0;
};

const ANeuralNetworksDevice* TheDevice();
OwnedExecution NewExecution(ANeuralNetworksCompilation* compilation);

// Runs on the inputs, and checks the outputs' shapes and values. An 8-bit value of the element type
// may be either of the two nearest.
void CheckRun(ANeuralNetworksCompilation* compilation, const std::vector<Literal>& inputs,
              const std::vector<Literal>& outputs);
void CheckRun(ANeuralNetworksCompilation* compilation, std::string_view inputs,
              std::string_view outputs);

}  // namespace troupe::test

#endif  // TROUPE_TEST_EXECUTOR_NNAPI_CLIENT_H_
