#ifndef TROUPE_EXECUTOR_REQUEST_SUBMITTED_REQUEST_H_
#define TROUPE_EXECUTOR_REQUEST_SUBMITTED_REQUEST_H_

#include <atomic>
#include <memory>
#include <mutex>

#include "absl/functional/function_ref.h"
#include "actor/base/fork.h"
#include "actor/waiting/sleepers.h"
#include "executor/request/request_core.h"
#include "executor/scope/user_code_frame.h"

namespace troupe {

// A request that ends in a callback. It keeps itself and its executor alive until then. Afterwards
// it keeps only its status, since a handle may last for long.
class SubmittedRequest final : private OwnedOptions,
                               public RequestCore,
                               public std::enable_shared_from_this<SubmittedRequest> {
 public:
  // It gives null outside a stream, and may throw.
  using FindStream = absl::FunctionRef<std::shared_ptr<StreamOrder>()>;

  // `version` is null in a child of fork. With `keeps_partials`, they queue in the outbox.
  static Request Submit(std::shared_ptr<ExecutorVersion> version, Inputs&& inputs,
                        RunOptions&& options, Executor::AnyCallback&& done, FindStream find_stream,
                        bool keeps_partials = false);

  // Cancels all the requests of a stream, and waits for the callbacks of those that had not
  // started.
  static void CloseStream(StreamOrder& order);

  SubmittedRequest(std::shared_ptr<ExecutorVersion>&& version, RunOptions&& options, Reply reply);

  // As in Request.
  void Cancel();
  // It also returns at `until_ns`, and when `readable`, if given, has a partial result.
  void Wait(int64_t until_ns = actor::kNever, Outbox* readable = nullptr);
  bool done() const { return done_.load(std::memory_order_acquire) || fork_marker_.is_inherited(); }
  absl::Status outcome() const;

 private:
  void OnEnd(actor::Worker* worker, AdmissionControl::Hold hold) override;
  void CallBack(UserCodeFrame::Kind kind);

  const actor::ForkMarker fork_marker_;
  std::shared_ptr<SubmittedRequest> self_;
  std::shared_ptr<ExecutorVersion> owned_version_;
  Executor::AnyCallback callback_;
  std::atomic<bool> done_ = false;

  std::mutex waiting_mutex_;  // Guards the list, and setting `done_`.
  actor::Sleepers sleepers_;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_REQUEST_SUBMITTED_REQUEST_H_
