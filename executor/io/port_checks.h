// Holding what callers and stages give to the types that the graph declares.
#ifndef TROUPE_EXECUTOR_IO_PORT_CHECKS_H_
#define TROUPE_EXECUTOR_IO_PORT_CHECKS_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "graph/ir/ir.h"
#include "troupe/io.h"

namespace troupe {

// The sizes that one run gives to named dimensions. It borrows the names.
class DimSizes {
 public:
  // Checks that `tensor` is valid and of `type`, and notes the sizes of names that are new. `owner`
  // is cited if a later tensor disagrees.
  absl::Status Admit(const Tensor& tensor, const TensorType& type, std::string_view owner);

  // `type` with the sizes that are known in place of their names.
  TensorType Resolve(TensorType type) const;

 private:
  struct Size {
    std::string_view name;
    int64_t size;
    std::string_view owner;
  };

  const Size* Find(std::string_view name) const;

  // Most graphs have a few names, and checking their inputs must not allocate.
  static constexpr size_t kFew = 8;
  absl::InlinedVector<Size, kFew> first_sizes_;
  absl::flat_hash_map<std::string_view, Size> other_sizes_;
};

// Checks one input. `tensor` is null unless `type` is that of a Tensor; typeid(void) is left out.
absl::Status CheckInput(const Port& port, const std::type_info& type, const Tensor* tensor,
                        DimSizes& sizes);

// Checks them all, in the order of `ports`.
absl::Status CheckInputs(absl::Span<const Port> ports, absl::Span<const OpData> inputs);

// Apart from the above, since it need be done only once for each shape.
absl::Status CheckWithinLimits(std::string_view input, const Tensor& tensor, const Limits& limits);

// Checks a tensor that a stage returned as its output `index`.
absl::Status CheckStageOutput(size_t index, const Tensor& tensor, const TensorType& type);

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_IO_PORT_CHECKS_H_
