// Files name operators, attributes and choices, and leave out what has its default value, so all of
// those are part of the format. operators.txt lists them as they were released.
#include <fstream>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "graph/ir/op_def.h"
#include "test/support/ops.h"

namespace troupe::test {
namespace {

// Words such as "axis:int=0". One that ends with '!' is something that every node must have.
using Promises = std::set<std::string>;

void AddPromises(const AttributeDef& attribute, Promises& promises) {
  constexpr std::string_view kKinds[] = {"int",     "float", "string", "ints", "floats",
                                         "strings", "dtype", "tensor", "graph"};
  const std::string declared = Cat(attribute.name, ":", kKinds[static_cast<int>(attribute.kind)]);
  const std::vector<std::string> choices = absl::StrSplit(Cat(attribute.choices), '|');
  if (attribute.required) {
    promises.insert(Cat(declared, "!"));
  } else if (attribute.kind == AttributeKind::kString) {
    promises.insert(Cat(declared, "=", choices[0]));
  } else if (attribute.kind <= AttributeKind::kFloat) {
    promises.insert(absl::StrFormat("%s=%.10g", declared, attribute.number));
  } else {
    promises.insert(declared);
  }
  for (size_t i = 1; i < choices.size(); ++i) promises.insert(Cat(attribute.name, "|", choices[i]));
}

std::map<std::string, Promises> PromisesByOperator() {
  std::map<std::string, Promises> all;
  for (const OpDef* op : AllOps()) {
    if (op->fused) continue;
    Promises& promises = all[Cat(op->name)] = {Cat(op->min_inputs, "_operands!")};
    for (const AttributeDef& attribute : op->attributes) {
      if (!attribute.name.empty()) AddPromises(attribute, promises);
    }
  }
  return all;
}

TEST_CASE("Released operators keep their attributes and defaults, and require nothing more") {
  const std::map<std::string, Promises> today = PromisesByOperator();
  std::ifstream list(TROUPE_KEPT_FILES "/operators.txt");
  REQUIRE(list.peek() != EOF);
  for (std::string op, rest; list >> op && std::getline(list, rest);) {
    INFO(op);
    REQUIRE(today.contains(op));
    const Promises released = absl::StrSplit(rest, ' ', absl::SkipEmpty());
    for (const std::string& promise : released) {
      if (!today.at(op).contains(promise)) FAIL_CHECK("it no longer has " << promise);
    }
    for (const std::string& promise : today.at(op)) {
      if (promise.ends_with('!') && !released.contains(promise)) FAIL_CHECK("it added " << promise);
    }
  }
}

TEST_CASE("Write this release's operators.txt to the current folder", "[.]") {
  std::ofstream list("operators.txt");
  for (const auto& [op, promises] : PromisesByOperator()) {
    list << op << " " << absl::StrJoin(promises, " ") << "\n";
  }
  CHECK(list.flush().good());
}

}  // namespace
}  // namespace troupe::test
