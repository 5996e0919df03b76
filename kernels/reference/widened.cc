#include "kernels/reference/widened.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "graph/dtype.h"

namespace troupe::reference {
namespace {

class WidenedContext final : public KernelContext {
 public:
  explicit WidenedContext(KernelContext& narrow)
      : KernelContext({}, {}, narrow.scratch()),
        narrow_(narrow),
        operands_(narrow.num_inputs()),
        results_(narrow.num_outputs()) {
    for (OpData& operand : operands_) slots_.push_back(&operand);
    inputs_ = slots_;
    outputs_ = absl::MakeSpan(results_);
  }

  absl::Status Widen() {
    for (int i = 0; i < num_inputs(); ++i) {
      if (!narrow_.has_input(i)) continue;
      const Tensor& from = narrow_.input(i);
      TROUPE_ASSIGN_OR_RETURN(operands_[i], WideLike(from));
      auto* const to = operands_[i].tensor().mutable_data<float>();
      std::ranges::transform(from.values<Float16>(), to, [](Float16 x) { return ToFloat(x); });
      std::ranges::transform(from.values<BFloat16>(), to, [](BFloat16 x) { return ToFloat(x); });
    }
    for (int i = 0; i < num_outputs(); ++i) {
      TROUPE_ASSIGN_OR_RETURN(results_[i], WideLike(narrow_.output(i)));
    }
    return absl::OkStatus();
  }

  void Narrow() {
    for (int i = 0; i < num_outputs(); ++i) {
      Tensor& to = narrow_.output(i);
      const absl::Span<const float> from = output(i).values<float>();
      if (to.dtype() == DType::kFloat16)
        std::ranges::transform(from, to.mutable_data<Float16>(), ToFloat16);
      if (to.dtype() == DType::kBFloat16)
        std::ranges::transform(from, to.mutable_data<BFloat16>(), ToBFloat16);
    }
  }

  absl::Status AllocateOutput(int index, Shape shape) override {
    TROUPE_RETURN_IF_ERROR(narrow_.AllocateOutput(index, std::move(shape)));
    TROUPE_ASSIGN_OR_RETURN(results_[index], WideLike(narrow_.output(index)));
    return absl::OkStatus();
  }

  const Attributes& attributes() const override { return narrow_.attributes(); }
  bool stopped() const override { return narrow_.stopped(); }
  absl::Time deadline() const override { return narrow_.deadline(); }
  absl::StatusOr<Tensor> Allocate(DType dtype, Shape shape) override {
    return narrow_.Allocate(dtype, std::move(shape));
  }
  void ParallelFor(int64_t count, double item_ns,
                   absl::FunctionRef<void(int64_t, int64_t)> body) override {
    narrow_.ParallelFor(count, item_ns, body);
  }
  void ParallelForWithScratch(int64_t count, double item_ns, size_t bytes,
                              absl::FunctionRef<void(int64_t, int64_t, std::byte*)> body) override {
    narrow_.ParallelForWithScratch(count, item_ns, bytes, body);
  }

 private:
  absl::StatusOr<Tensor> WideLike(const Tensor& tensor) {
    return IsHalf(tensor.dtype()) ? Allocate(DType::kFloat32, tensor.shape()) : tensor;
  }

  KernelContext& narrow_;
  std::vector<OpData> operands_;
  std::vector<OpData*> slots_;
  std::vector<OpData> results_;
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
