#include "kernels/reference/widened.h"

#include <algorithm>
#include <utility>

#include "graph/base/dtype.h"
#include "kernels/reference/converted_context.h"

namespace troupe::reference {
namespace {

class WidenedContext final : public ConvertedContext {
 public:
  explicit WidenedContext(KernelContext& narrow) : ConvertedContext(narrow, narrow.num_inputs()) {}

  absl::Status Widen() {
    for (int i = 0; i < num_inputs(); ++i) {
      if (!original_.has_input(i)) continue;
      const Tensor& from = original_.input(i);
      TROUPE_ASSIGN_OR_RETURN(operands_[i], WideLike(from));
      auto* const to = operands_[i].tensor().mutable_data<float>();
      std::ranges::transform(from.values<Float16>(), to, [](Float16 x) { return ToFloat(x); });
      std::ranges::transform(from.values<BFloat16>(), to, [](BFloat16 x) { return ToFloat(x); });
    }
    for (int i = 0; i < num_outputs(); ++i) {
      TROUPE_ASSIGN_OR_RETURN(results_[i], WideLike(original_.output(i)));
    }
    return absl::OkStatus();
  }

  void Narrow() {
    for (int i = 0; i < num_outputs(); ++i) {
      Tensor& to = original_.output(i);
      const absl::Span<const float> from = output(i).values<float>();
      if (to.dtype() == DType::kFloat16)
        std::ranges::transform(from, to.mutable_data<Float16>(), ToFloat16);
      if (to.dtype() == DType::kBFloat16)
        std::ranges::transform(from, to.mutable_data<BFloat16>(), ToBFloat16);
    }
  }

  absl::Status AllocateOutput(int index, Shape shape) override {
    TROUPE_RETURN_IF_ERROR(original_.AllocateOutput(index, std::move(shape)));
    TROUPE_ASSIGN_OR_RETURN(results_[index], WideLike(original_.output(index)));
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<Tensor> WideLike(const Tensor& tensor) {
    return IsHalf(tensor.dtype()) ? Allocate(DType::kFloat32, tensor.shape()) : tensor;
  }
};

}  // namespace

absl::Status RunWidened(absl::Status (*kernel)(KernelContext&), KernelContext& context) {
  WidenedContext wide(context);
  TROUPE_RETURN_IF_ERROR(wide.Widen());
  TROUPE_RETURN_IF_ERROR(kernel(wide));
  wide.Narrow();
  return absl::OkStatus();
}

}  // namespace troupe::reference
