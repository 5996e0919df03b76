#include "executor/memory/constant_tensor.h"

#include <memory>

#include "graph/base/tensor_access.h"

namespace troupe {
namespace {

// The mark is the type of the owner's deleter.
struct KeepLasting {
  void operator()(const void*) { owner.reset(); }

  std::shared_ptr<const void> owner;
};

}  // namespace

Tensor MarkLasting(const Tensor& owned) {
  return Tensor::Wrap(
      owned.dtype(), owned.shape(), owned.data(),
      std::shared_ptr<const void>(owned.data(), KeepLasting{TensorAccess::Owner(owned)}));
}

bool IsLasting(const Tensor& tensor) {
  return std::get_deleter<KeepLasting>(TensorAccess::Owner(tensor)) != nullptr;
}

}  // namespace troupe
