#include "executor/nnapi/operand_type.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "executor/nnapi/result.h"
#include "graph/base/dims.h"
#include "graph/base/size_limits.h"
#include "graph/ir/infer.h"

namespace troupe::nnapi {
namespace {

enum class Form {
  kScalar,
  kPlain,
  kMaybeBias,  // A bias, whose scale is derived from its layer's input and weights.
  kSymmetric,
  kAsymmetric,
};

struct Encoding {
  DType dtype;
  Form form;
};

// In the order of OperandCode.
constexpr Encoding kEncodings[] = {
    {DType::kFloat32, Form::kScalar},    // FLOAT32
    {DType::kInt32, Form::kScalar},      // INT32
    {DType::kUInt32, Form::kScalar},     // UINT32
    {DType::kFloat32, Form::kPlain},     // TENSOR_FLOAT32
    {DType::kInt32, Form::kMaybeBias},   // TENSOR_INT32
    {DType::kUInt8, Form::kAsymmetric},  // TENSOR_QUANT8_ASYMM
    {DType::kBool, Form::kScalar},       // BOOL
    {DType::kInt16, Form::kSymmetric},   // TENSOR_QUANT16_SYMM
    {DType::kFloat16, Form::kPlain},     // TENSOR_FLOAT16
    {DType::kBool, Form::kPlain},        // TENSOR_BOOL8
    {DType::kFloat16, Form::kScalar},    // FLOAT16
    {DType::kInt8, Form::kPlain},        // TENSOR_QUANT8_SYMM_PER_CHANNEL, until it gets its scales
    {DType::kUInt16, Form::kAsymmetric},  // TENSOR_QUANT16_ASYMM
    {DType::kInt8, Form::kSymmetric},     // TENSOR_QUANT8_SYMM
    {DType::kInt8, Form::kAsymmetric},    // TENSOR_QUANT8_ASYMM_SIGNED
    {DType::kUnknown, Form::kScalar},     // MODEL
};

// A type that exceeds the limits must give BAD_DATA, where ValidateType's status would give
// OUT_OF_MEMORY.
absl::Status CheckStatedType(const TensorType& type) {
  const absl::Status status = ValidateType(type, Limits());
  return status.ok() ? status : Invalid(status);
}

}  // namespace

absl::StatusOr<std::optional<Dims>> ReadDims(uint32_t rank, const uint32_t* sizes) {
  if (rank == 0) return std::optional<Dims>();
  if (const uint32_t most = Limits().max_rank; rank > most)
    return Invalid("a rank of ", rank, " is past the limit of ", most);
  if (sizes == nullptr) return Invalid("the rank is ", rank, " but the dimensions are null");
  Dims dims(rank);
  std::transform(sizes, sizes + rank, dims.begin(),
                 [](uint32_t size) { return size == 0 ? Dim() : Dim(size); });
  return std::optional(std::move(dims));
}

absl::StatusOr<OperandType> OperandType::From(const ANeuralNetworksOperandType& stated) {
  TROUPE_RETURN_IF_ERROR(CheckIndex(stated.type, std::size(kEncodings), "operand type"));
  const auto [dtype, form] = kEncodings[stated.type];
  OperandType type;
  type.code = stated.type;
  type.dtype = dtype;
  if (form == Form::kScalar) {
    if (stated.dimensionCount != 0) return Invalid("a scalar has no dimensions");
    type.dims = Dims();
  } else {
    TROUPE_ASSIGN_OR_RETURN(type.dims, ReadDims(stated.dimensionCount, stated.dimensions));
  }
  if (form == Form::kSymmetric || form == Form::kAsymmetric) {
    type.quantization = {{stated.scale}, {stated.zeroPoint}};
  } else if (form == Form::kMaybeBias ? !(stated.scale >= 0) : stated.scale != 0) {
    return Invalid("operand type ", stated.type, " cannot have a scale of ", stated.scale);
  }
  if (form != Form::kAsymmetric && stated.zeroPoint != 0) {
    return Invalid("operand type ", stated.type, " has no zero point");
  }
  TROUPE_RETURN_IF_ERROR(CheckStatedType(type));
  return type;
}

std::optional<size_t> OperandType::size_bytes() const {
  const std::optional<Shape> sizes = shape();
  if (!sizes) return std::nullopt;
  return Product(*sizes) * SizeOf(dtype);
}

absl::Status OperandType::Narrow(const TensorType& other) {
  std::optional<TensorType> both = Merge(*this, other);
  if (!both) return Invalid(other, " contradicts ", *this);
  TROUPE_RETURN_IF_ERROR(CheckStatedType(*both));
  TensorType::operator=(*std::move(both));
  return absl::OkStatus();
}

absl::Status OperandType::SetChannelScales(
    const ANeuralNetworksSymmPerChannelQuantParams& channels) {
  const auto [axis, count, scales] = channels;
  if (code != ANEURALNETWORKS_TENSOR_QUANT8_SYMM_PER_CHANNEL) {
    return Invalid("operand type ", code, " has no scales for channels");
  }
  if (!dims || axis >= dims->size() || (*dims)[axis] != count || scales == nullptr) {
    return Invalid("axis ", axis, " of ", *this, " needs a scale for each channel");
  }
  TensorType scaled = *this;
  // A single scale applies to the whole tensor, so its axis is left at 0.
  scaled.quantization = {{scales, scales + count},
                         std::vector<int32_t>(count),
                         count > 1 ? static_cast<int>(axis) : 0};
  TROUPE_RETURN_IF_ERROR(CheckStatedType(scaled));
  quantization = std::move(scaled.quantization);
  return absl::OkStatus();
}

}  // namespace troupe::nnapi
