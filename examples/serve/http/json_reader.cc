#include "examples/serve/http/json_reader.h"

#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <new>
#include <type_traits>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "examples/serve/core/errors.h"
#include "examples/serve/core/tensors.h"
#include "simdjson.h"

namespace example {
namespace {

namespace ondemand = simdjson::ondemand;
using ondemand::json_type;
using troupe::DType;
using troupe::Tensor;

static_assert(kJsonPadding >= simdjson::SIMDJSON_PADDING);

// Of an object's members, and of the items in any list but a tensor's elements. Each of those takes
// far more memory than text.
constexpr int kMaxItems = 4096;

// The parser checks a text only as far as it is read, so every value is read, wanted or not. It
// throws where the syntax is wrong; a value of the wrong type is an error that names it.
struct Node {
  ondemand::value value;
  int depth;  // The number of arrays and objects around it.
};

using MemberReader = absl::FunctionRef<absl::Status(const std::string& key, Node node)>;
using ItemReader = absl::FunctionRef<absl::Status(Node node)>;

absl::Status CheckDepth(int depth) {
  if (depth < kMaxJsonDepth) return absl::OkStatus();
  return Invalid("the JSON is nested deeper than the limit of ", kMaxJsonDepth);
}

bool Is(Node& node, json_type expected) {
  json_type type{};
  return node.value.type().get(type) == simdjson::SUCCESS && type == expected;
}

// The text of a scalar.
absl::string_view TokenOf(Node& node) {
  const std::string_view token = node.value.raw_json_token();
  return absl::StripTrailingAsciiWhitespace(absl::string_view(token.data(), token.size()));
}

absl::Status Expected(const char* what, Node& node) {
  return Invalid("expected ", what, ", but found ", TokenOf(node).substr(0, 40));
}

// A member that is null counts as absent.
absl::Status ReadMembers(ondemand::object& object, int depth, MemberReader read) {
  int count = 0;
  for (auto member : object) {
    if (++count > kMaxItems) return Invalid("an object has more than ", kMaxItems, " members");
    const std::string key(member.unescaped_key().value());
    Node node = {member.value().value(), depth + 1};
    if (TokenOf(node) != "null") SERVE_RETURN_IF_ERROR(read(key, node));
  }
  return absl::OkStatus();
}

absl::Status ReadObject(Node node, MemberReader read) {
  if (!Is(node, json_type::object)) return Expected("an object", node);
  SERVE_RETURN_IF_ERROR(CheckDepth(node.depth));
  ondemand::object object = node.value.get_object();
  return ReadMembers(object, node.depth, read);
}

absl::Status ReadArray(Node node, ItemReader read, int max_items = kMaxItems) {
  if (!Is(node, json_type::array)) return Expected("an array", node);
  SERVE_RETURN_IF_ERROR(CheckDepth(node.depth));
  int count = 0;
  for (const ondemand::value item : node.value.get_array()) {
    if (++count > max_items) return Invalid("an array has more than ", max_items, " items");
    SERVE_RETURN_IF_ERROR(read({item, node.depth + 1}));
  }
  return absl::OkStatus();
}

absl::Status ReadScalar(Node& node, std::string& text) {
  if (!Is(node, json_type::string)) return Expected("a string", node);
  text = node.value.get_string().value();
  return absl::OkStatus();
}

absl::Status ReadScalar(Node& node, bool& flag) {
  flag = TokenOf(node) == "true";
  return flag || TokenOf(node) == "false" ? absl::OkStatus() : Expected("true or false", node);
}

template <std::integral T>
absl::Status ReadScalar(Node& node, T& number) {
  std::conditional_t<std::is_same_v<T, uint64_t>, uint64_t, int64_t> wide = 0;
  if (node.value.get(wide) != simdjson::SUCCESS) return Expected("an integer in range", node);
  number = static_cast<T>(wide);
  return CheckRange<T>(wide);
}

// JSON has no words for what is not finite. These are the ones that Python and Triton use.
template <std::floating_point T>
absl::Status ReadScalar(Node& node, T& number) {
  double wide = 0;
  if (node.value.get(wide) == simdjson::SUCCESS) {
    number = static_cast<T>(wide);
    return std::isfinite(number) ? absl::OkStatus()
                                 : Invalid(wide, " is out of its datatype's range");
  }
  constexpr T kInfinity = std::numeric_limits<T>::infinity();
  if (TokenOf(node) == "NaN") {
    number = std::numeric_limits<T>::quiet_NaN();
  } else if (TokenOf(node) == "Infinity") {
    number = kInfinity;
  } else if (TokenOf(node) == "-Infinity") {
    number = -kInfinity;
  } else {
    return Expected("a number", node);
  }
  return absl::OkStatus();
}

// Elements may be in one array, or in an array for each row.
template <class T>
absl::Status AppendElements(Node array, std::vector<T>& elements) {
  if (!Is(array, json_type::array)) return Expected("an array", array);
  SERVE_RETURN_IF_ERROR(CheckDepth(array.depth));
  for (const ondemand::value item : array.value.get_array()) {
    Node node = {item, array.depth + 1};
    if (Is(node, json_type::array)) {
      SERVE_RETURN_IF_ERROR(AppendElements(node, elements));
    } else {
      T element{};
      SERVE_RETURN_IF_ERROR(ReadScalar(node, element));
      elements.push_back(std::move(element));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> ReadElements(Node array, DType dtype) {
  const auto read = [&]<class T>(const T&) -> absl::StatusOr<Tensor> {
    std::vector<T> elements;
    SERVE_RETURN_IF_ERROR(AppendElements(array, elements));
    return Tensor::FromVector(std::move(elements));
  };
  if (dtype == DType::kBool) return read(bool{});
  if (dtype == DType::kString) return read(std::string());
  return VisitNumberType(dtype, read, [] { return Invalid("its datatype needs binary data"); });
}

// Any value. One that no parameter could use is checked, and becomes the monostate.
absl::Status ReadValue(Node node, Parameters::Value& value) {
  if (Is(node, json_type::object)) {
    return ReadObject(node, [](const std::string&, Node member) {
      Parameters::Value unused;
      return ReadValue(member, unused);
    });
  }
  if (Is(node, json_type::array)) {
    value = std::vector<std::string>();
    return ReadArray(node, [&](Node item) {
      Parameters::Value part;
      SERVE_RETURN_IF_ERROR(ReadValue(item, part));
      auto* const list = std::get_if<std::vector<std::string>>(&value);
      if (auto* const text = std::get_if<std::string>(&part); text != nullptr && list != nullptr) {
        list->push_back(std::move(*text));
      } else {
        value = std::monostate();
      }
      return absl::OkStatus();
    });
  }
  if (Is(node, json_type::string)) return ReadScalar(node, value.emplace<std::string>());
  if (Is(node, json_type::boolean)) return ReadScalar(node, value.emplace<bool>());
  if (TokenOf(node) == "null") return absl::OkStatus();
  if (node.value.get(value.emplace<int64_t>()) == simdjson::SUCCESS ||
      node.value.get(value.emplace<uint64_t>()) == simdjson::SUCCESS) {
    return absl::OkStatus();
  }
  return ReadScalar(node, value.emplace<double>());
}

absl::Status Skip(Node node) {
  Parameters::Value unused;
  return ReadValue(node, unused);
}

absl::Status ReadParameter(const std::string& name, Node node, Parameters& parameters) {
  Parameters::Value value;
  SERVE_RETURN_IF_ERROR(ReadValue(node, value));
  parameters.Set(name, std::move(value));
  return absl::OkStatus();
}

absl::Status ReadParameters(Node object, Parameters& parameters) {
  return ReadObject(object, [&](const std::string& name, Node node) {
    return ReadParameter(name, node, parameters);
  });
}

// Takes the input's share from the front of `binary`.
absl::StatusOr<NamedTensor> ReadInput(Node input, std::string_view& binary) {
  if (!Is(input, json_type::object)) return Expected("an input", input);
  ondemand::object object = input.value.get_object();
  InputHeader header;
  bool has_shape = false;
  int data_count = 0;
  // The data may come before its datatype, so it is left for a second look.
  SERVE_RETURN_IF_ERROR(ReadMembers(object, input.depth, [&](const std::string& key, Node node) {
    if (key == "name") return Within(key, ReadScalar(node, header.name));
    if (key == "datatype") return Within(key, ReadScalar(node, header.datatype));
    if (key == "parameters") return Within(key, ReadParameters(node, header.parameters));
    if (key == "shape") {
      has_shape = true;
      header.shape.clear();
      return Within(key, ReadArray(node, [&](Node size) {
                      return ReadScalar(size, header.shape.emplace_back());
                    }));
    }
    if (key != "data") return Skip(node);
    ++data_count;
    return absl::OkStatus();
  }));
  const bool is_binary = header.parameters.rest().contains("binary_data_size");
  uint64_t size = 0;
  SERVE_RETURN_IF_ERROR(header.parameters.Take("binary_data_size", size));
  return DecodeInput(std::move(header), [&](DType dtype) -> absl::StatusOr<Tensor> {
    if (!has_shape) return Invalid("it has no shape");
    if (data_count + is_binary != 1) return Invalid("it needs either data or a binary_data_size");
    if (!is_binary) {
      object.reset().value();
      return ReadElements({object.find_field("data").value(), input.depth + 1}, dtype);
    }
    if (size > binary.size()) {
      return Invalid("its binary_data_size is ", size, ", but ", binary.size(), " bytes are left");
    }
    return RawElements(dtype, std::exchange(binary, binary.substr(size)).substr(0, size));
  });
}

absl::Status ReadOutput(Node object, RequestedOutput& output) {
  return ReadObject(object, [&](const std::string& key, Node node) {
    if (key == "name") return Within(key, ReadScalar(node, output.name));
    if (key == "parameters") return Within(key, ReadParameters(node, output.parameters));
    return Skip(node);
  });
}

absl::Status ReadDocument(std::string& json, MemberReader read) try {
  json.reserve(json.size() + kJsonPadding);
  ondemand::parser parser;
  ondemand::document document = parser.iterate(json.data(), json.size(), json.capacity());
  if (document.type() != json_type::object) return Invalid("the body must be a JSON object");
  ondemand::object object = document.get_object();
  SERVE_RETURN_IF_ERROR(ReadMembers(object, 0, read));
  if (document.current_location().error() == simdjson::OUT_OF_BOUNDS) return absl::OkStatus();
  return Invalid("the body is not valid JSON: text follows its object");
} catch (const simdjson::simdjson_error& error) {
  if (error.error() == simdjson::MEMALLOC) throw std::bad_alloc();
  return Invalid("the body is not valid JSON: ", error.what());
}

// The binary tensor data extension: an output's own choice goes before the request's.
absl::Status TakeBinaryChoices(InferRequest& request, ResponseForm& form) {
  SERVE_RETURN_IF_ERROR(request.parameters.Take("binary_data_output", form.is_all_binary));
  for (RequestedOutput& output : request.outputs) {
    bool is_binary = form.is_all_binary;
    SERVE_RETURN_IF_ERROR(output.parameters.Take("binary_data", is_binary));
    form.binary_outputs.push_back(is_binary);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<InferRequest> ReadInferJson(std::string& json, std::string_view binary,
                                           ResponseForm& form) {
  InferRequest request;
  const auto read_input = [&](Node node) {
    absl::StatusOr<NamedTensor> input = ReadInput(node, binary);
    if (!input.ok()) return input.status();
    request.inputs.push_back(*std::move(input));
    return absl::OkStatus();
  };
  const auto read_output = [&](Node node) {
    return ReadOutput(node, request.outputs.emplace_back());
  };
  SERVE_RETURN_IF_ERROR(ReadDocument(json, [&](const std::string& key, Node node) {
    if (key == "id") return Within(key, ReadScalar(node, form.id));
    if (key == "parameters") return Within(key, ReadParameters(node, request.parameters));
    if (key == "inputs" && request.inputs.empty()) return Within(key, ReadArray(node, read_input));
    if (key == "outputs" && request.outputs.empty())
      return Within(key, ReadArray(node, read_output));
    if (key == "inputs" || key == "outputs") return Invalid("'", key, "' is given twice");
    return Skip(node);
  }));
  if (!binary.empty()) return Invalid(binary.size(), " bytes of binary data belong to no input");
  SERVE_RETURN_IF_ERROR(TakeBinaryChoices(request, form));
  return request;
}

absl::StatusOr<InferRequest> ReadGenerateJson(std::string& json, ResponseForm& form) {
  InferRequest request;
  SERVE_RETURN_IF_ERROR(ReadDocument(json, [&](const std::string& key, Node node) {
    if (key == "id") return Within(key, ReadScalar(node, form.id));
    if (key == "parameters") return Within(key, ReadParameters(node, request.parameters));
    if (key == "text_input") {
      std::vector<std::string> text(1);
      SERVE_RETURN_IF_ERROR(Within(key, ReadScalar(node, text[0])));
      request.inputs.push_back({key, Tensor::FromVector(std::move(text))});
      return absl::OkStatus();
    }
    if (key == "input_ids") {
      // The list must be flat, or a batch of prompts would be taken for one.
      std::vector<int64_t> ids;
      const auto read_id = [&](Node id) { return ReadScalar(id, ids.emplace_back()); };
      SERVE_RETURN_IF_ERROR(Within(key, ReadArray(node, read_id, std::numeric_limits<int>::max())));
      request.inputs.push_back({key, Tensor::FromVector(std::move(ids))});
      return absl::OkStatus();
    }
    return ReadParameter(key, node, request.parameters);
  }));
  return request;
}

}  // namespace example
