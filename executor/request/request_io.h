#ifndef TROUPE_EXECUTOR_REQUEST_REQUEST_IO_H_
#define TROUPE_EXECUTOR_REQUEST_REQUEST_IO_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "executor/io/port_names.h"
#include "executor/io/run_io.h"
#include "troupe/executor.h"

namespace troupe {

// What a caller gives to a request and gets back. The spans of RunIo refer to its own vectors once
// they have been arranged, and otherwise to what the caller has lent.
class RequestIo : public RunIo {
 protected:
  ~RequestIo() = default;

  // These put the inputs, and the buffers of the `wanted` outputs, in the order of the graph's
  // ports.
  absl::Status ArrangeInputs(const PortNames& ports, Inputs given);
  absl::Status ArrangeOutputs(const PortNames& ports, absl::Span<const WantedOutput> wanted);
  absl::Status CheckPorts(const Graph& graph) const;
  // Of the tensors, once they have been checked.
  int64_t InputBytes() const;

  std::vector<OpData> TakeResults() { return std::move(output_data_); }
  // Users' destructors run here, and may destroy the engine. So this is done with the callback,
  // where that is allowed.
  void DropInputs();

 private:
  std::vector<OpData> input_data_;
  std::vector<OpData> output_data_;
  std::vector<Tensor> output_buffers_;
  std::vector<char> unwanted_outputs_;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_REQUEST_REQUEST_IO_H_
