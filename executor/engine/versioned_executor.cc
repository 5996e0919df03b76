#include "executor/engine/versioned_executor.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "graph/base/status.h"
#include "graph/builder/port_types.h"

namespace troupe {
namespace {

bool IsSamePort(const Port& a, const Port& b) {
  return a.name == b.name && a.type == b.type && *a.cpp_type == *b.cpp_type &&
         a.optional == b.optional;
}

std::string DescribePort(const Port& port) {
  return Cat("'", port.name, "' (", port.optional ? "optional " : "",
             port.is_tensor() ? Cat(port.type) : Cat(*port.cpp_type), ")");
}

// Callers that were written for the old ports must not be misread by the new.
absl::Status CheckSuccessors(std::string_view kind, absl::Span<const Port> old_ports,
                             absl::Span<const Port> new_ports) {
  if (old_ports.size() != new_ports.size())
    return Invalid("the new graph has ", new_ports.size(), " ", kind, "s, not ", old_ports.size());
  for (size_t i = 0; i < old_ports.size(); ++i) {
    Port resized = old_ports[i];
    resized.type.dims = new_ports[i].type.dims;
    resized.optional |= new_ports[i].optional;
    if (IsSamePort(resized, new_ports[i])) continue;
    return Invalid(kind, " ", i, " of the new graph is ", DescribePort(new_ports[i]), ", not ",
                   DescribePort(old_ports[i]));
  }
  return absl::OkStatus();
}

}  // namespace

ExecutorSlot::ExecutorSlot(std::shared_ptr<EngineCore> engine, PrepareOptions options)
    : engine_(std::move(engine)),
      options_(std::move(options)),
      account_(new AdmissionControl::Account{{options_.max_requests, options_.max_input_bytes}}) {}

absl::Status ExecutorSlot::Install(Graph graph) {
  absl::StatusOr<Graph> typed =
      WithPortTypes(std::move(graph), options_.input_types, options_.output_types);
  TROUPE_RETURN_IF_ERROR(typed.status());
  if (current() != nullptr) {
    TROUPE_RETURN_IF_ERROR(CheckSuccessors("input", inputs(), typed->inputs()));
    TROUPE_RETURN_IF_ERROR(CheckSuccessors("output", outputs(), typed->outputs()));
  }
  auto version = std::make_shared<ExecutorCore>();
  version->engine = engine_;
  version->account = account_;
  // The graph goes here, so that the weights' last references are those that packing drops.
  GraphIr ir = GraphAccess::Ir(Graph(*std::move(typed)));
  TROUPE_ASSIGN_OR_RETURN(version->program, Program::Prepare(*engine_, std::move(ir)));
  const absl::Span<const Port> outputs = version->program->graph().outputs();
  version->output_ports = std::make_shared<std::vector<Port>>(outputs.begin(), outputs.end());
  engine_->Register(version);
  SwitchTo(std::move(version));
  return absl::OkStatus();
}

// The old version is dropped with the parameter, after the mutex.
void ExecutorSlot::SwitchTo(std::shared_ptr<ExecutorCore> version) {
  const absl::Span<const Port> inputs = version->program->graph().inputs();
  std::list<Ports> fresh = {{{inputs.begin(), inputs.end()}, *version->output_ports}};
  std::lock_guard lock(mutex_);
  const auto known = std::ranges::find_if(ports_, [&](const Ports& ports) {
    return std::ranges::equal(ports.inputs, fresh.front().inputs, IsSamePort) &&
           std::ranges::equal(ports.outputs, fresh.front().outputs, IsSamePort);
  });
  if (known != ports_.end()) {
    ports_.splice(ports_.begin(), ports_, known);
  } else {
    ports_.splice(ports_.begin(), fresh);
  }
  current_.swap(version);
}

std::shared_ptr<ExecutorCore> ExecutorSlot::current() const {
  std::lock_guard lock(mutex_);
  return current_;
}

const ExecutorSlot::Ports& ExecutorSlot::ports() const {
  std::lock_guard lock(mutex_);
  return ports_.front();
}

}  // namespace troupe
