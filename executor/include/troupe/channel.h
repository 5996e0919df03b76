#ifndef TROUPE_CHANNEL_H_
#define TROUPE_CHANNEL_H_

#include <coroutine>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "troupe/internal/flow_items.h"

namespace troupe {

// The settings of a Channel. A plain value.
struct ChannelOptions {
  size_t capacity = 1024;  // At least 1.
  // For live sources: a push into a full channel drops the oldest item, and never waits.
  bool drop_oldest = false;
};

namespace flow_internal {
class ChannelCore;
}

// The part of a Channel that does not depend on the type of its items.
class AnyChannel {
 public:
  AnyChannel(const AnyChannel&) = default;  // There is no move, and so no empty state.
  AnyChannel& operator=(const AnyChannel&) = default;

  // Refuses pushes from now on, those that are waiting too. Items that are inside can still be
  // popped. An error ends a flow that reads the channel, after those items. Only the first call
  // counts.
  void Close(const absl::Status& status = absl::OkStatus()) const;
  bool closed() const;
  // What it was closed with; OK until then.
  absl::Status status() const;

  // How many items are inside.
  size_t size() const;
  // How many items `drop_oldest` has dropped.
  int64_t dropped() const;

 protected:
  enum class Side { kPush, kPop };

  AnyChannel(std::unique_ptr<flow_internal::Items> empty, const ChannelOptions& options);

  // `item` is the T to push, or the std::optional<T> to pop into.
  bool Transfer(Side side, void* item, absl::Time deadline) const;
  // False if there was no need to wait. `succeeded` is set before the coroutine goes on.
  bool Suspend(Side side, void* item, bool& succeeded, std::coroutine_handle<> coroutine) const;

 private:
  friend class flow_internal::ChannelCore;

  std::shared_ptr<flow_internal::ChannelCore> core_;
};

// A bounded queue between threads, coroutines and flows, with any number of each on either side.
// Copies share one channel, any thread may call any method, and it may outlive any engine. A flow
// closes the channels that it reads or writes when it is done with them, with its error if it has
// one.
//
// A stage or a step may wait here. It leaves the engine's budget meanwhile, and gives up if its
// request or flow stops.
template <class T>
class Channel : public AnyChannel {
 public:
  explicit Channel(const ChannelOptions& options = {})
      : AnyChannel(std::make_unique<flow_internal::ItemsOf<T>>(), options) {}

  // Waits for room. False if the channel was closed, or the deadline came, first; an item that was
  // given by std::move is then left as it was.
  bool Push(T&& item, absl::Time deadline = absl::InfiniteFuture()) const {
    return Transfer(Side::kPush, std::addressof(item), deadline);
  }
  bool Push(const T& item, absl::Time deadline = absl::InfiniteFuture()) const {
    return Push(T(item), deadline);
  }
  // Push without waiting.
  bool TryPush(T&& item) const { return Push(std::move(item), absl::InfinitePast()); }
  bool TryPush(const T& item) const { return TryPush(T(item)); }

  // Waits for an item. Nothing if the channel is closed and empty, or the deadline came first.
  std::optional<T> Pop(absl::Time deadline = absl::InfiniteFuture()) const {
    std::optional<T> item;
    Transfer(Side::kPop, &item, deadline);
    return item;
  }
  // Pop without waiting.
  std::optional<T> TryPop() const { return Pop(absl::InfinitePast()); }

  // `co_await channel` is Pop, and `co_await channel.PushAsync(item)` is Push, without a thread.
  // The coroutine goes on as a callback of the engine if a flow has used the channel, and otherwise
  // within the call that ended its wait. It must not be destroyed while it waits: close the
  // channel.
  auto operator co_await() const { return Awaiter<Side::kPop, std::optional<T>>{*this, {}}; }
  [[nodiscard]] auto PushAsync(T item) const {
    return Awaiter<Side::kPush, T>{*this, std::move(item)};
  }

 private:
  template <Side kSide, class Held>
  struct Awaiter {
    bool await_ready() const { return false; }
    bool await_suspend(std::coroutine_handle<> coroutine) {
      return channel.Suspend(kSide, std::addressof(held), succeeded, coroutine);
    }
    auto await_resume() {
      if constexpr (kSide == Side::kPop) {
        return std::move(held);
      } else {
        return succeeded;
      }
    }

    Channel channel;
    Held held;
    bool succeeded = false;
  };
};

}  // namespace troupe

#endif  // TROUPE_CHANNEL_H_
