#include "executor/run/context_pool.h"

#include <memory>
#include <mutex>
#include <utility>

#include "absl/hash/hash.h"
#include "graph/base/guarded.h"
#include "graph/base/status.h"

namespace troupe {
namespace {

// For each shard. A few are kept however large they are.
constexpr size_t kMaxIdleContexts = 256;
constexpr size_t kMaxIdleBytes = size_t{4} << 20;
constexpr size_t kLeastIdleContexts = 16;

}  // namespace

// A context keeps its plan, so the cache may evict that at any time.
struct ContextPool::Entry final : Links, OpContext {
  Entry(ContextPool& pool, std::shared_ptr<const Plan> plan, Allocator::Buffer memory,
        PlanCache::Key key, size_t hash, uint32_t shard)
      : OpContext(pool.graph_.ir(), std::move(plan), pool, pool.allocator_, std::move(memory)),
        key(std::move(key)),
        hash(hash),
        shard(shard) {}

  const PlanCache::Key key;
  const size_t hash;
  const uint32_t shard;  // It goes back to where it came from, whichever thread ends its run.
};

void ContextPool::Shard::Insert(Entry& entry) {
  buckets[entry.hash % kBuckets].PushBack(entry);
  by_age.PushBack(entry);
  ++num_idle;
  idle_bytes += OpContext::BytesFor(entry.plan());
}

void ContextPool::Shard::Remove(Entry& entry) {
  buckets[entry.hash % kBuckets].Remove(entry);
  by_age.Remove(entry);
  --num_idle;
  idle_bytes -= OpContext::BytesFor(entry.plan());
}

// It takes no lock, so that a child of fork can destroy it.
ContextPool::~ContextPool() {
  for (const Shard& shard : shards_) Delete(shard.by_age);
}

absl::Status ContextPool::Start(RunIo& io, RequestScope& request, actor::Worker& worker) {
  TROUPE_ASSIGN_OR_RETURN(Entry* const entry, Take(io));
  absl::Status status = Guarded([&] { return entry->Start(io, request, worker); });
  if (!status.ok()) Return(*entry);
  return status;
}

absl::Status ContextPool::Warm(const RunIo& io) {
  TROUPE_ASSIGN_OR_RETURN(Entry* const entry, Take(io));
  Return(*entry);
  return absl::OkStatus();
}

void ContextPool::Trim() {
  for (Shard& shard : shards_) {
    AgeList dropped;
    std::unique_lock lock(shard.mutex);
    shard.by_age.ForEach([&](Links& links) {
      shard.Remove(static_cast<Entry&>(links));
      dropped.PushBack(links);
    });
    lock.unlock();
    Delete(dropped);
  }
  plans_.Clear();
}

int64_t ContextPool::arena_bytes() {
  int64_t bytes = 0;
  for (Shard& shard : shards_) {
    const std::lock_guard lock(shard.mutex);
    bytes += shard.arena_bytes;
  }
  return bytes;
}

absl::StatusOr<ContextPool::Entry*> ContextPool::Take(const RunIo& io) {
  PlanCache::Key key = plans_.KeyOf(io);
  const size_t hash = key.empty() ? 0 : absl::Hash<PlanCache::Key>()(key);
  const uint32_t home = shards_.home();
  Shard& shard = shards_[home];
  std::unique_lock lock(shard.mutex);
  auto* entry = static_cast<Entry*>(shard.buckets[hash % Shard::kBuckets].back());
  while (entry != nullptr && (entry->hash != hash || entry->key != key))
    entry = static_cast<Entry*>(entry->in_bucket.previous);
  if (entry != nullptr) {
    shard.Remove(*entry);
  } else {
    lock.unlock();
    TROUPE_ASSIGN_OR_RETURN(std::shared_ptr<const Plan> plan, plans_.FindOrMake(key, io));
    TROUPE_ASSIGN_OR_RETURN(Allocator::Buffer memory,
                            allocator_.AllocateLasting(OpContext::BytesFor(*plan)));
    entry = new Entry(*this, std::move(plan), std::move(memory), std::move(key), hash, home);
    lock.lock();
  }
  shard.arena_bytes += static_cast<int64_t>(entry->plan().arena_bytes);
  return entry;
}

void ContextPool::Return(OpContext& context) {
  auto& entry = static_cast<Entry&>(context);
  Shard& shard = shards_[entry.shard];
  std::unique_ptr<Entry> surplus;  // Freed after the mutex.
  const std::lock_guard lock(shard.mutex);
  shard.arena_bytes -= static_cast<int64_t>(entry.plan().arena_bytes);
  shard.Insert(entry);
  if (shard.num_idle > (shard.idle_bytes > kMaxIdleBytes ? kLeastIdleContexts : kMaxIdleContexts)) {
    surplus.reset(static_cast<Entry*>(shard.by_age.front()));
    shard.Remove(*surplus);
  }
}

void ContextPool::Delete(const AgeList& entries) {
  entries.ForEach([](Links& links) { delete static_cast<Entry*>(&links); });
}

}  // namespace troupe
