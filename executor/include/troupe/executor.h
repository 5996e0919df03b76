// Running a prepared graph. Every request ends exactly once, with its outputs or one of:
//
//   kInvalidArgument     an input, or what a kernel found in the data, is wrong
//   kOutOfRange          an output buffer does not fit; the message gives the needed shape
//   kResourceExhausted   admission or a stream is full, a tensor is too large, or memory ran out
//   kDeadlineExceeded    the deadline passed
//   kCancelled           Request::Cancel, Stream::Close, or the engine was destroyed meanwhile
//   kUnavailable         the engine was destroyed before; no retry will succeed
//   kFailedPrecondition  its stream is closed, or needs a Reset
//   kUnknown             users' code threw
//   kAborted             an asynchronous stage dropped its promise, or a stream this request
//   any other            what a stage, custom operator or observer returned
//
// No outcome harms the executor or another request. The structs here are plain values.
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
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "troupe/graph.h"
#include "troupe/io.h"
#include "troupe/trace.h"

namespace troupe {

class SubmittedRequest;
class ExecutorSlot;

// A kernel or stage around its firing. Everything is borrowed for the call.
//
// Nodes that the passes fused fire as one, under the name of the first (the convolution, say) and a
// fused operator's name, with the operands and the result of the whole. Folded nodes do not fire.
struct KernelEvent {
  std::string_view name;
  std::string_view op;  // "Stage" for a stage.
  // Empty where an operand was left out. Weights that were packed have a shape but null data. After
  // the firing, a value that a stage took has been moved from.
  absl::Span<const OpData* const> inputs;
  absl::Span<const OpData> outputs;  // None before the firing.
};

struct WantedOutput {
  std::variant<size_t, std::string> output;  // Its position or name.
  // If given, the result is written here, and the run's output is a view of it in the right shape.
  // It needs the output's dtype and at least as many elements, and must not overlap another buffer
  // or an input.
  Tensor buffer = {};
};

enum class WhenFull {
  kRefuse,
  // Blocks the caller until there is room or the deadline passes. An engine's own threads (in a
  // stage or callback) must not block, so there it refuses.
  kWait,
};

struct RunOptions {
  // Covers waiting for admission, queueing and the whole graph. A running request stops at its next
  // firing or chunk of a long kernel, or when the stage that is running returns.
  absl::Time deadline = absl::InfiniteFuture();
  // Higher goes first, from the next firing on. Within a priority, older requests go first.
  int priority = 0;
  WhenFull when_full = WhenFull::kRefuse;

  // Empty means all. Kernels that serve only other outputs do not fire; stages always do.
  std::vector<WantedOutput> outputs = {};

  // Called around each kernel and stage, on its thread; an error stops the run. Calls for
  // independent nodes overlap and come in any order, but a node's `before` follows the `after` of
  // all that it depends on. There is no `after` for a firing that failed.
  std::function<absl::Status(const KernelEvent&)> before_kernel = {};
  std::function<absl::Status(const KernelEvent&)> after_kernel = {};

  std::optional<Trace> trace = {};
};

struct Counters {
  // Admitted requests now.
  int64_t queued = 0;
  int64_t running = 0;
  // Ended requests so far.
  int64_t succeeded = 0;
  int64_t failed = 0;
  int64_t cancelled = 0;
  int64_t expired = 0;
  int64_t refused = 0;
  // Of admitted requests' input tensors, which is what admission counts.
  int64_t input_bytes = 0;
  // For an engine, all memory from its allocator, pooled or in use. For an executor, the weights
  // and arenas of its current version.
  int64_t bytes_held = 0;
};

// A handle to a submitted request. Copies share it, any thread may use it, and dropping it changes
// nothing. It may outlive the executor and the engine.
class Request {
 public:
  Request() = default;  // Like one that has ended.

  // Does nothing if the request has ended, or is about to. One that is still queued ends here and
  // now, with its callback on this thread.
  void Cancel() const;
  // Returns once the callback has. In a stage, prefer Executor::Run: this holds the stage's thread.
  void Wait() const;
  bool done() const;

 private:
  friend class Executor;
  friend class Stream;

  explicit Request(std::shared_ptr<SubmittedRequest> request) : request_(std::move(request)) {}

  std::shared_ptr<SubmittedRequest> request_;
};

// A graph, prepared by an Engine. All methods may be called from any number of threads at once.
// Copies share one executor. Requests in flight keep it alive, so dropping it neither waits for
// them nor cancels them.
class Executor {
 public:
  using Callback = std::function<void(absl::StatusOr<Outputs>)>;

  Executor(const Executor&) = default;  // There is no move, and so no empty state.
  Executor& operator=(const Executor&) = default;

  // Of the current version. They last as long as the executor.
  absl::Span<const Port> inputs() const;
  absl::Span<const Port> outputs() const;

  // Works on the caller's thread if the engine's budget has room, and otherwise queues and sleeps.
  // If the engine's other threads fail to come, it works on earlier requests meanwhile, callbacks
  // included. Inside a stage it is part of that stage's request: it bypasses admission, inherits
  // the deadline, priority and cancellation, and needs no further thread.
  absl::StatusOr<Outputs> Run(Inputs inputs, const RunOptions& options = {}) const;

  // Run with all tensors by position, and the caller's buffers for all outputs (see WantedOutput;
  // options.outputs is not used). Each result must fill its buffer, unless there are `shapes`, one
  // for each output, to receive theirs. Once warm, it allocates nothing.
  absl::Status RunInto(absl::Span<const Tensor> inputs, absl::Span<const Tensor> buffers,
                       const RunOptions& options = {}, absl::Span<Shape> shapes = {}) const;

  // Starts a request and returns. `done`, unless null, is called exactly once, and from then on
  // borrowed inputs and buffers are not touched. It is called
  //   - on this thread, before Submit returns, if the request is refused, late or has wrong inputs;
  //   - on the engine's timer thread if it expires while queued;
  //   - on the cancelling thread if it is cancelled, or dropped by its stream, while queued;
  //   - otherwise on the thread of its last firing, which counts against the engine's budget.
  // So keep it short: while one blocks the timer thread, no deadline is noticed. It may submit
  // again: its request has left admission by then. If the callback of a refusal submits and is
  // refused too, that is reported a moment later, on the timer thread; or, once the engine is
  // gone, when that callback returns, which the handle does not wait for. An exception from a
  // callback is dropped.
  Request Submit(Inputs inputs, RunOptions options, Callback done) const;
  Request Submit(Inputs inputs, Callback done) const {
    return Submit(std::move(inputs), {}, std::move(done));
  }

  // Plans ahead of time for inputs of these shapes, by position. Any shapes run without it.
  absl::Status Resize(absl::Span<const Shape> shapes) const;

  // Prepares `graph`, with the options of before, and then switches to it. Requests that were made
  // earlier, and open streams, stay with their version, whose memory goes with the last of them.
  // The ports must keep their names, order, dtypes and quantisation; their dimensions may change,
  // and inputs may become optional. After an error the executor is as it was.
  absl::Status Replace(Graph graph) const;

  Counters counters() const;

  // Frees its cached plans and idle contexts, and the engine's pooled memory.
  void Trim() const;

 private:
  friend class Engine;
  friend class Stream;

  explicit Executor(std::shared_ptr<ExecutorSlot> slot) : slot_(std::move(slot)) {}

  std::shared_ptr<ExecutorSlot> slot_;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_H_
