// The structs behind the C interface's opaque pointers. Each object shares ownership of what it was
// made from, so the caller may free them in any order.
#ifndef TROUPE_EXECUTOR_NNAPI_HANDLES_H_
#define TROUPE_EXECUTOR_NNAPI_HANDLES_H_

#include <algorithm>
#include <initializer_list>
#include <memory>

#include "android/NeuralNetworks.h"
#include "executor/nnapi/execution.h"
#include "executor/nnapi/result.h"

struct ANeuralNetworksDevice {
  const char* name;
  const char* version;
};

struct ANeuralNetworksMemory {
  troupe::nnapi::Memory impl;
};

struct ANeuralNetworksModel {
  std::shared_ptr<troupe::nnapi::Model> impl;
};

struct ANeuralNetworksCompilation {
  std::shared_ptr<troupe::nnapi::Compilation> impl;
};

struct ANeuralNetworksExecution {
  std::shared_ptr<troupe::nnapi::Execution> impl;
};

struct ANeuralNetworksEvent {
  troupe::nnapi::Event impl;
};

// A burst is a hint that executions will follow each other closely. The engine has no use for that,
// so it only remembers its compilation.
struct ANeuralNetworksBurst {
  std::shared_ptr<const troupe::nnapi::Compilation> compilation;
};

namespace troupe::nnapi {

// Answer, for a C function that creates a handle. `fill` sets up the new object. After a failure,
// `*created` is null.
template <class Handle, class Fill>
int Create(const char* function, Handle** created, std::initializer_list<Required> pointers,
           Fill fill) {
  if (created == nullptr) return Answer(function, {created}, absl::OkStatus);
  *created = nullptr;
  return Answer(function, pointers, [&] {
    auto handle = std::make_unique<Handle>();
    absl::Status status = fill(*handle);
    if (status.ok()) *created = handle.release();
    return status;
  });
}

// Fails unless the list holds exactly the one CPU device.
absl::Status CheckDevices(const ANeuralNetworksDevice* const* devices, uint32_t count);

// Requires the list and every pointer in it to be non-null.
template <class Handle>
Required EachOf(const Handle* const* list, uint32_t count) {
  const bool is_whole = list != nullptr && std::find(list, list + count, nullptr) == list + count;
  return {is_whole ? list : nullptr, count};
}

}  // namespace troupe::nnapi

#endif  // TROUPE_EXECUTOR_NNAPI_HANDLES_H_
