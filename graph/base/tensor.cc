#include "troupe/tensor.h"

#include <cstdlib>
#include <cstring>

#include "graph/base/dims.h"
#include "graph/base/guarded.h"
#include "graph/base/size_limits.h"
#include "graph/base/status.h"
#include "graph/base/tensor_access.h"

namespace troupe {

absl::StatusOr<Tensor> Tensor::Zeros(DType dtype, Shape shape) {
  if (SizeOf(dtype) == 0) return Invalid("a tensor needs a dtype");
  TROUPE_ASSIGN_OR_RETURN(const int64_t size, CheckedSize(dtype, shape));
  return Guarded([&]() -> absl::StatusOr<Tensor> {
    if (dtype == DType::kString) return Adopt(std::move(shape), std::vector<std::string>(size));
    // calloc leaves large blocks untouched, so pages that are never written cost nothing.
    void* const data = std::calloc(std::max<size_t>(size, 1), SizeOf(dtype));
    if (data == nullptr)
      return absl::ResourceExhaustedError(Cat("out of memory for ", dtype, shape));
    return Wrap(dtype, std::move(shape), data, std::shared_ptr<void>(data, std::free));
  });
}

Tensor Tensor::Wrap(DType dtype, Shape shape, const void* data, std::shared_ptr<const void> owner) {
  Tensor tensor;
  tensor.data_ = const_cast<void*>(data);
  // Wrap cannot report an error, so a negative or overflowing shape gives a tensor of no elements.
  // It is refused later, wherever it enters a graph.
  tensor.size_ = 1;
  for (const int64_t dim : shape) {
    if (dim < 0 || __builtin_mul_overflow(tensor.size_, dim, &tensor.size_)) tensor.size_ = 0;
  }
  tensor.dtype_ = dtype;
  tensor.shape_ = std::move(shape);
  tensor.owner_ = std::move(owner);
  return tensor;
}

absl::StatusOr<Tensor> Tensor::Reshaped(Shape shape) const {
  TROUPE_ASSIGN_OR_RETURN(const int64_t size, CheckedSize(dtype_, shape));
  if (size != size_) return Invalid(size_, " elements do not fill the shape ", shape);
  return Wrap(dtype_, std::move(shape), data_, owner_);
}

absl::StatusOr<Tensor> Tensor::Clone() const {
  TROUPE_ASSIGN_OR_RETURN(Tensor copy, Zeros(dtype_, shape_));
  return Guarded([&]() -> absl::StatusOr<Tensor> {
    CopyElements(*this, copy);
    return copy;
  });
}

TensorType Tensor::type() const { return {dtype_, ToDims(shape_)}; }

void CopyElements(const Tensor& from, Tensor& to) {
  if (from.size() == 0 || from.data() == to.data()) return;
  if (from.dtype() == DType::kString) {
    std::copy_n(from.data<std::string>(), from.size(), to.mutable_data<std::string>());
  } else {
    std::memcpy(to.mutable_data(), from.data(), from.size_bytes());
  }
}

}  // namespace troupe
