#include "executor/run/op_context.h"

#include <algorithm>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "actor/base/clock.h"
#include "executor/memory/constant_tensor.h"
#include "executor/plan/op_actor.h"
#include "executor/plan/specialize.h"
#include "executor/scope/stream_order.h"
#include "graph/base/random_seed.h"
#include "graph/base/status.h"

namespace troupe {
namespace {

// Reading the clock twice costs as much as ten empty firings.
constexpr int kRunsPerSample = 128;

template <class T>
size_t PaddedBytes(size_t count) {
  return (count * sizeof(T) + actor::kCacheLine - 1) / actor::kCacheLine * actor::kCacheLine;
}

// Room for `count` objects, which the caller constructs.
template <class T>
absl::Span<T> Carve(std::byte*& next, size_t count) {
  return absl::Span<T>(reinterpret_cast<T*>(std::exchange(next, next + PaddedBytes<T>(count))),
                       count);
}

}  // namespace

// The actor of every plan's last step.
class OpContext::Collector final : public actor::Actor {
 public:
  static const Collector kInstance;

  void Fire(actor::Activation& activation, actor::Worker& worker) const override {
    static_cast<Firing&>(activation).context.Collect(worker);
  }
};

constinit const OpContext::Collector OpContext::Collector::kInstance;

size_t OpContext::BytesFor(const Plan& plan) {
  return PaddedBytes<Firing>(plan.steps.size()) + PaddedBytes<OpData>(plan.cells.size()) +
         PaddedBytes<OpData*>(plan.slots.size()) +
         PaddedBytes<actor::Countdown>(plan.cells.size()) +
         PaddedBytes<std::atomic<int64_t>>(plan.steps.size());
}

OpContext::OpContext(const GraphIr& graph, std::shared_ptr<const Plan> shared_plan,
                     ContextOwner& owner, Allocator& allocator, Allocator::Buffer memory)
    : graph_(graph),
      plan_(std::move(shared_plan)),
      may_suspend_(plan_->may_suspend),
      owner_(owner),
      allocator_(allocator),
      memory_(std::move(memory)) {
  const Plan& plan = *plan_;
  std::byte* next = memory_.get();
  firings_ = Carve<Firing>(next, plan.steps.size());
  cells_ = Carve<OpData>(next, plan.cells.size());
  slots_ = Carve<OpData*>(next, plan.slots.size());
  readers_left_ = Carve<actor::Countdown>(next, plan.cells.size());
  ready_ns_ = Carve<std::atomic<int64_t>>(next, plan.steps.size());

  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const Step& step = plan.steps[i];
    Firing& firing = *std::construct_at(&firings_[i], *this, step);
    firing.actor = step.actor != nullptr ? static_cast<const actor::Actor*>(step.actor)
                                         : &Collector::kInstance;
    firing.cost_ns = step.sampled ? actor::kUnknownCost : step.cost_ns;
    firing.may_block =
        step.actor != nullptr && (step.actor->gives_outputs() || step.actor->node().custom);
    std::construct_at(&ready_ns_[i], 0);
  }
  for (size_t i = 0; i < plan.cells.size(); ++i) {
    const Cell& cell = plan.cells[i];
    std::construct_at(&cells_[i]);
    if (cell.storage != Cell::Storage::kGiven) cells_[i].Emplace<Tensor>(cell.blank);
    std::construct_at(&readers_left_[i], std::max(cell.readers, 1u));
  }
  std::uninitialized_copy(plan.slots.begin(), plan.slots.end(), slots_.begin());
}

OpContext::~OpContext() {
  std::destroy(firings_.begin(), firings_.end());
  std::destroy(cells_.begin(), cells_.end());
}

absl::Status OpContext::Start(RunIo& io, RequestScope& request, actor::Worker& worker) {
  if (plan_->arena_bytes > 0) {
    TROUPE_ASSIGN_OR_RETURN(arena_, allocator_.Allocate(plan_->arena_bytes));
    if (arena_.get() != pointed_into_) PointInto(arena_.get());
  }
  for (size_t i = 0; i < graph_.inputs.size(); ++i) {
    if (!io.inputs.empty() && !io.inputs[i].empty()) {
      cells_[i] = std::move(io.inputs[i]);
    } else if (const Tensor* tensor = TensorOf(graph_, io, i)) {
      cells_[i].Emplace<Tensor>(*tensor);
    }
  }
  io_ = &io;
  request_ = &request;
  const int runs_left = runs_until_sample_.load(std::memory_order_relaxed);
  runs_until_sample_.store(runs_left == 0 ? kRunsPerSample : runs_left - 1,
                           std::memory_order_relaxed);
  sampling_ = runs_left == 0;
  const RunOptions& options = request.options();
  traced_ = options.trace.has_value();
  watched_ = sampling_ || traced_ || options.before_kernel || options.after_kernel;
  Forward(firings_.front(), worker);
  if (plan_->takes_objects) FollowLoans();
  return absl::OkStatus();
}

// Points the slots of lent C++ values at the values themselves. That is safe after the injector has
// sent its messages, because all that it made ready is still with this worker, and has not fired.
void OpContext::FollowLoans() {
  for (const DataArrow& arrow : plan_->steps.front().arrows) {
    if (const Lent* lent = cells_[arrow.cell].Get<Lent>()) slots_[arrow.slot] = lent->value;
  }
}

