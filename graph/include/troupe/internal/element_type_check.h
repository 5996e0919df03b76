// How reading a tensor as the wrong type becomes an error. Not for direct use: any release may
// change it.
#ifndef TROUPE_INTERNAL_ELEMENT_TYPE_CHECK_H_
#define TROUPE_INTERNAL_ELEMENT_TYPE_CHECK_H_

#include <utility>

#include "absl/status/status.h"
#include "troupe/type.h"

namespace troupe::internal {

absl::Status WrongElementType(DType asked, DType actual);

// Surrounds a call of users' code, and remembers whether that code, on this thread, asked
// Tensor::values for elements of the wrong type. Checks nest, and only the innermost is told.
class ElementTypeCheck {
 public:
  ElementTypeCheck();
  ElementTypeCheck(const ElementTypeCheck&) = delete;
  ~ElementTypeCheck();

  // Does nothing if the thread is inside no check.
  static void ReportMistake(DType asked, DType actual);

  // The first mistake, if there was one, since it probably caused any error in `status`.
  absl::Status MistakeOr(absl::Status status) const {
    return asked_ == actual_ ? std::move(status) : WrongElementType(asked_, actual_);
  }

 private:
  ElementTypeCheck* const outer_;
  DType asked_ = DType::kUnknown;
  DType actual_ = DType::kUnknown;
};

}  // namespace troupe::internal

#endif  // TROUPE_INTERNAL_ELEMENT_TYPE_CHECK_H_
