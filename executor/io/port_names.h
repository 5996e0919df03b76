#ifndef TROUPE_EXECUTOR_IO_PORT_NAMES_H_
#define TROUPE_EXECUTOR_IO_PORT_NAMES_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"
#include "troupe/graph.h"

namespace troupe {

// The names of a graph's inputs or of its outputs, for finding positions. It is immutable.
class PortNames {
 public:
  explicit PortNames(absl::Span<const Port> ports) {
    names_.reserve(ports.size());  // So that the keys, which point into it, stay valid.
    for (const Port& port : ports) {
      const size_t position = names_.size();
      positions_.emplace(names_.emplace_back(port.name), position);
    }
  }
  PortNames(const PortNames&) = delete;

  size_t size() const { return names_.size(); }
  const std::string& operator[](size_t position) const { return names_[position]; }

  // size() if there is no such port.
  size_t PositionOf(std::string_view name) const {
    const auto found = positions_.find(name);
    return found != positions_.end() ? found->second : size();
  }

 private:
  std::vector<std::string> names_;
  absl::flat_hash_map<std::string_view, size_t> positions_;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_IO_PORT_NAMES_H_
