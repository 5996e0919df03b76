// The C functions of executions, bursts and events.
#include <sys/mman.h>

#include <algorithm>

#include "executor/nnapi/handles.h"

namespace troupe::nnapi {
namespace {

using Settings = Execution::Settings;

absl::Status BindMemory(Execution& execution, Side side, int32_t index,
                        const ANeuralNetworksOperandType* type, const Memory& memory, size_t offset,
                        size_t length) {
  const int access = side == Side::kInput ? PROT_READ : PROT_WRITE;
  TROUPE_ASSIGN_OR_RETURN(SharedBytes region, memory.Region(offset, length, access));
  return execution.Bind(side, index, type, std::move(region), memory.type());
}

}  // namespace

extern "C" {

int ANeuralNetworksExecution_create(ANeuralNetworksCompilation* compilation,
                                    ANeuralNetworksExecution** execution) {
  return Create(__func__, execution, {compilation}, [&](ANeuralNetworksExecution& made) {
    made.impl = std::make_shared<Execution>(compilation->impl);
    return compilation->impl->CheckFinished();
  });
}

int ANeuralNetworksExecution_setInput(ANeuralNetworksExecution* execution, int32_t index,
                                      const ANeuralNetworksOperandType* type, const void* buffer,
                                      size_t length) {
  return Answer(__func__, {execution, {buffer, length}}, [&] {
    return execution->impl->Bind(Side::kInput, index, type, Borrow(buffer, length));
  });
}

int ANeuralNetworksExecution_setOutput(ANeuralNetworksExecution* execution, int32_t index,
                                       const ANeuralNetworksOperandType* type, void* buffer,
                                       size_t length) {
  return Answer(__func__, {execution, {buffer, length}}, [&] {
    return execution->impl->Bind(Side::kOutput, index, type, Borrow(buffer, length));
  });
}

int ANeuralNetworksExecution_setInputFromMemory(ANeuralNetworksExecution* execution, int32_t index,
                                                const ANeuralNetworksOperandType* type,
                                                const ANeuralNetworksMemory* memory, size_t offset,
                                                size_t length) {
  return Answer(__func__, {execution, memory}, [&] {
    return BindMemory(*execution->impl, Side::kInput, index, type, memory->impl, offset, length);
  });
}

int ANeuralNetworksExecution_setOutputFromMemory(ANeuralNetworksExecution* execution, int32_t index,
                                                 const ANeuralNetworksOperandType* type,
                                                 const ANeuralNetworksMemory* memory, size_t offset,
                                                 size_t length) {
  return Answer(__func__, {execution, memory}, [&] {
    return BindMemory(*execution->impl, Side::kOutput, index, type, memory->impl, offset, length);
  });
}

int ANeuralNetworksExecution_enableInputAndOutputPadding(ANeuralNetworksExecution* execution,
                                                         bool enable) {
  return Answer(__func__, {execution}, [&] {
    TROUPE_RETURN_IF_ERROR(execution->impl->CheckUnbound());
    return execution->impl->Set(&Settings::allows_padding, enable);
  });
}

int ANeuralNetworksExecution_setReusable(ANeuralNetworksExecution* execution, bool reusable) {
  return Answer(__func__, {execution},
                [&] { return execution->impl->Set(&Settings::is_reusable, reusable); });
}

int ANeuralNetworksExecution_setMeasureTiming(ANeuralNetworksExecution* execution, bool measure) {
  return Answer(__func__, {execution}, [&] {
    TROUPE_RETURN_IF_ERROR(execution->impl->compilation().CheckForDevice());
    return execution->impl->Set(&Settings::is_timed, measure);
  });
}

int ANeuralNetworksExecution_setTimeout(ANeuralNetworksExecution* execution, uint64_t duration) {
  return Answer(__func__, {execution}, [&] {
    TROUPE_RETURN_IF_ERROR(execution->impl->compilation().CheckForDevice());
    return execution->impl->Set(&Settings::timeout_ns, duration);
  });
}

int ANeuralNetworksExecution_setLoopTimeout(ANeuralNetworksExecution* execution,
                                            uint64_t duration) {
  return Answer(__func__, {execution}, [&] {
    return execution->impl->Set(&Settings::loop_timeout_ns, std::min(duration, kMaxLoopTimeoutNs));
  });
}

uint64_t ANeuralNetworks_getDefaultLoopTimeout() { return kDefaultLoopTimeoutNs; }

uint64_t ANeuralNetworks_getMaximumLoopTimeout() { return kMaxLoopTimeoutNs; }

int ANeuralNetworksExecution_compute(ANeuralNetworksExecution* execution) {
  return Answer(__func__, {execution}, [&] { return execution->impl->Compute(); });
}

int ANeuralNetworksExecution_burstCompute(ANeuralNetworksExecution* execution,
                                          ANeuralNetworksBurst* burst) {
  return Answer(__func__, {execution, burst}, [&] {
    if (burst->compilation.get() == &execution->impl->compilation())
      return execution->impl->Compute();
    return Invalid("the burst is of another compilation");
  });
}

int ANeuralNetworksExecution_startCompute(ANeuralNetworksExecution* execution,
                                          ANeuralNetworksEvent** event) {
  return Create(__func__, event, {execution},
                [&](ANeuralNetworksEvent& made) { return execution->impl->Start(made.impl); });
}

int ANeuralNetworksExecution_startComputeWithDependencies(
    ANeuralNetworksExecution* execution, const ANeuralNetworksEvent* const* dependencies,
    uint32_t num_dependencies, uint64_t duration, ANeuralNetworksEvent** event) {
  return Create(__func__, event, {execution, EachOf(dependencies, num_dependencies)},
                [&](ANeuralNetworksEvent& made) {
                  if (duration > 0)
                    TROUPE_RETURN_IF_ERROR(execution->impl->compilation().CheckForDevice());
                  for (uint32_t i = 0; i < num_dependencies; ++i) {
                    const absl::Status status = dependencies[i]->impl.Wait();
                    if (!status.ok()) return OpFailed(Cat("dependency ", i, " failed: ", status));
                  }
                  return execution->impl->Start(made.impl, duration);
                });
}

int ANeuralNetworksExecution_getOutputOperandRank(ANeuralNetworksExecution* execution,
                                                  int32_t index, uint32_t* rank) {
  return Answer(__func__, {execution, rank}, [&]() -> absl::Status {
    TROUPE_ASSIGN_OR_RETURN(const Shape shape, execution->impl->OutputShape(index));
    *rank = shape.size();
    return execution->impl->CheckOutputFits(index);
  });
}

int ANeuralNetworksExecution_getOutputOperandDimensions(ANeuralNetworksExecution* execution,
                                                        int32_t index, uint32_t* dimensions) {
  return Answer(__func__, {execution, dimensions}, [&]() -> absl::Status {
    TROUPE_ASSIGN_OR_RETURN(const Shape shape, execution->impl->OutputShape(index));
    if (shape.empty()) return Invalid("output ", index, " has no dimensions");
    std::ranges::copy(shape, dimensions);
    return execution->impl->CheckOutputFits(index);
  });
}

// The CPU is both the driver and the hardware, so all four durations are the same.
int ANeuralNetworksExecution_getDuration(const ANeuralNetworksExecution* execution,
                                         int32_t durationCode, uint64_t* duration) {
  return Answer(__func__, {execution, duration}, [&]() -> absl::Status {
    *duration = UINT64_MAX;
    TROUPE_RETURN_IF_ERROR(
        CheckIndex(durationCode, ANEURALNETWORKS_FENCED_DURATION_IN_DRIVER + 1, "duration code"));
    TROUPE_ASSIGN_OR_RETURN(const absl::Duration taken, execution->impl->Duration());
    *duration = absl::ToInt64Nanoseconds(taken);
    return absl::OkStatus();
  });
}

void ANeuralNetworksExecution_free(ANeuralNetworksExecution* execution) { delete execution; }

int ANeuralNetworksBurst_create(ANeuralNetworksCompilation* compilation,
                                ANeuralNetworksBurst** burst) {
  return Create(__func__, burst, {compilation}, [&](ANeuralNetworksBurst& made) {
    made.compilation = compilation->impl;
    return compilation->impl->CheckFinished();
  });
}

void ANeuralNetworksBurst_free(ANeuralNetworksBurst* burst) { delete burst; }

int ANeuralNetworksEvent_wait(ANeuralNetworksEvent* event) {
  return Answer(__func__, {event}, [&] { return event->impl.Wait(); });
}

void ANeuralNetworksEvent_free(ANeuralNetworksEvent* event) { delete event; }

int ANeuralNetworksEvent_createFromSyncFenceFd(int, ANeuralNetworksEvent** event) {
  return Create(__func__, event, {},
                [](ANeuralNetworksEvent&) { return Unsupported("sync fences need Android"); });
}

int ANeuralNetworksEvent_getSyncFenceFd(const ANeuralNetworksEvent* event, int* sync_fence_fd) {
  if (sync_fence_fd != nullptr) *sync_fence_fd = -1;
  return Answer(__func__, {event, sync_fence_fd},
                [] { return Unsupported("sync fences need Android"); });
}

}  // extern "C"
}  // namespace troupe::nnapi
