// Tensors as the protocol spells them.
#ifndef TROUPE_EXAMPLES_SERVE_CORE_TENSORS_H_
#define TROUPE_EXAMPLES_SERVE_CORE_TENSORS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "examples/serve/core/errors.h"
#include "examples/serve/core/inference.h"
#include "troupe/tensor.h"

namespace example {

std::string_view DatatypeOf(troupe::DType dtype);  // FP32

// All that a request says of an input, but for its elements.
struct InputHeader {
  std::string name;
  std::string datatype;
  troupe::Shape shape;
  Parameters parameters;
};

// `elements` gives them as a vector of the input's type.
absl::StatusOr<NamedTensor> DecodeInput(
    InputHeader header, absl::FunctionRef<absl::StatusOr<troupe::Tensor>(troupe::DType)> elements);

// The elements in raw contents, which is what gRPC calls them; over HTTP they are binary data.
// Wherever they are laid out as Troupe needs them, the tensor borrows them.
absl::StatusOr<troupe::Tensor> RawElements(troupe::DType dtype, std::string_view raw);

// A tensor's raw contents, as a tensor whose memory is exactly those bytes. Only strings are
// copied.
troupe::Tensor RawContents(const troupe::Tensor& tensor);
size_t RawSize(const troupe::Tensor& tensor);

// To ignore this extension would silently give the client something other than it asked for.
absl::Status RefuseSharedMemory(const Parameters& parameters);

// Calls `visit` with a value of the elements' type, if they are integers, float32 or float64, and
// otherwise calls `others`.
template <class Visit, class Others>
auto VisitNumberType(troupe::DType dtype, Visit visit, Others others) -> decltype(visit(0.f)) {
  using enum troupe::DType;
  if (dtype == kInt8) return visit(int8_t{});
  if (dtype == kUInt8) return visit(uint8_t{});
  if (dtype == kInt16) return visit(int16_t{});
  if (dtype == kUInt16) return visit(uint16_t{});
  if (dtype == kInt32) return visit(int32_t{});
  if (dtype == kUInt32) return visit(uint32_t{});
  if (dtype == kInt64) return visit(int64_t{});
  if (dtype == kUInt64) return visit(uint64_t{});
  if (dtype == kFloat32) return visit(float{});
  if (dtype == kFloat64) return visit(double{});
  return others();
}

// For an element that travels in a wider type than its own.
template <class T, class Wide>
absl::Status CheckRange(Wide value) {
  return std::in_range<T>(value) ? absl::OkStatus()
                                 : Invalid(value, " is out of its datatype's range");
}

}  // namespace example

#endif  // TROUPE_EXAMPLES_SERVE_CORE_TENSORS_H_
