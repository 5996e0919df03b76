#include "executor/flow/channel_core.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "actor/base/clock.h"
#include "executor/flow/resume.h"
#include "executor/scope/user_code_frame.h"
#include "graph/base/guarded.h"

namespace troupe::flow_internal {
namespace {

// How often a stage or a step that waits for a channel looks whether its own job has stopped.
constexpr int64_t kStopCheckPeriod = 10 * actor::kMillisecond;

}  // namespace

// Holds the mutex while the channel is changed. At its end it serves and wakes whoever can now go
// on, and only then, without the mutex, runs users' code: coroutines, and dropped items'
// destructors.
class ChannelCore::Change {
 public:
  explicit Change(ChannelCore& channel) : channel_(channel), lock_(channel.mutex_) {}
  Change(const Change&) = delete;

  ~Change() {
    while (ServeFirst(Side::kPop) || ServeFirst(Side::kPush)) {
    }
    for (Watcher& watcher : channel_.watchers_) {
      const bool has_come = watcher.side == Side::kPop ? channel_.size() > 0 : channel_.room() > 0;
      if (has_come && std::exchange(watcher.is_waiting, false)) watcher.host->Wake();
    }
    if (coroutines_.empty()) return;
    // The channel may be gone as soon as a coroutine goes on.
    const std::shared_ptr<EngineCore> engine = channel_.engine_.lock();
    const int priority = channel_.priority_;
    lock_.unlock();
    coroutines_.ForEach([&](Waiter& waiter) {
      const std::coroutine_handle<> coroutine = waiter.coroutine;
      delete &waiter;
      Resume(coroutine, engine.get(), priority);
    });
  }

  std::unique_ptr<Items> dropped;

 private:
  bool ServeFirst(Side side) {
    Waiter* const waiter = channel_.LineOf(side).front();
    if (waiter == nullptr || !channel_.TryServe(side, *waiter, *this)) return false;
    channel_.LineOf(side).Remove(*waiter);
    waiter->is_served = true;
    if (waiter->coroutine) {
      coroutines_.PushBack(*waiter);
    } else {
      waiter->event->Signal();
    }
    return true;
  }

