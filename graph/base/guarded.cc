#include "graph/base/guarded.h"

#include <exception>
#include <new>

#include "graph/base/text.h"

namespace troupe {

absl::Status CurrentExceptionAsStatus() {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory");
  } catch (const LibraryBug& bug) {
    return absl::InternalError(bug.message);
  } catch (const std::exception& exception) {
    return absl::UnknownError(Cat("exception: ", exception.what()));
  } catch (...) {
    return absl::UnknownError("exception of an unknown type");
  }
}

}  // namespace troupe
