#ifndef TROUPE_TOOLS_ELEMENTS_H_
#define TROUPE_TOOLS_ELEMENTS_H_

#include <cstdint>
#include <string>

#include "graph/base/dtype.h"

namespace troupe::tools {

// VisitAmong, for every type of element.
template <class Visit>
absl::Status VisitAnyElement(DType dtype, const Visit& visit) {
  if (IsInteger(dtype)) return VisitInteger(dtype, visit);
  return VisitAmong<bool, Float16, BFloat16, float, double, std::string>(dtype, visit);
}

}  // namespace troupe::tools

#endif  // TROUPE_TOOLS_ELEMENTS_H_
