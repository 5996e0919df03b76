#include "executor/io/stage_results.h"

#include <algorithm>
#include <cstdint>

#include "graph/base/status.h"
#include "graph/base/tensor_access.h"
#include "graph/ir/infer.h"

namespace troupe {
namespace {

bool IsPartOf(const Tensor& part, const Tensor& whole) {
  const uintptr_t offset =
      reinterpret_cast<uintptr_t>(part.data()) - reinterpret_cast<uintptr_t>(whole.data());
  return offset <= whole.size_bytes() && part.size_bytes() <= whole.size_bytes() - offset;
}

}  // namespace

absl::Status SecureResults(absl::Span<OpData* const> inputs, absl::Span<OpData> results,
                           absl::FunctionRef<absl::StatusOr<Tensor>(const Tensor&)> copy) {
  for (OpData& result : results) {
    Tensor* const tensor = result.Get<Tensor>();
    if (tensor == nullptr || tensor->is_owned()) continue;
    TROUPE_RETURN_IF_ERROR(ValidateTensor(*tensor));
    const auto* const source = std::ranges::find_if(inputs, [&](const OpData* input) {
      return input->Get<Tensor>() != nullptr && IsPartOf(*tensor, input->tensor());
    });
    if (source != inputs.end()) {
      *tensor = Tensor::Wrap(tensor->dtype(), tensor->shape(), tensor->data(),
                             TensorAccess::Owner((*source)->tensor()));
    } else {
      TROUPE_ASSIGN_OR_RETURN(*tensor, copy(*tensor));
    }
  }
  return absl::OkStatus();
}

}  // namespace troupe
