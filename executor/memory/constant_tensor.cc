#include "executor/memory/constant_tensor.h"

#include <memory>

#include "graph/base/tensor_access.h"

namespace troupe {
namespace {

// The mark is the type of the owner's deleter.
struct KeepConstant {
  void operator()(const void*) { owner.reset(); }

  std::shared_ptr<const void> owner;
};

}  // namespace

Tensor MarkConstant(const Tensor& owned) {
  return Tensor::Wrap(
      owned.dtype(), owned.shape(), owned.data(),
      std::shared_ptr<const void>(owned.data(), KeepConstant{TensorAccess::Owner(owned)}));
}

bool IsConstant(const Tensor& tensor) {
  return std::get_deleter<KeepConstant>(TensorAccess::Owner(tensor)) != nullptr;
}

}  // namespace troupe
