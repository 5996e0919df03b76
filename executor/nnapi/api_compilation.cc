// The C functions of compilations. The preference, the cache and the timeout are hints that nothing
// here needs, so they are only checked.
#include "executor/nnapi/handles.h"

namespace troupe::nnapi {
namespace {

constexpr uint32_t kPreferredAlignment = 64;  // A cache line.
constexpr uint32_t kPreferredPadding = 1;     // No kernel reads past a tensor's end.

absl::Status Compile(const ANeuralNetworksModel& model, bool is_for_device,
                     ANeuralNetworksCompilation& made) {
  TROUPE_RETURN_IF_ERROR(model.impl->CheckFinished());
  made.impl = std::make_shared<Compilation>(model.impl, is_for_device);
  return absl::OkStatus();
}

int Prefer(const char* function, const ANeuralNetworksCompilation* compilation, Side side,
           uint32_t index, uint32_t* answer, uint32_t value) {
  return Answer(function, {compilation, answer}, [&] {
    TROUPE_RETURN_IF_ERROR(compilation->impl->CheckFinished());
    *answer = value;
    return compilation->impl->model().PortType(side, index).status();
  });
}

}  // namespace

extern "C" {

int ANeuralNetworksCompilation_create(ANeuralNetworksModel* model,
                                      ANeuralNetworksCompilation** compilation) {
  return Create(__func__, compilation, {model}, [&](ANeuralNetworksCompilation& made) {
    return Compile(*model, /*is_for_device=*/false, made);
  });
}

int ANeuralNetworksCompilation_createForDevices(ANeuralNetworksModel* model,
                                                const ANeuralNetworksDevice* const* devices,
                                                uint32_t numDevices,
                                                ANeuralNetworksCompilation** compilation) {
  return Create(__func__, compilation, {model, devices, EachOf(devices, numDevices)},
                [&](ANeuralNetworksCompilation& made) {
                  TROUPE_RETURN_IF_ERROR(CheckDevices(devices, numDevices));
                  return Compile(*model, /*is_for_device=*/true, made);
                });
}

int ANeuralNetworksCompilation_setPreference(ANeuralNetworksCompilation* compilation,
                                             int32_t preference) {
  return Answer(__func__, {compilation}, [&] {
    TROUPE_RETURN_IF_ERROR(compilation->impl->CheckUnfinished());
    return CheckIndex(preference, ANEURALNETWORKS_PREFER_SUSTAINED_SPEED + 1, "preference");
  });
}

int ANeuralNetworksCompilation_setCaching(ANeuralNetworksCompilation* compilation,
                                          const char* cacheDir, const uint8_t* token) {
  return Answer(__func__, {compilation, cacheDir, token},
                [&] { return compilation->impl->CheckUnfinished(); });
}

int ANeuralNetworksCompilation_setPriority(ANeuralNetworksCompilation* compilation, int priority) {
  return Answer(__func__, {compilation}, [&] { return compilation->impl->SetPriority(priority); });
}

int ANeuralNetworksCompilation_setTimeout(ANeuralNetworksCompilation* compilation, uint64_t) {
  return Answer(__func__, {compilation}, [&] {
    TROUPE_RETURN_IF_ERROR(compilation->impl->CheckUnfinished());
    return compilation->impl->CheckForDevice();
  });
}

int ANeuralNetworksCompilation_finish(ANeuralNetworksCompilation* compilation) {
  return Answer(__func__, {compilation}, [&] { return compilation->impl->Finish(); });
}

int ANeuralNetworksCompilation_getPreferredMemoryAlignmentForInput(
    const ANeuralNetworksCompilation* compilation, uint32_t index, uint32_t* alignment) {
  return Prefer(__func__, compilation, Side::kInput, index, alignment, kPreferredAlignment);
}

int ANeuralNetworksCompilation_getPreferredMemoryAlignmentForOutput(
    const ANeuralNetworksCompilation* compilation, uint32_t index, uint32_t* alignment) {
  return Prefer(__func__, compilation, Side::kOutput, index, alignment, kPreferredAlignment);
}

int ANeuralNetworksCompilation_getPreferredMemoryPaddingForInput(
    const ANeuralNetworksCompilation* compilation, uint32_t index, uint32_t* padding) {
  return Prefer(__func__, compilation, Side::kInput, index, padding, kPreferredPadding);
}

int ANeuralNetworksCompilation_getPreferredMemoryPaddingForOutput(
    const ANeuralNetworksCompilation* compilation, uint32_t index, uint32_t* padding) {
  return Prefer(__func__, compilation, Side::kOutput, index, padding, kPreferredPadding);
}

void ANeuralNetworksCompilation_free(ANeuralNetworksCompilation* compilation) {
  delete compilation;
}

}  // extern "C"
}  // namespace troupe::nnapi
