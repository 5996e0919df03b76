#ifndef TROUPE_KERNELS_REFERENCE_WIDENED_H_
#define TROUPE_KERNELS_REFERENCE_WIDENED_H_

#include "absl/status/status.h"
#include "troupe/context.h"

namespace troupe::reference {

// Runs `kernel` on float32 copies of the 16-bit float operands, and rounds its results back.
absl::Status RunWidened(absl::Status (*kernel)(KernelContext&), KernelContext& context);

}  // namespace troupe::reference

#endif  // TROUPE_KERNELS_REFERENCE_WIDENED_H_
