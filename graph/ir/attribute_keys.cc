#include "graph/ir/attribute_keys.h"

#include "graph/base/guarded.h"
#include "graph/base/text.h"

namespace troupe {

void FailOnUndefinedAttribute(std::string_view name) {
  throw LibraryBug{Cat("Troupe read the attribute '", name, "' of an operator that lacks it")};
}

}  // namespace troupe
