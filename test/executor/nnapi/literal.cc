#include "test/executor/nnapi/literal.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <sstream>
#include <string>

#include "graph/base/dtype.h"

namespace troupe::test {
namespace {

template <class T>
std::vector<T> NumbersIn(std::string text) {
  std::replace(text.begin(), text.end(), ',', ' ');
  std::istringstream stream(text);
  std::vector<T> numbers;
  for (T number; stream >> number;) numbers.push_back(number);
  return numbers;
}

std::string Between(const std::string& text, char open, char close) {
  const size_t start = text.find(open);
  return start == std::string::npos ? "" : text.substr(start + 1, text.find(close) - start - 1);
}

// Removes `word` from the text, if it is there.
bool Strike(std::string& text, std::string_view word) {
  const size_t start = text.find(word);
  if (start != std::string::npos) text.erase(start, word.size());
  return start != std::string::npos;
}

void ParseScalar(std::string text, OperandCode element, Literal& scalar) {
  scalar.values = NumbersIn<double>(text);
  if (text.find('.') != std::string::npos) {
    scalar.code = element == ANEURALNETWORKS_TENSOR_FLOAT16 ? ANEURALNETWORKS_FLOAT16
                                                            : ANEURALNETWORKS_FLOAT32;
  } else if (Strike(text, "-") && scalar.values.empty()) {
    scalar.code = ANEURALNETWORKS_TENSOR_INT32;
  } else if (scalar.values.empty()) {
    scalar.code = ANEURALNETWORKS_BOOL;
    scalar.values = {Strike(text, "true") ? 1.0 : 0.0};
  }
}

void UseElementType(OperandCode element, bool is_bias, Literal& tensor) {
  tensor.code = element;
  if (element == ANEURALNETWORKS_TENSOR_FLOAT32 || element == ANEURALNETWORKS_TENSOR_FLOAT16)
    return;
  if (is_bias) {
    tensor.code = ANEURALNETWORKS_TENSOR_INT32;
    tensor.scale = kLiteralStep * kLiteralStep;
  } else {
    tensor.scale = kLiteralStep;
    tensor.zero_point = element == ANEURALNETWORKS_TENSOR_QUANT8_ASYMM ? 125 : -3;
  }
  for (double& value : tensor.values) value = value / tensor.scale + tensor.zero_point;
}

// Calls `visit` with a value of the type's elements.
template <class Visit>
void VisitElement(int32_t code, Visit visit) {
  switch (code) {
    case ANEURALNETWORKS_FLOAT32:
    case ANEURALNETWORKS_TENSOR_FLOAT32:
      return visit(float{});
    case ANEURALNETWORKS_FLOAT16:
    case ANEURALNETWORKS_TENSOR_FLOAT16:
      return visit(Float16{});
    case ANEURALNETWORKS_INT32:
    case ANEURALNETWORKS_TENSOR_INT32:
      return visit(int32_t{});
    case ANEURALNETWORKS_TENSOR_QUANT8_ASYMM_SIGNED:
    case ANEURALNETWORKS_TENSOR_QUANT8_SYMM_PER_CHANNEL:
      return visit(int8_t{});
    default:
      return visit(uint8_t{});
  }
}

}  // namespace

Literal Literal::Parse(std::string_view whole, OperandCode element) {
  std::string text(whole);
  Literal literal;
  if (text.find('[') == std::string::npos) {
    literal.is_constant = !Strike(text, "input");
    ParseScalar(text, element, literal);
    return literal;
  }
  literal.dims = NumbersIn<uint32_t>(Between(text, '[', ']'));
  literal.values = NumbersIn<double>(text.substr(text.find(']') + 1));
  if (literal.values.empty()) {
    size_t size = 1;
    for (const uint32_t dim : literal.dims) size *= dim;
    for (size_t i = 0; i < size; ++i) literal.values.push_back(static_cast<int>(5 * i % 7) - 3);
  }
  std::vector<float> parameters = NumbersIn<float>(Between(text, '(', ')'));
  const std::map<std::string, OperandCode> codes = {
      {"f32", ANEURALNETWORKS_TENSOR_FLOAT32},
      {"f16", ANEURALNETWORKS_TENSOR_FLOAT16},
      {"i32", ANEURALNETWORKS_TENSOR_INT32},
      {"b8", ANEURALNETWORKS_TENSOR_BOOL8},
      {"u8", ANEURALNETWORKS_TENSOR_QUANT8_ASYMM},
      {"s8", ANEURALNETWORKS_TENSOR_QUANT8_ASYMM_SIGNED},
      {"c8", ANEURALNETWORKS_TENSOR_QUANT8_SYMM_PER_CHANNEL}};
  const auto named =
      std::ranges::find_if(codes, [&](const auto& code) { return Strike(text, code.first); });
  const bool is_bias = Strike(text, "bias");
  if (named == codes.end()) {
    UseElementType(element, is_bias, literal);
  } else {
    literal.code = named->second;
  }
  if (literal.code == ANEURALNETWORKS_TENSOR_QUANT8_SYMM_PER_CHANNEL) {
    literal.channel_axis = static_cast<uint32_t>(parameters[0]);
    literal.channel_scales.assign(parameters.begin() + 1, parameters.end());
  } else if (!parameters.empty()) {
    literal.scale = parameters[0];
    literal.zero_point = static_cast<int32_t>(parameters[1]);
  }
  literal.is_constant = is_bias || Strike(text, "const") ||
                        (literal.code == ANEURALNETWORKS_TENSOR_INT32 && !Strike(text, "input"));
  return literal;
}

std::vector<Literal> Literal::ParseAll(std::string_view text, OperandCode element) {
  std::vector<Literal> literals;
  std::istringstream stream{std::string(text)};
  for (std::string one; std::getline(stream, one, ';');) literals.push_back(Parse(one, element));
  return literals;
}

ANeuralNetworksOperandType Literal::type() const {
  return {code, static_cast<uint32_t>(dims.size()), dims.data(), scale, zero_point};
}

std::vector<std::byte> Literal::Encode() const {
  std::vector<std::byte> bytes;
  VisitElement(code, [&]<class T>(T element) {
    bytes.resize(values.size() * sizeof(T));
    for (size_t i = 0; i < values.size(); ++i) {
      if constexpr (std::is_same_v<T, Float16>) {
        element = ToFloat16(static_cast<float>(values[i]));
      } else {
        element = static_cast<T>(std::is_integral_v<T> ? std::round(values[i]) : values[i]);
      }
      std::memcpy(&bytes[i * sizeof(T)], &element, sizeof(T));
    }
  });
  return bytes;
}

std::vector<double> Literal::Decode(const std::vector<std::byte>& bytes) const {
  std::vector<double> decoded;
  VisitElement(code, [&]<class T>(T element) {
    for (size_t at = 0; at < bytes.size(); at += sizeof(T)) {
      std::memcpy(&element, &bytes[at], sizeof(T));
      if constexpr (std::is_same_v<T, Float16>) {
        decoded.push_back(ToFloat(element));
      } else {
        decoded.push_back(element);
      }
    }
  });
  return decoded;
}

}  // namespace troupe::test
