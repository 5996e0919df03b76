#include "executor/run/firing_context.h"

#include <algorithm>
#include <utility>

#include "actor/base/clock.h"
#include "executor/run/firing.h"
#include "executor/trace/tracer.h"
#include "graph/base/dims.h"
#include "graph/base/guarded.h"
#include "graph/base/size_limits.h"
#include "graph/base/status.h"

namespace troupe {

absl::StatusOr<Tensor> FiringContext::Allocate(DType dtype, Shape shape) {
  return firing_.context.AllocateTensor(dtype, std::move(shape));
}

// A trace learns the items and the work of each loop, from which it models more cores. A loop
// within a loop counts as part of its range.
void FiringContext::ParallelFor(int64_t count, double item_ns,
                                absl::FunctionRef<void(int64_t, int64_t)> body) {
  if (!firing_.context.traced() || is_timing_loop_ || count <= 0)
    return Share(count, item_ns, body);
  std::atomic<int64_t> work_ns = 0;
  const int64_t start_ns = actor::NowNs();
  is_timing_loop_ = true;
  Share(count, item_ns, [&](int64_t begin, int64_t end) {
    const int64_t range_start_ns = actor::NowNs();
    body(begin, end);
    work_ns += actor::NowNs() - range_start_ns;
  });
  is_timing_loop_ = false;
  Tracer(*firing_.context.request().options().trace)
      .AddLoop(firing_.step.actor->serial(), count, actor::NowNs() - start_ns, work_ns);
}

void FiringContext::Share(int64_t count, double item_ns,
                          absl::FunctionRef<void(int64_t, int64_t)> body) {
  const auto guarded = [this, body](int64_t begin, int64_t end) {
    try {
      internal::ElementTypeCheck check;
      body(begin, end);
      if (const absl::Status status = check.MistakeOr(absl::OkStatus()); !status.ok())
        Fail(firing_, status);
    } catch (...) {
      Fail(firing_, CurrentExceptionAsStatus());
    }
  };
  // The thread is usually the firing's own. It may also be a helper, within a range of an outer
  // loop; or, against the rules, a thread of the user's, which has no worker.
  if (actor::Worker* const worker = actor::Worker::Current(firing_.job->pool());
      worker != nullptr && shares_loops_) {
    worker->ParallelFor(count, item_ns, guarded);
  } else if (count > 0) {
    guarded(0, count);
  }
}

void FiringContext::ParallelForWithScratch(
    int64_t count, double item_ns, size_t bytes,
    absl::FunctionRef<void(int64_t, int64_t, std::byte*)> body) {
  // A padded copy can be far larger than its tensor. A low limit must not forbid tiles, though.
  constexpr int64_t kScratchAlwaysAllowed = int64_t{64} << 20;
  const int64_t limit =
      std::max(firing_.context.plan().limits.max_tensor_bytes, kScratchAlwaysAllowed);
  if (std::cmp_greater(bytes, limit)) {
    return Fail(firing_, absl::ResourceExhaustedError(
                             Cat("its ", bytes, " bytes of scratch are past the limit of ", limit,
                                 " (max_tensor_bytes)")));
  }
  Resources& engine = firing_.context.request().resources();
  ParallelFor(count, item_ns, [this, &engine, bytes, body](int64_t begin, int64_t end) {
    const actor::Worker* const worker = actor::Worker::Current(engine.pool);
    const absl::Status status =
        engine.scratch.With(worker != nullptr ? std::max(worker->permit(), 0) : 0, bytes,
                            [&](std::byte* scratch) { body(begin, end, scratch); });
    if (!status.ok()) Fail(firing_, status);
  });
}

absl::Status FiringContext::AllocateOutput(int index, Shape shape) {
  if (index < 0 || index >= num_outputs()) return Invalid("there is no output ", index);
  const uint32_t id = firing_.step.first_cell + index;
  const Cell& cell = firing_.context.plan().cells[id];
  Tensor& tensor = output(index);
  const bool is_planned = cell.blank.dtype() != DType::kUnknown;
  const TensorType planned = is_planned ? cell.blank.type() : cell.type;
  TROUPE_RETURN_IF_ERROR(CheckedSize(planned.dtype, shape, firing_.context.plan().limits).status());
  if (!Merge(planned, {planned.dtype, ToDims(shape)}))
    return Invalid("output ", index, " is ", planned, ", not of shape ", shape);
  if (is_planned) return absl::OkStatus();
  tensor = Tensor::Wrap(planned.dtype, std::move(shape), nullptr);
  return firing_.context.Fill(id);
}

}  // namespace troupe
