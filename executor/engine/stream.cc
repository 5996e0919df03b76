#include "troupe/stream.h"

#include <mutex>

#include "executor/engine/versioned_executor.h"
#include "executor/request/awaited_request.h"
#include "executor/request/stream_order.h"
#include "executor/request/submitted_request.h"
#include "graph/base/guarded.h"

namespace troupe {

struct Stream::Shared {
  Shared(std::shared_ptr<ExecutorCore> executor, const StreamOptions& options)
      : executor(std::move(executor)), options(options) {}

  // Made when first needed, where a failure can be reported.
  std::shared_ptr<Sequence> Current() {
    std::lock_guard lock(mutex);
    if (!sequence)
      sequence = std::make_shared<Sequence>(options, executor->program->num_stations());
    return sequence;
  }

  const std::shared_ptr<ExecutorCore> executor;
  const StreamOptions options;
  std::mutex mutex;
  std::shared_ptr<Sequence> sequence;
};

Stream::Stream(const Executor& executor, const StreamOptions& options)
    : shared_(std::make_shared<Shared>(executor.slot_->current(), options)) {}

absl::StatusOr<Outputs> Stream::Run(Inputs inputs, const RunOptions& options) const {
  const std::shared_ptr<Shared> shared = shared_;
  return Guarded([&] {
    // Shared, so that the stream can cancel it.
    const auto request = std::make_shared<AwaitedRequest>(*shared->executor, options);
    return request->RunForOutputs(Guarded([&] {
      request->SetSequence(shared->Current(), request);
      return request->SetInputs(std::move(inputs));
    }));
  });
}

Request Stream::Submit(Inputs inputs, RunOptions options, Executor::Callback done) const {
  const std::shared_ptr<Shared> shared = shared_;  // The callback may destroy this stream.
  return Request(SubmittedRequest::Submit(shared->executor, std::move(inputs), std::move(options),
                                          std::move(done), [&] { return shared->Current(); }));
}

void Stream::Reset() const {
  std::shared_ptr<Sequence> old;  // Its state is the user's to destroy, outside the lock.
  std::lock_guard lock(shared_->mutex);
  old.swap(shared_->sequence);
}

void Stream::Close() const {
  Guarded([shared = shared_] { shared->Current()->Close(); }).IgnoreError();
}

}  // namespace troupe
