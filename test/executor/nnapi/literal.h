// Operands written as text, which keeps tables of cases short and quick to compile.
//
//   7   0.5   true   -    constant scalars, and an omitted operand
//   [2,3] 1 2 3 4 5 6     a tensor of the element type under test
//   [2,3]                 the same, filled with 5 * i % 7 - 3
//   f32[2]  f16  i32  b8  a tensor of that type; with no sizes in the brackets, of unknown rank
//   u8(0.5,128)[2]  s8    stored values, with a scale and a zero point
//   c8(3,0.5,2)[1,1,1,2]  stored values, with an axis and its scales
//   bias[2]               the bias for a layer of the element type
//   const [2] 1 2         a constant, as every i32 tensor is unless `input` comes first
#ifndef TROUPE_TEST_EXECUTOR_NNAPI_LITERAL_H_
#define TROUPE_TEST_EXECUTOR_NNAPI_LITERAL_H_

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "android/NeuralNetworks.h"

namespace troupe::test {

// 8-bit tensors of the element type go in steps of this, from about -30 to 30.
inline constexpr float kLiteralStep = 0.25f;

struct Literal {
  static Literal Parse(std::string_view text, OperandCode element = ANEURALNETWORKS_TENSOR_FLOAT32);
  // Separated by semicolons.
  static std::vector<Literal> ParseAll(std::string_view text,
                                       OperandCode element = ANEURALNETWORKS_TENSOR_FLOAT32);

  // It points into this object.
  ANeuralNetworksOperandType type() const;
  std::vector<std::byte> Encode() const;
  std::vector<double> Decode(const std::vector<std::byte>& bytes) const;

  int32_t code = ANEURALNETWORKS_INT32;
  std::vector<uint32_t> dims;
  float scale = 0;
  int32_t zero_point = 0;
  uint32_t channel_axis = 0;
  std::vector<float> channel_scales;
  std::vector<double> values;  // As stored, but not yet rounded. None if it is omitted.
  bool is_constant = true;
};

}  // namespace troupe::test

#endif  // TROUPE_TEST_EXECUTOR_NNAPI_LITERAL_H_
