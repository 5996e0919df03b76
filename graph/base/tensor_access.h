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

// The total length of a tensor's strings, which size_bytes leaves out; 0 for any other dtype.
inline int64_t CharactersIn(const Tensor& tensor) {
  int64_t characters = 0;
  if (tensor.dtype() != DType::kString) return characters;
  for (const std::string& text : tensor.values<std::string>()) characters += std::ssize(text);
  return characters;
}

// Copies all elements of `from`. `to` must have the same dtype, and at least as many elements.
void CopyElements(const Tensor& from, Tensor& to);

}  // namespace troupe

#endif  // TROUPE_GRAPH_BASE_TENSOR_ACCESS_H_
