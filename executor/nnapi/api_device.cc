// The C functions of the one device.
#include "executor/nnapi/handles.h"

namespace troupe::nnapi {
namespace {

// The highest level whose functions and operation codes are all known here.
constexpr int64_t kFeatureLevel = ANEURALNETWORKS_FEATURE_LEVEL_7;

constinit ANeuralNetworksDevice cpu_device = {"troupe-cpu", TROUPE_VERSION};

template <class T>
int Tell(const char* function, std::initializer_list<Required> pointers, T* answer, T value) {
  return Answer(function, pointers, [&] {
    *answer = value;
    return absl::OkStatus();
  });
}

}  // namespace

absl::Status CheckDevices(const ANeuralNetworksDevice* const* devices, uint32_t count) {
  if (count == 1 && devices[0] == &cpu_device) return absl::OkStatus();
  return Invalid("the list must name the one device, once");
}

extern "C" {

int64_t ANeuralNetworks_getRuntimeFeatureLevel() { return kFeatureLevel; }

int ANeuralNetworks_getDeviceCount(uint32_t* numDevices) {
  return Tell<uint32_t>(__func__, {numDevices}, numDevices, 1);
}

int ANeuralNetworks_getDevice(uint32_t devIndex, ANeuralNetworksDevice** device) {
  return Answer(__func__, {device}, [&] {
    *device = devIndex == 0 ? &cpu_device : nullptr;
    return CheckIndex(devIndex, 1, "device");
  });
}

int ANeuralNetworksDevice_getName(const ANeuralNetworksDevice* device, const char** name) {
  return Tell(__func__, {device, name}, name, cpu_device.name);
}

int ANeuralNetworksDevice_getType(const ANeuralNetworksDevice* device, int32_t* type) {
  return Tell<int32_t>(__func__, {device, type}, type, ANEURALNETWORKS_DEVICE_CPU);
}

int ANeuralNetworksDevice_getVersion(const ANeuralNetworksDevice* device, const char** version) {
  return Tell(__func__, {device, version}, version, cpu_device.version);
}

int ANeuralNetworksDevice_getFeatureLevel(const ANeuralNetworksDevice* device,
                                          int64_t* featureLevel) {
  return Tell(__func__, {device, featureLevel}, featureLevel, kFeatureLevel);
}

int ANeuralNetworksDevice_wait(const ANeuralNetworksDevice* device) {
  return Answer(__func__, {device}, absl::OkStatus);
}

}  // extern "C"
}  // namespace troupe::nnapi
