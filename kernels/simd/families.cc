#include "kernels/simd/families.h"

#include <initializer_list>

namespace troupe::simd {

absl::StatusOr<std::unique_ptr<Kernel>> Pack(PackContext& context) {
  for (const absl::Span<const Entry> family : std::initializer_list<absl::Span<const Entry>>{}) {
    for (const Entry& entry : family) {
      if (!context.node().Is(entry.op)) continue;
      absl::StatusOr<std::unique_ptr<Kernel>> kernel = entry.pack(context);
      if (!kernel.ok() || *kernel != nullptr) return kernel;
    }
  }
  return nullptr;
}

}  // namespace troupe::simd
