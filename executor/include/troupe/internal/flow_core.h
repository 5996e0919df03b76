// Where a flow's typed steps meet its untyped core. Not for direct use: any release may change it.
#ifndef TROUPE_INTERNAL_FLOW_CORE_H_
#define TROUPE_INTERNAL_FLOW_CORE_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <variant>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "troupe/channel.h"
#include "troupe/engine.h"
#include "troupe/flow_handle.h"
#include "troupe/flow_options.h"
#include "troupe/internal/flow_items.h"
#include "troupe/internal/function.h"
#include "troupe/stream.h"

namespace troupe::flow_internal {

class Blueprint;
class Host;

// A step has at most this many inputs, and as many outputs. Wider ones are trees of steps.
inline constexpr size_t kMaxPorts = 2;
inline constexpr size_t kUnlimited = SIZE_MAX;
// Stands for an item's number in the error of a flush.
inline constexpr int64_t kEndOfInput = -1;

struct Slice {
  Items* items;
  size_t begin;
  size_t end;
};

// What a firing has taken from one mailbox.
struct Input {
  absl::Span<const Slice> slices;
  size_t count = 0;
  int64_t first_item = 0;  // How many the step has taken before.
  // No later item has a lower stamp. Items without stamps count as stamped with their numbers.
  int64_t progress = 0;
  bool has_ended = false;
  // The most items that the next firings may take. A serial step may change it.
  size_t appetite = kUnlimited;
  bool is_full = false;  // A join sets it if one more item of this input would make it fail.
};

// One call of a step, with some items or none. The end of an input comes in a firing of its own.
class Firing {
 public:
  bool stopped() const { return stopped_.load(std::memory_order_relaxed); }

  // Reports an item's error. True if a handler has taken it, and the step should go on.
  virtual bool Fail(int64_t item, const absl::Status& error) = 0;
  // Call it only inside a catch block.
  virtual absl::Status CurrentException() const = 0;

  // For a serial step: has it fire after `delay`, with or without items. It replaces any earlier
  // alarm.
  virtual void SetAlarm(absl::Duration delay) = 0;
  virtual bool IsAlarmDue() const = 0;

  // As in Context, where the ranges together do this firing's work. `body` must not throw.
  virtual void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t, int64_t)> body) = 0;

  std::array<Input, kMaxPorts> inputs;
  std::array<Items*, kMaxPorts> outputs = {};  // Empty at first.
  size_t grain = 1;                            // How many items a source should make.
  bool is_draining = false;
  bool flushes = false;  // All inputs have ended, and not with an error.

  // A step changes these only if the default is wrong.
  int64_t progress = 0;      // Of its outputs; by default that of its first input.
  int64_t origin_ns = 0;     // When a source gave what its outputs come from, for the metrics.
  bool is_last = false;      // By default, whether it has inputs and all have ended.
  bool fires_again = false;  // Even without items.
  bool awaits = false;       // A promise, a request or an alarm will have it go on.

 protected:
  explicit Firing(const std::atomic<bool>& stopped) : stopped_(stopped) {}
  ~Firing() = default;

 private:
  const std::atomic<bool>& stopped_;
};

// The behaviour of one step. It is destroyed when the flow ends, on one of the engine's threads.
class Step {
 public:
  virtual ~Step() = default;

  // Before its first firing. `host` lasts until Close.
  virtual void Open(Host& /*host*/) {}
  // A step that is not parallel also fires once at the start. An exception ends the flow.
  virtual void Fire(Firing& firing) = 0;
  // Once, after its last firing, with the flow's error if that is the reason. If the flow is
  // refused, this is called without Open.
  virtual void Close(const absl::Status& /*status*/) {}
};

enum class Threading : uint8_t {
  kSerial,
  kParallel,      // Its firings overlap.
  kSharesLoops,   // It is serial, but shares the items of a firing by ParallelFor.
  kAsynchronous,  // It is serial, and takes items only when it has set an appetite.
};

// What a step does to stamps.
enum class Stamping : uint8_t {
  kKeeps,
  kLoses,
  kTimes,    // It gives its results times.
  kNumbers,  // It numbers items that have no stamps.
  kMatches,  // It needs the same kind on both inputs, and keeps them.
};

struct StepSpec {
  const char* kind;
  StepOptions options = {};
  Threading threading = Threading::kSerial;
  Stamping stamping = Stamping::kKeeps;
  bool needs_times = false;
  size_t outputs = 1;
  const char* mistake = nullptr;  // In its arguments, to be reported when the flow is started.
  bool is_second_half = false;    // To the user, it and the step before it are one.

  std::unique_ptr<Step> step = {};
  std::unique_ptr<Items> result_type = {};  // An empty array; null for a sink.
  bool results_own_memory = false;
};

// One output of a step in a flow that is being put together.
class Outlet {
 public:
  // The first output of a new step, which joins the flows of its inputs into one.
  static Outlet Add(StepSpec spec, absl::Span<const Outlet> inputs);
  Outlet second() const { return {blueprint_, step_, 1}; }
  void Rename(std::string name) const;

  FlowHandle Start(Engine& engine, FlowOptions options) const;
  absl::Status Run(Engine& engine, FlowOptions options) const;

  Outlet(const Outlet&) = default;  // There is no move, and so no empty state.
  Outlet& operator=(const Outlet&) = default;

 private:
  friend class Blueprint;

  Outlet(std::shared_ptr<Blueprint> blueprint, size_t step, size_t port)
      : blueprint_(std::move(blueprint)), step_(step), port_(port) {}

  std::shared_ptr<Blueprint> blueprint_;
  size_t step_;
  size_t port_;
};

// The steps below wait for the world outside the flow, and are compiled into the library.

std::unique_ptr<Step> MakeChannelSource(const AnyChannel& channel);
std::unique_ptr<Step> MakeChannelSink(const AnyChannel& channel);

// A source that may block. It has a thread of its own.
class Reader {
 public:
  virtual ~Reader() = default;
  // Adds any number of items, and returns whether more may follow.
  virtual absl::StatusOr<bool> Read(const std::stop_token& stop, Items& items) = 0;
};
std::unique_ptr<Step> MakeBlockingSource(std::unique_ptr<Reader> reader,
                                         std::unique_ptr<Items> empty);
std::unique_ptr<Reader> MakeLineReader(std::string path);

using Callee = std::variant<Executor, Stream>;

// An item whose result will come later: from a promise, or as the Outputs of a request.
class AsyncCall : public internal::Suspension {
 public:
  virtual void Submit(const Callee& callee, Inputs inputs) = 0;

  OpData item;  // For the function to keep until Emit, if it likes.
  OpData result;
};

class AsyncFunction {
 public:
  virtual ~AsyncFunction() = default;
  virtual absl::Status Begin(Items& items, size_t index,
                             const std::shared_ptr<AsyncCall>& call) = 0;
  virtual void Emit(AsyncCall& call, Items& results, int64_t stamp) = 0;
};
std::unique_ptr<Step> MakeAsyncStep(std::unique_ptr<AsyncFunction> function);

}  // namespace troupe::flow_internal

#endif  // TROUPE_INTERNAL_FLOW_CORE_H_
