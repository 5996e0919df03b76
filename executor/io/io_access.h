#ifndef TROUPE_EXECUTOR_IO_IO_ACCESS_H_
#define TROUPE_EXECUTOR_IO_IO_ACCESS_H_

#include <memory>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "executor/io/port_names.h"
#include "troupe/io.h"

namespace troupe {

// The library's side of Inputs and Outputs.
struct IoAccess {
  // The inputs in the order of `ports`, with an empty OpData for each that was left out.
  static absl::StatusOr<std::vector<OpData>> Arrange(const PortNames& ports, Inputs&& inputs);

  static Outputs MakeOutputs(std::shared_ptr<const PortNames> ports, std::vector<OpData> values) {
    return {std::move(ports), std::move(values)};
  }
  static std::vector<OpData>& Values(Outputs& outputs) { return outputs.values_; }
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_IO_IO_ACCESS_H_
