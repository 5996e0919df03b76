// The C functions of memory and its descriptors.
#include "executor/nnapi/handles.h"

// The type of one tensor, as far as its roles and the caller's dimensions have fixed it.
struct ANeuralNetworksMemoryDesc {
  troupe::nnapi::OperandType type;  // Its dtype is unknown until a role is added.
  bool is_finished = false;
};

namespace troupe::nnapi {
namespace {

absl::Status CheckOpen(const ANeuralNetworksMemoryDesc& desc) {
  return desc.is_finished ? BadState("the descriptor is finished already") : absl::OkStatus();
}

int AddRole(const char* function, ANeuralNetworksMemoryDesc* desc,
            const ANeuralNetworksCompilation* compilation, Side side, uint32_t index,
            float frequency) {
  return Answer(function, {desc, compilation}, [&]() -> absl::Status {
    TROUPE_RETURN_IF_ERROR(CheckOpen(*desc));
    TROUPE_RETURN_IF_ERROR(compilation->impl->CheckFinished());
    if (!(frequency > 0 && frequency <= 1)) return Invalid("the frequency is ", frequency);
    TROUPE_ASSIGN_OR_RETURN(const OperandType type,
                            compilation->impl->model().PortType(side, index));
    return desc->type.Narrow(type);
  });
}

}  // namespace

extern "C" {

int ANeuralNetworksMemory_createFromFd(size_t size, int protect, int fd, size_t offset,
                                       ANeuralNetworksMemory** memory) {
  return Create(__func__, memory, {}, [&](ANeuralNetworksMemory& made) -> absl::Status {
    TROUPE_ASSIGN_OR_RETURN(made.impl, Memory::Map(size, protect, fd, offset));
    return absl::OkStatus();
  });
}

int ANeuralNetworksMemory_createFromDesc(const ANeuralNetworksMemoryDesc* desc,
                                         ANeuralNetworksMemory** memory) {
  return Create(__func__, memory, {desc}, [&](ANeuralNetworksMemory& made) -> absl::Status {
    if (!desc->is_finished) return BadState("the descriptor is not finished");
    TROUPE_ASSIGN_OR_RETURN(made.impl, Memory::Allocate(desc->type));
    return absl::OkStatus();
  });
}

int ANeuralNetworksMemory_createFromAHardwareBuffer(const AHardwareBuffer* ahwb,
                                                    ANeuralNetworksMemory** memory) {
  return Create(__func__, memory, {ahwb},
                [](ANeuralNetworksMemory&) { return Unmappable("hardware buffers need Android"); });
}

int ANeuralNetworksMemory_copy(const ANeuralNetworksMemory* src, const ANeuralNetworksMemory* dst) {
  return Answer(__func__, {src, dst}, [&] { return src->impl.CopyTo(dst->impl); });
}

void ANeuralNetworksMemory_free(ANeuralNetworksMemory* memory) { delete memory; }

int ANeuralNetworksMemoryDesc_create(ANeuralNetworksMemoryDesc** desc) {
  return Create(__func__, desc, {}, [](ANeuralNetworksMemoryDesc&) { return absl::OkStatus(); });
}

int ANeuralNetworksMemoryDesc_addInputRole(ANeuralNetworksMemoryDesc* desc,
                                           const ANeuralNetworksCompilation* compilation,
                                           uint32_t index, float frequency) {
  return AddRole(__func__, desc, compilation, Side::kInput, index, frequency);
}

int ANeuralNetworksMemoryDesc_addOutputRole(ANeuralNetworksMemoryDesc* desc,
                                            const ANeuralNetworksCompilation* compilation,
                                            uint32_t index, float frequency) {
  return AddRole(__func__, desc, compilation, Side::kOutput, index, frequency);
}

int ANeuralNetworksMemoryDesc_setDimensions(ANeuralNetworksMemoryDesc* desc, uint32_t rank,
                                            const uint32_t* dimensions) {
  return Answer(__func__, {desc, {dimensions, rank}}, [&]() -> absl::Status {
    TROUPE_RETURN_IF_ERROR(CheckOpen(*desc));
    TensorType sizes;
    TROUPE_ASSIGN_OR_RETURN(sizes.dims, ReadDims(rank, dimensions));
    return desc->type.Narrow(sizes);
  });
}

int ANeuralNetworksMemoryDesc_finish(ANeuralNetworksMemoryDesc* desc) {
  return Answer(__func__, {desc}, [&]() -> absl::Status {
    TROUPE_RETURN_IF_ERROR(CheckOpen(*desc));
    if (desc->type.dtype == DType::kUnknown) return Invalid("the descriptor has no role");
    desc->is_finished = true;
    return absl::OkStatus();
  });
}

void ANeuralNetworksMemoryDesc_free(ANeuralNetworksMemoryDesc* desc) { delete desc; }

}  // extern "C"
}  // namespace troupe::nnapi
