// Running a prepared graph. Every request ends exactly once, with its outputs or with an error, and
// no outcome harms the executor or another request. docs/serving.md lists the errors, and says on
// which threads callbacks run. The structs here are plain values.
#ifndef TROUPE_EXECUTOR_H_
#define TROUPE_EXECUTOR_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "troupe/future.h"
#include "troupe/graph.h"
#include "troupe/io.h"
#include "troupe/metrics.h"
#include "troupe/once_callback.h"
#include "troupe/trace.h"

namespace troupe {

class SubmittedRequest;
class VersionedExecutor;

// A kernel or stage around its firing. Everything is borrowed for the call.
//
// Nodes that the passes fused fire as one, under the name of the first (the convolution, say) and a
// fused operator's name, with the operands and the result of the whole. Folded nodes do not fire.
// A batched call is a firing too. The nodes within it are seen only where it runs alone, since a
// batch has the tensors of other requests.
struct KernelEvent {
  std::string_view name;
  std::string_view op;  // "Stage" for a stage.
  // Empty where an operand was left out. Weights that were packed have a shape but null data. After
  // the firing, a value that a stage took has been moved from.
  absl::Span<const OpData* const> inputs;
  absl::Span<const OpData> outputs;  // None before the firing.
};

// An entry of RunOptions::outputs.
struct WantedOutput {
  std::variant<size_t, std::string> output;  // Its position or name.
  // If given, the result is written here, and the run's output is a view of it in the right shape.
  // It needs the output's dtype and at least as many elements, and must not overlap another buffer
  // or an input.
  Tensor buffer = {};
};

// What a call does if its executor, the engine or its stream has no room for it.
enum class WhenFull {
  kRefuse,  // Ends the request with kResourceExhausted.
  // Blocks the caller until there is room or the deadline passes. In a stage or callback it
  // refuses, since that thread may be what the requests inside are waiting for.
  kWait,
  // Refuses, unless nobody would hear of it: a Submit with a null callback waits, also in a stage
  // or callback. A stream that drops its oldest requests never waits by default.
  kDefault,
};

// The settings of one request.
struct RunOptions {
  // Covers waiting for admission, queueing and the whole graph. A running request stops at its next
  // firing or chunk of a long kernel, or when the stage that is running returns.
  absl::Time deadline = absl::InfiniteFuture();
  // Higher goes first, from the next firing on. Within a priority, executors share the cores, and
  // an executor's requests start roughly in order of arrival.
  int priority = 0;
  WhenFull when_full = WhenFull::kDefault;  // Whether to wait for room, or to be refused.
  // Keeps the request to one thread at a time, even while others are idle. It is for callers that
  // bring their own parallelism, and for timing.
  bool single_threaded = false;

  // Empty means all. Kernels that serve only other outputs do not fire; stages always do.
  std::vector<WantedOutput> outputs = {};

  // Called around each kernel and stage, on its thread; an error stops the run. Calls for
  // independent nodes overlap and come in any order, but a node's `before` follows the `after` of
  // all that it depends on. There is no `after` for a firing that failed.
  std::function<absl::Status(const KernelEvent&)> before_kernel = {};
  std::function<absl::Status(const KernelEvent&)> after_kernel = {};

  std::optional<Trace> trace = {};  // Records the firings.

  // Makes the noise of random operators repeatable, at any number of threads. Without it, each run
  // draws fresh noise. A request with a seed shares no batch.
  std::optional<uint64_t> seed = {};

  // Gets the request's partial results, one at a time and in order, before it ends; an error stops
  // the run. It is called on the engine's threads, and may block as a callback may. After a cancel
  // or the deadline, those that are still queued are dropped. Without it, a Future keeps them for
  // Next, and other calls drop them.
  std::function<absl::Status(Partial)> on_partial = {};
  // While so many are queued, the nodes that emit wait.
  int max_partials = 16;

  // For a call without options, since making them costs a few percent of a tiny request.
  static const RunOptions& Defaults() {
    static const RunOptions kDefaults;
    return kDefaults;
  }
};

// A handle to a submitted request. Copies share it, any thread may use it, and dropping it changes
// nothing. It may outlive the executor and the engine.
class Request {
 public:
  Request() = default;  // Like one that has ended.

