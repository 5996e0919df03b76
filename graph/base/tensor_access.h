#ifndef TROUPE_GRAPH_BASE_TENSOR_ACCESS_H_
#define TROUPE_GRAPH_BASE_TENSOR_ACCESS_H_

#include <cstdint>
#include <memory>
#include <utility>

#include "troupe/tensor.h"

namespace troupe {

// Lets the library change where a tensor's elements are, without rebuilding its shape.
struct TensorAccess {
  static const std::shared_ptr<const void>& Owner(const Tensor& tensor) { return tensor.owner_; }

  static void Point(Tensor& tensor, const void* data) { tensor.data_ = const_cast<void*>(data); }
  static void Own(Tensor& tensor, std::shared_ptr<const void> owner) {
    Point(tensor, owner.get());
    tensor.owner_ = std::move(owner);
  }
  static void Alias(Tensor& tensor, const Tensor& other) {
    tensor.data_ = other.data_;
    tensor.owner_ = other.owner_;
  }
  static void Drop(Tensor& tensor) {
    tensor.data_ = nullptr;
    tensor.owner_.reset();
  }
};

// Copies all elements of `from`. `to` must have the same dtype, and at least as many elements.
void CopyElements(const Tensor& from, Tensor& to);

}  // namespace troupe

#endif  // TROUPE_GRAPH_BASE_TENSOR_ACCESS_H_
