#ifndef TROUPE_EXECUTOR_NNAPI_EXECUTION_H_
#define TROUPE_EXECUTOR_NNAPI_EXECUTION_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/time/time.h"
#include "executor/nnapi/compilation.h"
#include "executor/nnapi/memory.h"

namespace troupe::nnapi {

inline constexpr uint64_t kDefaultLoopTimeoutNs = 2'000'000'000;
inline constexpr uint64_t kMaxLoopTimeoutNs = 15'000'000'000;

// Signals the end of one asynchronous run. Any number of threads may wait for it.
class Event {
 public:
  Event() = default;
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event() { request_.Wait(); }

  absl::Status Wait() const {
    request_.Wait();
    return status_;
  }

 private:
  friend class Execution;

  Request request_;
  absl::Status status_;
};

// Buffers for a compilation's inputs and outputs, and the outcome of the last run on them.
class Execution : public std::enable_shared_from_this<Execution> {
 public:
  struct Settings {
    bool allows_padding = false;
    bool is_reusable = false;
    bool is_timed = false;
    uint64_t timeout_ns = 0;  // Zero means no timeout.
    uint64_t loop_timeout_ns = kDefaultLoopTimeoutNs;
  };

  explicit Execution(std::shared_ptr<const Compilation> compilation);

  const Compilation& compilation() const { return *compilation_; }

  template <class T>
  absl::Status Set(T Settings::*setting, T value) {
    absl::Status status = CheckUnstarted();
    if (status.ok()) settings_.*setting = value;
    return status;
  }
  absl::Status CheckUnbound() const;

  // Sets the buffer of an input or output; a null buffer omits it. `stated` is the caller's type
  // for it and `held` the type of its memory. Either may give sizes that the model leaves unknown.
  absl::Status Bind(Side side, int32_t position, const ANeuralNetworksOperandType* stated,
                    SharedBytes buffer, const std::optional<OperandType>& held = std::nullopt);

  absl::Status Compute();
  // `timeout_ns` applies to this run only. If the settings have a timeout too, the shorter one
  // counts.
  absl::Status Start(Event& event, uint64_t timeout_ns = 0);

  // These three report on the last run. An omitted output has the sizes that were stated, with 0
  // for unknown ones.
  absl::StatusOr<Shape> OutputShape(int32_t position) const;
  absl::Status CheckOutputFits(int32_t position) const;
  absl::StatusOr<absl::Duration> Duration() const;

 private:
  enum class State { kUnstarted, kRunning, kEnded };

  struct Argument {
    bool is_omitted() const { return buffer.bytes.data() == nullptr; }

    OperandType type;
    SharedBytes buffer;
    Shape result_shape;
  };

  struct Launch {
    Executor executor;
    Inputs inputs;
    RunOptions options;
  };

  absl::Status CheckUnstarted() const;
  absl::Status CheckLength(Side side, const Argument& argument) const;
  absl::StatusOr<Launch> Begin(uint64_t timeout_ns);
  absl::StatusOr<std::vector<WantedOutput>> RequestOutputs(const Executor& executor) const;
  absl::Status Deliver(const Outputs& results);
  absl::Status End(const absl::StatusOr<Outputs>& results);

  const std::shared_ptr<const Compilation> compilation_;
  Settings settings_;
  std::vector<std::optional<Argument>> inputs_;
  std::vector<std::optional<Argument>> outputs_;

  // While the state is kRunning, only the run may touch `outputs_` and the members below. Setting
  // it to kEnded hands them back to the caller's threads.
  std::atomic<State> state_ = State::kUnstarted;
  absl::Status outcome_;
  absl::Time start_;
  absl::Duration duration_;
};

}  // namespace troupe::nnapi

#endif  // TROUPE_EXECUTOR_NNAPI_EXECUTION_H_
