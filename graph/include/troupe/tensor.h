#ifndef TROUPE_TENSOR_H_
#define TROUPE_TENSOR_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "troupe/internal/element_type_check.h"
#include "troupe/type.h"

namespace troupe {

// A dense, row-major array. Copies are cheap and share the elements.
//
// An *owned* tensor keeps its elements alive, and may outlive whatever made it. A *borrowed* one
// points at memory that somebody else keeps alive. Like a pointer, a Tensor may be read from many
// threads at once; who may write its elements is for its users to agree.
class Tensor {
 public:
  // An absent tensor: its dtype is kUnknown and it has no elements. A tensor that was moved from is
  // in the same state.
  Tensor() = default;
  Tensor(const Tensor&) = default;
  Tensor& operator=(const Tensor&) = default;
  Tensor(Tensor&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)),
        size_(std::exchange(other.size_, 0)),
        dtype_(std::exchange(other.dtype_, DType::kUnknown)),
        shape_(std::move(other.shape_)),
        owner_(std::move(other.owner_)) {
    other.shape_.clear();
  }
  Tensor& operator=(Tensor&& other) noexcept {
    if (this == &other) return *this;
    data_ = std::exchange(other.data_, nullptr);
    size_ = std::exchange(other.size_, 0);
    dtype_ = std::exchange(other.dtype_, DType::kUnknown);
    shape_ = std::move(other.shape_);
    owner_ = std::move(other.owner_);
    other.shape_.clear();
    return *this;
  }

  // Owned and zeroed.
  static absl::StatusOr<Tensor> Zeros(DType dtype, Shape shape);

  // Owned, of rank 0.
  template <class T>
  static Tensor Scalar(T value) {
    return Adopt({}, std::vector<T>{std::move(value)});
  }

  // Owned, of rank 1.
  template <class T>
  static Tensor FromVector(std::vector<T> values) {
    Shape shape = {static_cast<int64_t>(values.size())};
    return Adopt(std::move(shape), std::move(values));
  }

  // Owned. Fails unless `values` fills `shape` exactly.
  template <class T>
  static absl::StatusOr<Tensor> FromVector(Shape shape, std::vector<T> values) {
    return FromVector(std::move(values)).Reshaped(std::move(shape));
  }

  // Points at `data`, which must be aligned for the element type. With an `owner` that keeps `data`
  // alive the tensor is owned, and otherwise borrowed.
  static Tensor Wrap(DType dtype, Shape shape, const void* data,
                     std::shared_ptr<const void> owner = nullptr);
  template <class T>
  static Tensor Wrap(Shape shape, const T* data, std::shared_ptr<const void> owner = nullptr) {
    return Wrap(kDTypeOf<T>, std::move(shape), data, std::move(owner));
  }

  // The same elements in another shape.
  absl::StatusOr<Tensor> Reshaped(Shape shape) const;
  // An owned copy of the elements.
  absl::StatusOr<Tensor> Clone() const;

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t dim(int axis) const { return shape_[axis]; }
  // The number of elements.
  int64_t size() const { return size_; }
  size_t size_bytes() const { return static_cast<size_t>(size_) * SizeOf(dtype_); }
  bool is_owned() const { return owner_ != nullptr; }
  TensorType type() const;

  // The elements, or an error that names both types if they are not of type `T`. Use this wherever
  // you can handle an error, and above all for a model's outputs.
  template <class T>
  absl::StatusOr<absl::Span<const T>> Read() const {
    if (kDTypeOf<T> != dtype_) return internal::WrongElementType(kDTypeOf<T>, dtype_);
    return values<T>();
  }

  // The elements, which must be of type `T`. If they are not, the span is empty, and the stage or
  // custom operator that asked fails its request with an error that names both types. Outside those
  // there is no request to fail, so use Read unless you have checked dtype().
  template <class T>
  absl::Span<const T> values() const {
    static_assert(kDTypeOf<T> != DType::kUnknown, "no tensor has elements of this type");
    const bool matches = kDTypeOf<T> == dtype_;
    if (!matches) internal::ElementTypeCheck::ReportMistake(kDTypeOf<T>, dtype_);
    return absl::MakeSpan(data<T>(), matches ? static_cast<size_t>(size_) : 0);
  }
  template <class T>
  absl::Span<T> mutable_values() {
    return absl::Span<T>(mutable_data<T>(), values<T>().size());
  }

  // The first element. `T` is not checked.
  template <class T = void>
  const T* data() const {
    return static_cast<const T*>(data_);
  }
  template <class T = void>
  T* mutable_data() {
    return static_cast<T*>(data_);
  }

 private:
  friend struct TensorAccess;

  template <class T>
  static Tensor Adopt(Shape shape, std::vector<T> values) {
    static_assert(kDTypeOf<T> != DType::kUnknown, "not an element type");
    if constexpr (std::is_same_v<T, bool>) {  // std::vector<bool> has no array to adopt.
      std::shared_ptr<bool[]> array(new bool[values.size()]);
      std::copy(values.begin(), values.end(), array.get());
      return Wrap(std::move(shape), array.get(), array);
    } else {
      auto owner = std::make_shared<std::vector<T>>(std::move(values));
      return Wrap(std::move(shape), owner->data(), owner);
    }
  }

  void* data_ = nullptr;
  int64_t size_ = 0;
  DType dtype_ = DType::kUnknown;
  Shape shape_;
  std::shared_ptr<const void> owner_;
};

}  // namespace troupe

#endif  // TROUPE_TENSOR_H_
