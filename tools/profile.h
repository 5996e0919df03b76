#ifndef TROUPE_TOOLS_PROFILE_H_
#define TROUPE_TOOLS_PROFILE_H_

#include <cstdint>
#include <string>

#include "troupe/trace.h"

namespace troupe::tools {

// Tables of the time for one run, by node in order and then by operator, from `runs` traced runs.
std::string FormatProfile(const Trace& trace, int64_t runs);

}  // namespace troupe::tools

#endif  // TROUPE_TOOLS_PROFILE_H_
