#ifndef TROUPE_KERNELS_REFERENCE_CONVERTED_CONTEXT_H_
#define TROUPE_KERNELS_REFERENCE_CONVERTED_CONTEXT_H_

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "troupe/context.h"

namespace troupe::reference {

// A context for running a kernel on converted copies of another context's operands and results. The
// copies start out empty, for the caller to fill in.
class ConvertedContext : public KernelContext {
 public:
  ConvertedContext(KernelContext& original, int num_inputs)
      : KernelContext({}, {}, original.scratch()),
        original_(original),
        operands_(num_inputs),
        results_(original.num_outputs()) {
    for (OpData& operand : operands_) operand_pointers_.push_back(&operand);
    inputs_ = operand_pointers_;
    outputs_ = absl::MakeSpan(results_);
  }

  const Attributes& attributes() const override { return original_.attributes(); }
  bool stopped() const override { return original_.stopped(); }
  absl::Time deadline() const override { return original_.deadline(); }
  uint64_t random_seed() const override { return original_.random_seed(); }
  absl::StatusOr<Tensor> Allocate(DType dtype, Shape shape) override {
    return original_.Allocate(dtype, std::move(shape));
  }
  void ParallelFor(int64_t count, double item_ns,
                   absl::FunctionRef<void(int64_t, int64_t)> body) override {
    original_.ParallelFor(count, item_ns, body);
  }
  void ParallelForWithScratch(int64_t count, double item_ns, size_t bytes,
                              absl::FunctionRef<void(int64_t, int64_t, std::byte*)> body) override {
    original_.ParallelForWithScratch(count, item_ns, bytes, body);
  }

 protected:
  ~ConvertedContext() = default;

  KernelContext& original_;
  std::vector<OpData> operands_;
  std::vector<OpData> results_;

 private:
  std::vector<OpData*> operand_pointers_;
};

}  // namespace troupe::reference

#endif  // TROUPE_KERNELS_REFERENCE_CONVERTED_CONTEXT_H_
