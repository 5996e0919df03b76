#include "executor/nnapi/result.h"

#include <algorithm>
#include <cstdio>

#include "android/NeuralNetworks.h"
#include "graph/base/guarded.h"

namespace troupe::nnapi {
namespace {

// A fixed array needs no allocation, so that running out of memory can be reported too.
thread_local char last_error[1024];

int Fail(ResultCode code, const char* function, absl::string_view why) {
  std::snprintf(last_error, sizeof(last_error), "%s: %.*s", function, static_cast<int>(why.size()),
                why.data());
  return code;
}

ResultCode ResultCodeOf(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kUnimplemented:
      return ANEURALNETWORKS_BAD_DATA;
    case absl::StatusCode::kFailedPrecondition:
      return ANEURALNETWORKS_BAD_STATE;
    case absl::StatusCode::kOutOfRange:
      return ANEURALNETWORKS_OUTPUT_INSUFFICIENT_SIZE;
    case absl::StatusCode::kUnavailable:
      return ANEURALNETWORKS_UNMAPPABLE;
    case absl::StatusCode::kResourceExhausted:
      return ANEURALNETWORKS_OUT_OF_MEMORY;
    case absl::StatusCode::kDeadlineExceeded:
      return ANEURALNETWORKS_MISSED_DEADLINE_TRANSIENT;
    default:
      return ANEURALNETWORKS_OP_FAILED;
  }
}

}  // namespace

absl::Status CheckIndex(int64_t index, size_t count, std::string_view what) {
  if (index >= 0 && std::cmp_less(index, count)) return absl::OkStatus();
  return Invalid("there is no ", what, " ", index, "; their number is ", count);
}

int Answer(const char* function, std::initializer_list<Required> pointers,
           absl::FunctionRef<absl::Status()> body) {
  if (std::ranges::any_of(pointers, &Required::is_missing)) {
    return Fail(ANEURALNETWORKS_UNEXPECTED_NULL, function, "a pointer is null");
  }
  const absl::Status status = Guarded(body);
  if (status.ok()) return ANEURALNETWORKS_NO_ERROR;
  return Fail(ResultCodeOf(status.code()), function, status.message());
}

}  // namespace troupe::nnapi

const char* TroupeNnapi_getLastError() { return troupe::nnapi::last_error; }
