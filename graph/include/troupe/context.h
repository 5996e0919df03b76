// What the engine offers to code that it fires. A context is valid only during the call that
// receives it, and only on that thread, except that any chunk of a loop may call stopped().
#ifndef TROUPE_CONTEXT_H_
#define TROUPE_CONTEXT_H_

#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "troupe/attributes.h"
#include "troupe/op_data.h"
#include "troupe/tensor.h"

namespace troupe {

// The optional first parameter of a stage.
class Context {
 public:
  // Whether the run has failed, been cancelled or passed its deadline. Its result will be dropped,
  // so long work should return early. Costs one load.
  virtual bool stopped() const = 0;

  // absl::InfiniteFuture() if the run has none.
  virtual absl::Time deadline() const = 0;

  // A seed for this firing's random numbers; ask for it once. It differs between nodes, runs, loop
  // iterations and Map items. In a run that was given a seed, it depends only on that seed and on
  // which firing this is.
  virtual uint64_t random_seed() const = 0;

  // An owned tensor from the engine's pool. Its elements are not initialised.
  virtual absl::StatusOr<Tensor> Allocate(DType dtype, Shape shape) = 0;

  // Calls `body(begin, end)` on disjoint ranges that cover [0, count), on this thread and on any
  // idle threads of the engine, and returns when all calls have. `item_ns` is a rough time for one
  // item, from which the engine decides whether to share the work. How the ranges are cut varies
  // with load, and one must never wait for another. Once the run has stopped, the remaining ranges
  // are skipped. An exception from `body` fails the run.
  virtual void ParallelFor(int64_t count, double item_ns,
                           absl::FunctionRef<void(int64_t begin, int64_t end)> body) = 0;

 protected:
  ~Context() = default;
};

// What an operator's kernel works with. Inputs and outputs are borrowed for the call.
class KernelContext : public Context {
 public:
  virtual const Attributes& attributes() const = 0;

  int num_inputs() const { return static_cast<int>(inputs_.size()); }
  // False for an optional operand that was left out.
  bool has_input(int index) const { return index < num_inputs() && !inputs_[index]->empty(); }
  const Tensor& input(int index) const { return inputs_[index]->tensor(); }

  int num_outputs() const { return static_cast<int>(outputs_.size()); }
  // Allocated already, if inference gave its whole shape; its elements are not initialised.
  Tensor& output(int index) { return outputs_[index].tensor(); }
  // Allocates an output whose shape depends on the data.
  virtual absl::Status AllocateOutput(int index, Shape shape) = 0;

  // The working memory that the kernel asked for: 64-byte aligned, not initialised, shared by all
  // chunks of this firing.
  std::byte* scratch() { return scratch_; }

  // Like ParallelFor, but each call of `body` also gets `bytes` of working memory to itself. Each
  // thread reuses its own block, which therefore tends to stay in that core's cache.
  virtual void ParallelForWithScratch(
      int64_t count, double item_ns, size_t bytes,
      absl::FunctionRef<void(int64_t begin, int64_t end, std::byte* scratch)> body) = 0;

 protected:
  KernelContext(absl::Span<OpData* const> inputs, absl::Span<OpData> outputs, std::byte* scratch)
      : inputs_(inputs), outputs_(outputs), scratch_(scratch) {}
  ~KernelContext() = default;

  absl::Span<OpData* const> inputs_;
  absl::Span<OpData> outputs_;
  std::byte* scratch_;
};

}  // namespace troupe

#endif  // TROUPE_CONTEXT_H_
