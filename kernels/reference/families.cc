#include "kernels/reference/families.h"

#include <initializer_list>

namespace troupe::reference {

const Entry* Find(std::string_view op) {
  for (const absl::Span<const Entry> family : std::initializer_list<absl::Span<const Entry>>{}) {
    for (const Entry& entry : family) {
      if (entry.op == op) return &entry;
    }
  }
  return nullptr;
}

}  // namespace troupe::reference
