// The threads and memory on which graphs and flows run. The options here are plain values.
#ifndef TROUPE_ENGINE_H_
#define TROUPE_ENGINE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "troupe/executor.h"
#include "troupe/graph.h"
#include "troupe/metrics.h"
#include "troupe/precision.h"

namespace troupe {

class EngineCore;

// The settings of an Engine.
struct EngineOptions {
  // The most threads that compute at once, callers of Run included. 0 is the number of CPUs on
  // which any thread of the process may run, held to the cgroup's CPU quota rounded up.
  int threads = 0;

  // Runs a task later, on a thread of the host; it must not block, run it at once or drop it. With
  // it the engine computes on the host's threads, and the host's tasks may delay the engine's. Only
  // if those fail to come while a thread waits in the engine does it start one. InArena gives one.
  std::function<void(std::function<void()>)> enqueue = {};

  // Admission: bounds on the requests that are queued or running, over all executors. A request
  // with more bytes than the bound is admitted only alone.
  int64_t max_requests = 4096;
  int64_t max_input_bytes = int64_t{4} << 30;

  // The most memory that waits in the pool for reuse.
  int64_t max_pooled_bytes = int64_t{256} << 20;

  // The most memory that requests hold, in tensors and arenas, with the outputs that callers keep.
  // Above half of it new requests wait to start, and past it an allocation fails its request. 0 is
  // half of the machine's memory, or of the cgroup's limit.
  int64_t max_request_bytes = 0;

  // Keeps each of the engine's threads on one CPU while it works: one on each core first, and then
  // on their siblings. Callers of Run are never pinned.
  bool pin_threads = false;
};

// For EngineOptions::enqueue: borrows the host's tbb::task_arena, which must outlive the engine.
template <class TaskArena>
auto InArena(TaskArena& arena) {
  return [&arena](std::function<void()> task) { arena.enqueue(std::move(task)); };
}

// The settings of an Executor, which last across Replace.
struct PrepareOptions {
  // As in EngineOptions, for this executor. By default they are below the engine's, so that one
  // flooded model cannot shut out the others.
  int64_t max_requests = 256;
  int64_t max_input_bytes = int64_t{1} << 30;

  // Other types for inputs and outputs, by name, such as float32 for quantised ones. A type gives a
  // dtype and perhaps a quantisation; its dimensions are ignored. A floating-point or quantised
  // tensor may have any other such type. Quantising rounds ties away from zero and saturates, and
  // NaN gives the zero point.
  std::map<std::string, TensorType> input_types = {};
  std::map<std::string, TensorType> output_types = {};

  // Below 32 bits, the products of a float model take a half or a third of the time, for an error
  // of about 0.1% or 1% in each. See docs/precision.md.
  Precision precision = Precision::k32;

  // An encoder never computes padding that reaches no output, as in a classifier. With this it also
  // skips the rest of the tokens that its attention mask hides, and their states are zeros. A model
  // that quantises whole tensors dynamically then finds their ranges without the padding.
  bool skip_padding = false;
};

// One pool of threads and memory for any number of graphs; a process usually wants one. All methods
// may be called from many threads at once. Threads start when first needed, and sleep between runs.
// In a child of fork, all calls of an inherited engine fail at once, and destroying it is harmless.
class Engine {
 public:
  explicit Engine(const EngineOptions& options = {});
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  // Cancels the requests in flight and waits until their stages and callbacks have returned; from
  // within one of those, it does not wait. Executors that remain refuse further requests.
  ~Engine();

  // Optimises the graph, packs its weights and wires its actors. The executor does not need the
  // graph, its file or its borrowed constants afterwards. The work counts against the engine's
  // budget, and alternates with requests. If the graph's last copy is moved in, its weights are
  // freed one by one as they are packed.
  absl::StatusOr<Executor> Prepare(Graph graph, const PrepareOptions& options = {});

  // The budget: the most threads that compute at once.
  int threads() const;

  // The counters are the part of the metrics that needs no allocation.
  EngineMetrics metrics() const;
  Counters counters() const;

  // Trims every executor, and returns pooled memory to the system.
  void Trim();

 private:
  friend struct EngineAccess;

  explicit Engine(std::shared_ptr<EngineCore> core);

  std::shared_ptr<EngineCore> core_;
};

}  // namespace troupe

#endif  // TROUPE_ENGINE_H_
