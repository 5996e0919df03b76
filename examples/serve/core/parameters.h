#ifndef TROUPE_EXAMPLES_SERVE_CORE_PARAMETERS_H_
#define TROUPE_EXAMPLES_SERVE_CORE_PARAMETERS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"

namespace example {

// The named options of a request or a tensor, through which the protocol is extended. Each part of
// the server takes out those that it understands.
class Parameters {
 public:
  // A uint64_t is only for what an int64_t cannot hold. The monostate stands for any other type.
  using Value = std::variant<std::monostate, bool, int64_t, uint64_t, double, std::string,
                             std::vector<std::string>>;

  void Set(std::string name, Value value) { values_[std::move(name)] = std::move(value); }

  // Each of these moves a parameter to `value`, which stays as it is if there is none. An integer
  // serves as a float, and one string as a list.
  absl::Status Take(std::string_view name, bool& value);
  absl::Status Take(std::string_view name, uint64_t& value);
  absl::Status Take(std::string_view name, int64_t& value);  // It may not be negative either.
  absl::Status Take(std::string_view name, float& value);
  absl::Status Take(std::string_view name, std::vector<std::string>& value);
  std::optional<Value> Take(std::string_view name);

  // Those that have not been taken.
  const std::map<std::string, Value, std::less<>>& rest() const { return values_; }

 private:
  std::map<std::string, Value, std::less<>> values_;
};

}  // namespace example

#endif  // TROUPE_EXAMPLES_SERVE_CORE_PARAMETERS_H_
