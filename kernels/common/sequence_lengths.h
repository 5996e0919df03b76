#ifndef TROUPE_KERNELS_COMMON_SEQUENCE_LENGTHS_H_
#define TROUPE_KERNELS_COMMON_SEQUENCE_LENGTHS_H_

#include <cstdint>

#include "graph/base/status.h"
#include "graph/ops/layers/recurrent.h"
#include "kernels/common/operands.h"
#include "troupe/context.h"

namespace troupe {

// The number of steps of each sequence in a recurrent layer's batch.
class SequenceLengths {
 public:
  explicit SequenceLengths(const KernelContext& context)
      : steps_(context.input(RecurrentOperand::kX).dim(0)),
        lengths_(context.has_input(RecurrentOperand::kLengths)
                     ? &context.input(RecurrentOperand::kLengths)
                     : nullptr) {}

  absl::Status Validate() const {
    for (int64_t i = 0; lengths_ != nullptr && i < lengths_->size(); ++i) {
      if (Of(i) < 0 || Of(i) > steps_) {
        return Invalid("sequence ", i, " has length ", Of(i), ", outside [0, ", steps_, "]");
      }
    }
    return absl::OkStatus();
  }

  int64_t Of(int64_t sequence) const {
    return lengths_ == nullptr ? steps_ : IndexAt(*lengths_, sequence);
  }

 private:
  int64_t steps_;
  const Tensor* lengths_;
};

}  // namespace troupe

#endif  // TROUPE_KERNELS_COMMON_SEQUENCE_LENGTHS_H_
