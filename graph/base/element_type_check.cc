#include "troupe/internal/element_type_check.h"

#include <utility>

#include "graph/base/status.h"

namespace troupe::internal {
namespace {

thread_local ElementTypeCheck* innermost_check = nullptr;

}  // namespace

absl::Status WrongElementType(DType asked, DType actual) {
  return Invalid("a tensor of ", actual, " was read as ", asked);
}

ElementTypeCheck::ElementTypeCheck() : outer_(std::exchange(innermost_check, this)) {}

ElementTypeCheck::~ElementTypeCheck() { innermost_check = outer_; }

void ElementTypeCheck::ReportMistake(DType asked, DType actual) {
  ElementTypeCheck* const check = innermost_check;
  // Tensor() stands for no tensor, and has no elements of any type.
  if (check == nullptr || actual == DType::kUnknown || check->asked_ != check->actual_) return;
  check->asked_ = asked;
  check->actual_ = actual;
}

}  // namespace troupe::internal
