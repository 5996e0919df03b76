#include "examples/serve/http/response.h"

#include <charconv>
#include <cmath>
#include <type_traits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "examples/serve/core/errors.h"
#include "examples/serve/core/tensors.h"
#include "examples/serve/core/text.h"

namespace example {
namespace {

int HttpCodeOf(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kOutOfRange:
    case absl::StatusCode::kFailedPrecondition:
      return 400;
    case absl::StatusCode::kNotFound:
      return 404;
    case absl::StatusCode::kResourceExhausted:
      return 429;
    case absl::StatusCode::kUnimplemented:
      return 501;
    case absl::StatusCode::kCancelled:
    case absl::StatusCode::kUnavailable:
      return 503;
    case absl::StatusCode::kDeadlineExceeded:
      return 504;
    default:
      return 500;
  }
}

// A float gets the fewest digits that give it back exactly.
template <class T>
absl::Status AppendElement(T number, std::string& json) {
  if constexpr (std::is_floating_point_v<T>) {
    // Many parsers would read "-0" as an integer, and lose its sign.
    if (!std::isfinite(number) || (number == 0 && std::signbit(number))) {
      json += std::isnan(number) ? "NaN"
              : number == 0      ? "-0.0"
              : number > 0       ? "Infinity"
                                 : "-Infinity";
      return absl::OkStatus();
    }
  }
  char digits[32];
  json.append(digits, std::to_chars(digits, std::end(digits), number).ptr - digits);
  return absl::OkStatus();
}

absl::Status AppendElement(bool flag, std::string& json) {
  json += flag ? "true" : "false";
  return absl::OkStatus();
}

absl::Status AppendElement(const std::string& text, std::string& json) {
  if (AsUtf8(text) != text)
    return Invalid("it is not UTF-8, so it must be asked for as binary data");
  json += AsJson(text);
  return absl::OkStatus();
}

absl::Status AppendArray(const troupe::Tensor& tensor, std::string& json) {
  const auto append = [&]<class T>(const T&) {
    json += '[';
    for (const T& element : tensor.values<T>()) {
      if (&element != tensor.data<T>()) json += ',';
      SERVE_RETURN_IF_ERROR(AppendElement(element, json));
      if (json.size() > kMaxMessageBytes) {
        return absl::ResourceExhaustedError(
            absl::StrCat("as JSON it takes the response past ", kMaxMessageBytes, " bytes"));
      }
    }
    json += ']';
    return absl::OkStatus();
  };
  if (tensor.dtype() == troupe::DType::kBool) return append(bool{});
  if (tensor.dtype() == troupe::DType::kString) return append(std::string());
  return VisitNumberType(tensor.dtype(), append,
                         [] { return Invalid("its datatype must be asked for as binary data"); });
}

// An object that is still open.
std::string BeginAnswer(const std::string& model, const ResponseForm& form) {
  std::string json = absl::StrCat(R"({"model_name":)", AsJson(model), R"(,"model_version":")",
                                  kModelVersion, "\"");
  if (!form.id.empty()) absl::StrAppend(&json, R"(,"id":)", AsJson(form.id));
  return json;
}

}  // namespace

Response ErrorResponse(const absl::Status& status, std::optional<int> code) {
  return {code.value_or(HttpCodeOf(status.code())),
          absl::StrCat(R"({"error":)", AsJson(MessageOf(status)), "}")};
}

absl::StatusOr<Response> InferResponse(const std::string& model, const ResponseForm& form,
                                       const Reply& reply) {
  Response response = {.text = BeginAnswer(model, form)};
  std::string& json = response.text;
  json += R"(,"outputs":[)";
  for (size_t i = 0; i < reply.outputs.size(); ++i) {
    const auto& [name, tensor] = reply.outputs[i];
    absl::StrAppend(&json, i > 0 ? "," : "", R"({"name":)", AsJson(name), R"(,"datatype":)",
                    AsJson(DatatypeOf(tensor.dtype())), R"(,"shape":[)",
                    absl::StrJoin(tensor.shape(), ","), "],");
    if (form.IsBinary(i)) {
      response.content_type = "application/octet-stream";
      const size_t size = response.binary.emplace_back(RawContents(tensor)).size_bytes();
      absl::StrAppend(&json, R"("parameters":{"binary_data_size":)", size, "}");
    } else {
      json += R"("data":)";
      SERVE_RETURN_IF_ERROR(Within(absl::StrCat("output '", name, "'"), AppendArray(tensor, json)));
    }
    json += '}';
  }
  json += "]}";
  return response;
}

absl::StatusOr<Response> GenerateResponse(const std::string& model, const ResponseForm& form,
                                          const Reply& reply) {
  std::string json = BeginAnswer(model, form);
  for (const auto& [name, tensor] : reply.outputs) {
    absl::StrAppend(&json, ",", AsJson(name), ":");
    const bool is_text = tensor.dtype() == troupe::DType::kString && tensor.size() == 1;
    SERVE_RETURN_IF_ERROR(Within(absl::StrCat("output '", name, "'"),
                                 is_text ? AppendElement(tensor.values<std::string>()[0], json)
                                         : AppendArray(tensor, json)));
  }
  json += '}';
  return Response{.text = std::move(json)};
}

}  // namespace example