  // Does nothing if the request has ended, or is about to. One that is still queued ends here and
  // now, with its callback on this thread.
  void Cancel() const;
  // Returns once the callback has. Any thread may wait, in a stage or callback too. If the request
  // could never end because it needs the waiting thread, it fails with kFailedPrecondition; or, if
  // it is the very request that this thread works for, this returns at once and done() stays false.
  void Wait() const;
  // The same for a limited time. They return done().
  bool WaitFor(absl::Duration timeout) const;
  bool WaitUntil(absl::Time time) const { return WaitFor(time - absl::Now()); }

  // Whether it has ended, and its callback has returned.
  bool done() const;
  // How it ended, once it is done; OK until then.
  absl::Status status() const;

 private:
  friend class SubmittedRequest;
  friend struct FutureState;
  explicit Request(absl::Status refusal) : refusal_(std::move(refusal)) {}
  explicit Request(std::shared_ptr<SubmittedRequest> request) : request_(std::move(request)) {}

  std::shared_ptr<SubmittedRequest> request_;
  absl::Status refusal_;  // If no request could be made.
};

// A graph, prepared by an Engine. All methods may be called from any number of threads at once.
// Copies share one executor. Requests in flight keep it alive, so dropping it neither waits for
// them nor cancels them.
class Executor {
 public:
  // The signature of what Submit calls with a request's result.
  using Callback = std::function<void(absl::StatusOr<Outputs>)>;
  // Any function of that signature converts to this, move-only ones too.
  using AnyCallback = OnceCallback<absl::StatusOr<Outputs>>;

  Executor(const Executor&) = default;  // There is no move, and so no empty state.
  Executor& operator=(const Executor&) = default;

  // Of the current version. They last as long as the executor.
  absl::Span<const Port> inputs() const;
  absl::Span<const Port> outputs() const;

  // Works on the caller's thread, once the engine's budget has room for it. Inside a stage it is
  // part of that stage's request: it bypasses admission, and inherits the deadline, priority and
  // cancellation.
  absl::StatusOr<Outputs> Run(Inputs inputs,
                              const RunOptions& options = RunOptions::Defaults()) const;

  // Run with all tensors by position, and the caller's buffers for all outputs (see WantedOutput;
  // options.outputs is not used). Each result must fill its buffer, unless there are `shapes`, one
  // for each output, to receive theirs. Once warm, it allocates nothing.
  absl::Status RunInto(absl::Span<const Tensor> inputs, absl::Span<const Tensor> buffers,
                       const RunOptions& options = RunOptions::Defaults(),
                       absl::Span<Shape> shapes = {}) const;

  // Starts a request and returns. `done`, unless null, is called exactly once, and from then on
  // borrowed inputs and buffers are not touched. If the request is refused, that is usually before
  // Submit returns. The callback may submit again, block, and destroy the executor or the engine;
  // an exception from it is dropped.
  Request Submit(Inputs inputs, RunOptions options, AnyCallback done) const;
  Request Submit(Inputs inputs, AnyCallback done) const {
    return Submit(std::move(inputs), {}, std::move(done));
  }

  // Submit, with a future in place of the callback.
  Future RunAsync(Inputs inputs, RunOptions options) const;
  Future RunAsync(Inputs inputs) const { return RunAsync(std::move(inputs), {}); }

  // Plans ahead of time for inputs of these shapes, by position. Any shapes run without it.
  absl::Status Resize(absl::Span<const Shape> shapes) const;

  // Prepares `graph`, with the options of before, and then switches to it. Requests that were made
  // earlier, and open streams, stay with their version, whose memory goes with the last of them.
  // The ports must keep their names, order, dtypes and quantisation; their dimensions may change,
  // and inputs may become optional. After an error the executor is as it was.
  absl::Status Replace(Graph graph) const;

  // Over all its versions. The counters are the part of the metrics that needs no allocation.
  Metrics metrics() const;
  Counters counters() const;

  // Frees its cached plans and idle contexts, and the engine's pooled memory.
  void Trim() const;

 private:
  friend class Engine;
  friend class Stream;

  explicit Executor(std::shared_ptr<VersionedExecutor> versions) : versions_(std::move(versions)) {}

  std::shared_ptr<VersionedExecutor> versions_;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_H_