  ChannelCore& channel_;
  Waiters coroutines_;
  std::unique_lock<std::mutex> lock_;
};

ChannelCore::ChannelCore(std::unique_ptr<Items> empty, const ChannelOptions& options)
    : drops_oldest_(options.drop_oldest),
      capacity_(std::max<size_t>(options.capacity, 1)),
      front_(std::move(empty)),
      back_(front_->MakeEmpty()) {}

bool ChannelCore::Transfer(Side side, void* item, absl::Time deadline) {
  bool succeeded = false;
  Waiter waiter = {item, succeeded};
  std::optional<actor::Event> event;
  std::shared_ptr<EngineCore> engine;
  {
    Change change(*this);
    if (TryServe(side, waiter, change) || deadline == absl::InfinitePast()) return succeeded;
    waiter.event = &event.emplace();
    LineOf(side).PushBack(waiter);
    engine = engine_.lock();
  }
  return Sleep(side, waiter, deadline, engine.get());
}

bool ChannelCore::Sleep(Side side, Waiter& waiter, absl::Time deadline, EngineCore* engine) {
  const int64_t until_ns =
      deadline == absl::InfiniteFuture() ? actor::kNever : NsAfter(deadline - absl::Now());
  const RequestScope* const job = UserCodeFrame::StageRequest();
  actor::Pool* const pool = job != nullptr ? &job->pool() : engine ? &engine->pool() : nullptr;
  const actor::BlockingScope blocking;
  while (actor::NowNs() < until_ns && (job == nullptr || !job->stopped())) {
    const int64_t wake_ns =
        job != nullptr ? std::min(until_ns, actor::NowNs() + kStopCheckPeriod) : until_ns;
    if (pool != nullptr ? pool->Sleep(*waiter.event, wake_ns) : waiter.event->WaitUntil(wake_ns))
      break;
  }
  const std::lock_guard lock(mutex_);
  if (!waiter.is_served) LineOf(side).Remove(waiter);
  return waiter.succeeded;
}

bool ChannelCore::Suspend(Side side, void* item, bool& succeeded,
                          std::coroutine_handle<> coroutine) {
  Change change(*this);
  Waiter waiter = {item, succeeded, coroutine};
  if (TryServe(side, waiter, change)) return false;
  LineOf(side).PushBack(*new Waiter(waiter));
  return true;
}

// False if the waiter must wait. An item that cannot be moved counts as refused.
bool ChannelCore::TryServe(Side side, Waiter& waiter, Change& change) {
  const auto transfer = [&](auto move) {
    waiter.succeeded = Guarded(move).ok();
    return true;
  };
  if (side == Side::kPop) {
    if (size() == 0) return is_closed_;
    TurnOverIfNeeded();
    return transfer([&] { front_->MoveOut(head_++, waiter.item); });
  }
  if (is_closed_) return true;
  if (waiter.item == nullptr) return waiter.succeeded = size() <= capacity_ / 2;
  if (room() == 0) return false;
  return transfer([&] {
    back_->Append(waiter.item);
    DropExcess(change);
  });
}

void ChannelCore::TurnOverIfNeeded() {
  if (head_ < front_->size()) return;
  front_->Clear();
  std::swap(front_, back_);
  head_ = 0;
}

void ChannelCore::MoveFront(Items& to, size_t count) {
  while (count > 0) {
    TurnOverIfNeeded();
    const size_t begin = std::exchange(head_, std::min(head_ + count, front_->size()));
    to.Append(*front_, begin, head_);
    count -= head_ - begin;
  }
}

void ChannelCore::DropExcess(Change& change) {
  if (!drops_oldest_ || size() <= capacity_) return;
  if (!change.dropped) change.dropped = front_->MakeEmpty();
  dropped_ += static_cast<int64_t>(size() - capacity_);
  MoveFront(*change.dropped, size() - capacity_);
}

void ChannelCore::Close(const absl::Status& status) {
  const Change change(*this);
  CloseNow(status);
}

void ChannelCore::CloseNow(const absl::Status& status) {
  if (std::exchange(is_closed_, true)) return;
  status_ = status;
  for (const Watcher& watcher : watchers_) watcher.host->Wake();
}

ChannelCore::State ChannelCore::state() {
  const std::lock_guard lock(mutex_);
  return StateNow();
}

ChannelCore::State ChannelCore::StateNow() const {
  return {size(), room(), dropped_, is_closed_, is_closed_by_sink_, status_};
}

void ChannelCore::Attach(Host& host, Side side) {
  const std::lock_guard lock(mutex_);
  watchers_.push_back({&host, side});
  engine_ = host.engine().weak_from_this();
  priority_ = host.scope().priority();
}

void ChannelCore::Detach(const Host* host, Side side, const absl::Status& status) {
  const Change change(*this);
  std::erase_if(watchers_, [&](const Watcher& watcher) { return watcher.host == host; });
  if (side == Side::kPush && !is_closed_) {
    const auto is_sink = [](const Watcher& watcher) { return watcher.side == Side::kPush; };
    if (status.ok() && std::any_of(watchers_.begin(), watchers_.end(), is_sink)) return;
    is_closed_by_sink_ = true;
  }
  CloseNow(status);
}

void ChannelCore::NoteWaiting(const Host* host, bool is_waiting) {
  for (Watcher& watcher : watchers_) {
    if (watcher.host == host) watcher.is_waiting = is_waiting;
  }
}

ChannelCore::State ChannelCore::Read(Host& host, Items& items, size_t count) {
  const Change change(*this);
  MoveFront(items, std::min(count, size()));
  NoteWaiting(&host, size() == 0);
  return StateNow();
}

ChannelCore::State ChannelCore::Write(const Host* host, absl::Span<const Slice> slices) {
  Change change(*this);
  if (is_closed_) return StateNow();
  for (const Slice& slice : slices) back_->Append(*slice.items, slice.begin, slice.end);
  DropExcess(change);
  State state = StateNow();
  NoteWaiting(host, state.room == 0);
  return state;
}

void ChannelCore::Resize(size_t capacity) {
  const Change change(*this);
  capacity_ = capacity;
}

}  // namespace troupe::flow_internal