absl::StatusOr<Tensor> OpContext::AllocateTensor(DType dtype, Shape shape) {
  return allocator_.AllocateTensor(dtype, std::move(shape), plan_->limits);
}

uint64_t OpContext::SeedOf(const Firing& firing) const {
  const std::optional<uint64_t>& given = request_->options().seed;
  if (!given) return FreshSeed();
  return RandomBits(io_->Seed(*given), &firing.step.actor->node() - graph_.nodes.data());
}

absl::Status OpContext::Fill(uint32_t cell) {
  Tensor& tensor = cells_[cell].tensor();
  const int32_t output = plan_->cells[cell].output;
  // A buffer that is too small is reported by the collector, which knows the output's own shape.
  const Tensor* const buffer = output >= 0 ? io_->buffer(output) : nullptr;
  if (buffer == nullptr || buffer->dtype() != tensor.dtype() || buffer->size() < tensor.size())
    return allocator_.Fill(tensor);
  TensorAccess::Alias(tensor, *buffer);
  return absl::OkStatus();
}

void OpContext::PointInto(const std::byte* arena) {
  for (size_t i = 0; i < cells_.size(); ++i) {
    const Cell& cell = plan_->cells[i];
    if (cell.storage == Cell::Storage::kArena)
      TensorAccess::Point(cells_[i].tensor(), arena + cell.offset);
  }
  pointed_into_ = arena;
}

void OpContext::Release(uint32_t cell) {
  if (!readers_left_[cell].Arrive()) return;
  if (plan_->cells[cell].storage == Cell::Storage::kGiven) {
    cells_[cell].Reset();
  } else {
    TensorAccess::Drop(cells_[cell].tensor());
  }
}

void OpContext::StampSuccessors(const Step& step) {
  const int64_t now = actor::NowNs();
  for (const DataArrow& arrow : step.arrows)
    ready_ns_[arrow.to].store(now, std::memory_order_relaxed);
}

// Where the caller's output buffers begin. Most runs never ask, so they are sorted at the first
// question.
class OpContext::BufferAddresses {
 public:
  explicit BufferAddresses(absl::Span<const Tensor> buffers) : unsorted_(buffers) {}

  bool Contains(const void* address) {
    if (!unsorted_.empty()) {
      for (const Tensor& buffer : std::exchange(unsorted_, {})) {
        if (buffer.size() > 0) sorted_.push_back(buffer.data());
      }
      std::ranges::sort(sorted_);
    }
    return std::ranges::binary_search(sorted_, address);
  }

 private:
  absl::Span<const Tensor> unsorted_;
  absl::InlinedVector<const void*, 8> sorted_;
};

absl::Status OpContext::Deliver(size_t output, OpData& value, BufferAddresses& buffers) {
  const Tensor* const tensor = value.Get<Tensor>();
  if (tensor == nullptr) {
    if (!io_->outputs.empty()) io_->outputs[output] = std::move(value);
    return absl::OkStatus();
  }
  if (const Tensor* const buffer = io_->buffer(output)) {
    if (buffer->dtype() != tensor->dtype())
      return Invalid("its buffer is ", buffer->type(), " but it is ", tensor->type());
    const bool learns_shape = !io_->outputs.empty() || !io_->shapes.empty();
    if (learns_shape ? buffer->size() < tensor->size() : buffer->size() != tensor->size()) {
      return absl::OutOfRangeError(
          Cat("its buffer is ", buffer->type(), " but it needs ", tensor->type()));
    }
    Tensor written = Tensor::Wrap(tensor->dtype(), tensor->shape(), buffer->data(),
                                  TensorAccess::Owner(*buffer));
    CopyElements(*tensor, written);
    if (!io_->shapes.empty()) io_->shapes[output] = tensor->shape();
    if (!io_->outputs.empty()) io_->outputs[output] = std::move(written);
  } else if (!tensor->is_owned() || IsConstant(*tensor) || buffers.Contains(tensor->data())) {
    // It is borrowed, the model's own, or in the buffer of another output.
    TROUPE_ASSIGN_OR_RETURN(io_->outputs[output], allocator_.Copy(*tensor));
  } else {
    io_->outputs[output] = *tensor;
  }
  return absl::OkStatus();
}

void OpContext::Collect(actor::Worker& worker) {
  const Step& step = plan_->steps.back();
  RunIo& io = *io_;
  BufferAddresses buffers(io.buffers);
  for (size_t i = 0; i < step.num_inputs && !request_->stopped(); ++i) {
    if (!io.wants(i)) continue;
    request_->Attempt([&] {
      const absl::Status status = Deliver(i, *inputs(step)[i], buffers);
      return status.ok() ? status : Annotate(status, Cat("output '", graph_.outputs[i].name, "'"));
    });
  }
  if (StreamMember* const stream = request_->stream(); stream != nullptr && plan_->reads_state)
    stream->RestoreUnconsumedState();
  for (const uint32_t cell : step.releases) Release(cell);
  arena_.reset();
  owner_.Return(*this);
  io.OnRunEnd(worker);
}

}  // namespace troupe
