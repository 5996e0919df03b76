#include "executor/run/context_pool.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "executor/plan/specialize.h"
#include "executor/prepare/program.h"
#include "graph/base/guarded.h"

namespace troupe {
namespace {

constexpr size_t kMaxPlans = 128;

}  // namespace

// A context that is in use keeps its entry alive, so an entry can be evicted at any time.
struct ContextPool::Entry {
  ~Entry() {
    idle.ForEach([](OpContext& context) { delete &context; });
  }

  std::unique_ptr<const Plan> plan;
  actor::IntrusiveList<OpContext, &OpContext::links> idle;  // Owned.
  size_t num_idle = 0;
  uint64_t last_use = 0;
};

ContextPool::ContextPool(const Program& program, Allocator& allocator, int threads)
    : program_(program), allocator_(allocator), max_idle_contexts_(2 * threads + 14) {}

ContextPool::~ContextPool() = default;

const GraphIr& ContextPool::graph() const { return program_.ir(); }

absl::Status ContextPool::Start(RunIo& io, RequestCore& request, actor::Worker& worker) {
  TROUPE_ASSIGN_OR_RETURN(OpContext* const context, Take(io));
  absl::Status status = Guarded([&] { return context->Start(graph(), io, request, worker); });
  if (!status.ok()) Return(*context);
  return status;
}

void ContextPool::Return(OpContext& context) {
  // Freed in the opposite order, after the mutex.
  const std::shared_ptr<void> lease = std::move(context.lease);
  std::unique_ptr<OpContext> surplus;
  auto& entry = *static_cast<Entry*>(lease.get());
  std::lock_guard lock(mutex_);
  arena_bytes_ -= static_cast<int64_t>(entry.plan->arena_bytes);
  if (entry.num_idle == max_idle_contexts_) return surplus.reset(&context);
  entry.idle.PushBack(context);
  ++entry.num_idle;
}

absl::Status ContextPool::Warm(const RunIo& io) {
  TROUPE_ASSIGN_OR_RETURN(OpContext* const context, Take(io));
  Return(*context);
  return absl::OkStatus();
}

void ContextPool::Trim() {
  decltype(entries_) dropped;
  std::lock_guard lock(mutex_);
  dropped.swap(entries_);
}

int64_t ContextPool::arena_bytes() {
  std::lock_guard lock(mutex_);
  return arena_bytes_;
}

ContextPool::Key ContextPool::KeyOf(const RunIo& io) const {
  const absl::Span<const Port> ports = program_.graph().inputs();
  Key key;
  for (size_t i = 0; i < ports.size(); ++i) {
    const std::optional<Dims>& dims = ports[i].type.dims;
    const Tensor* const tensor = ports[i].optional ? TensorOf(graph(), io, i) : io.tensor(i);
    if (ports[i].optional) key.push_back(tensor != nullptr || io.type(i) != typeid(void) ? 1 : 0);
    if (tensor == nullptr) continue;
    if (!dims) key.push_back(tensor->rank());
    for (int axis = 0; axis < tensor->rank(); ++axis) {
      if (!dims || !(*dims)[axis].is_constant()) key.push_back(tensor->dim(axis));
    }
  }
  key.insert(key.end(), io.unwanted.begin(), io.unwanted.end());
  return key;
}

absl::StatusOr<OpContext*> ContextPool::Take(const RunIo& io) {
  Key key = KeyOf(io);
  std::shared_ptr<Entry> entry;
  OpContext* context = nullptr;
  std::unique_lock lock(mutex_);
  if (const auto found = entries_.find(key); found != entries_.end()) {
    entry = found->second;
    if ((context = entry->idle.back()) != nullptr) {
      entry->idle.Remove(*context);
      --entry->num_idle;
    }
  }
  if (context == nullptr) {
    lock.unlock();
    if (!entry) {
      entry = std::make_shared<Entry>();
      TROUPE_ASSIGN_OR_RETURN(entry->plan, MakePlan(program_, io));
      entry = Insert(std::move(key), entry);
    }
    TROUPE_ASSIGN_OR_RETURN(std::unique_ptr<OpContext> made,
                            OpContext::Make(*entry->plan, *this, allocator_));
    context = made.release();
    lock.lock();
  }
  entry->last_use = ++uses_;
  arena_bytes_ += static_cast<int64_t>(entry->plan->arena_bytes);
  context->lease = std::move(entry);
  return context;
}

// Returns the entry of whichever thread came first.
std::shared_ptr<ContextPool::Entry> ContextPool::Insert(Key key,
                                                        const std::shared_ptr<Entry>& entry) {
  std::shared_ptr<Entry> evicted;
  std::lock_guard lock(mutex_);
  if (entries_.size() >= kMaxPlans) {
    const auto oldest = std::min_element(
        entries_.begin(), entries_.end(),
        [](const auto& a, const auto& b) { return a.second->last_use < b.second->last_use; });
    evicted = std::move(oldest->second);
    entries_.erase(oldest);
  }
  return entries_.try_emplace(std::move(key), entry).first->second;
}

}  // namespace troupe
