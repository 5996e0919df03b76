#ifndef TROUPE_EXECUTOR_RUN_FIRING_CONTEXT_H_
#define TROUPE_EXECUTOR_RUN_FIRING_CONTEXT_H_

#include <memory>

#include "executor/run/op_context.h"
#include "troupe/stage.h"

namespace troupe {

// What a kernel or a stage sees of the run that fires it.
class FiringContext : public internal::Call {
 public:
  FiringContext(Firing& firing, std::byte* scratch, bool shares_loops = true)
      : Call(firing.context.inputs(firing.step), firing.context.outputs(firing.step), scratch),
        firing_(firing),
        shares_loops_(shares_loops) {}

  bool stopped() const final { return firing_.job->stopped(); }
  absl::Time deadline() const final { return firing_.context.request().deadline(); }
  uint64_t random_seed() const final { return firing_.context.SeedOf(firing_); }
  const Attributes& attributes() const final { return firing_.step.actor->node().attributes; }
  absl::StatusOr<Tensor> Allocate(DType dtype, Shape shape) final;
  void ParallelFor(int64_t count, double item_ns,
                   absl::FunctionRef<void(int64_t, int64_t)> body) final;
  void ParallelForWithScratch(int64_t count, double item_ns, size_t bytes,
                              absl::FunctionRef<void(int64_t, int64_t, std::byte*)> body) final;

  // An output that has its elements already must be of this shape.
  absl::Status AllocateOutput(int index, Shape shape) final;
  std::shared_ptr<internal::Suspension> Suspend() override { return nullptr; }

 protected:
  Firing& firing_;

 private:
  void Share(int64_t count, double item_ns, absl::FunctionRef<void(int64_t, int64_t)> body);

  const bool shares_loops_;
  bool is_timing_loop_ = false;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_RUN_FIRING_CONTEXT_H_
