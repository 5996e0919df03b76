// What the C interface's opaque pointers point at. Objects share what they were made from, so the
// caller may free them in any order.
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

// A burst only says that executions will follow each other closely, and the engine needs no
// telling.
struct ANeuralNetworksBurst {
  std::shared_ptr<const troupe::nnapi::Compilation> compilation;
};

namespace troupe::nnapi {

// Answer, for a function that makes a handle: `fill` sets up a new one. After a failure it is null.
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

// Refuses a list that is anything but the one device.
absl::Status CheckDevices(const ANeuralNetworksDevice* const* devices, uint32_t count);

// A list that needs all its entries.
template <class Handle>
Required EachOf(const Handle* const* list, uint32_t count) {
  const bool is_whole = list != nullptr && std::find(list, list + count, nullptr) == list + count;
  return {is_whole ? list : nullptr, count};
}

}  // namespace troupe::nnapi

#endif  // TROUPE_EXECUTOR_NNAPI_HANDLES_H_
