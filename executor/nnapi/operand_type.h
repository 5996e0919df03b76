#ifndef TROUPE_EXECUTOR_NNAPI_OPERAND_TYPE_H_
#define TROUPE_EXECUTOR_NNAPI_OPERAND_TYPE_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "android/NeuralNetworksTypes.h"
#include "troupe/type.h"

namespace troupe::nnapi {

// The type of an NNAPI operand. A scalar is a tensor of rank 0, and an operand that holds a model
// has no dtype.
struct OperandType : TensorType {
  static absl::StatusOr<OperandType> From(const ANeuralNetworksOperandType& stated);

  bool is_scalar() const { return dims && dims->empty(); }
  // Returns nothing if any dimension is unknown.
  std::optional<size_t> size_bytes() const;

  // Adds what `other` knows of the same operand, or fails and changes nothing.
  absl::Status Narrow(const TensorType& other);
  absl::Status SetChannelScales(const ANeuralNetworksSymmPerChannelQuantParams& channels);

  int32_t code = ANEURALNETWORKS_TENSOR_FLOAT32;
};

// Converts NNAPI's dimensions, in which a size of 0 means an unknown size, and a rank of 0 an
// unknown rank.
absl::StatusOr<std::optional<Dims>> ReadDims(uint32_t rank, const uint32_t* sizes);

}  // namespace troupe::nnapi

#endif  // TROUPE_EXECUTOR_NNAPI_OPERAND_TYPE_H_
